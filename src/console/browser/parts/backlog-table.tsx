import type { VNode } from 'preact';
import type { SubscriptionStats } from '../../../model/stats.js';
import { formatAge, formatRate, plural } from '../format.js';
import { type Route, linkTo } from '../route.js';
import { type Backlog, rankOf } from '../snapshot.js';
import { Card, Pill } from './basics.js';
import { Name } from './name.js';
import { type Column, Table, minor, numberColumn } from './table.js';

export function BacklogLink({ backlog: { place, title } }: { backlog: Backlog }): VNode {
  return (
    <a class="name" href={linkTo('backlog', place)}>
      {title}
    </a>
  );
}

export const NAME_COLUMN: Column<Backlog> = {
  title: 'Name',
  cell: (row) => <BacklogLink backlog={row} />,
  value: ({ title }) => title,
  kind: 'wide',
};

const COLUMNS: Column<Backlog>[] = [
  NAME_COLUMN,
  {
    title: 'State',
    cell: ({ diagnosis }) => (
      <span title={diagnosis.cause}>
        <Pill diagnosis={diagnosis} />
      </span>
    ),
    value: rankOf,
  },
  numberColumn('Messages', ({ counts }) => counts.depth),
  minor(numberColumn('Ready', ({ counts }) => counts.ready)),
  minor(numberColumn('In flight', ({ counts }) => counts.inFlight)),
  minor(numberColumn('Delayed', ({ counts }) => counts.delayed)),
  minor(numberColumn('Dead', ({ counts }) => counts.dead)),
  minor(numberColumn('Consumers', ({ counts }) => counts.consumers)),
  minor(numberColumn('Oldest', ({ counts }) => counts.oldestAge, formatAge)),
  minor(numberColumn('Lag', ({ counts }) => counts.lag, formatAge)),
  minor(numberColumn('In/s', ({ movement }) => movement?.enqueued, formatRate)),
  minor(numberColumn('Acks/s', ({ movement }) => movement?.acknowledged, formatRate)),
];

export function BacklogTable({
  rows,
  columns = COLUMNS,
  route,
}: {
  rows: readonly Backlog[];
  columns?: Column<Backlog>[];
  route?: Route;
}): VNode {
  return <Table route={route} rows={rows} columns={columns} keyOf={({ key }) => key} />;
}

const TOPIC_COLUMNS: Column<SubscriptionStats>[] = [
  { title: 'Topic', kind: 'wide', cell: ({ topic }) => <Name of={topic} />, value: ({ topic }) => topic },
  numberColumn('Messages', ({ depth }) => depth),
  minor(numberColumn('Ready', ({ ready }) => ready)),
  minor(numberColumn('In flight', ({ inFlight }) => inFlight)),
  minor(numberColumn('Delayed', ({ delayed }) => delayed)),
  numberColumn('Oldest', ({ oldestAge }) => oldestAge, formatAge),
];

/** How the backlog of a subscription with a wildcard is spread over its topics. */
export function TopicsCard({ backlog: { topics } }: { backlog: Backlog }): VNode | null {
  if (topics === undefined || topics.length < 2) return null;
  return (
    <Card title={plural(topics.length, 'topic')}>
      <Table rows={topics.toSorted((a, b) => b.depth - a.depth)} columns={TOPIC_COLUMNS} keyOf={({ topic }) => topic} />
    </Card>
  );
}

import type { VNode } from 'preact';
import { formatAge, formatRate } from '../format.js';
import { linkTo } from '../route.js';
import { type Backlog, rankOf } from '../snapshot.js';
import { Pill } from './basics.js';
import { type Column, Table, numberColumn } from './table.js';

export function BacklogLink({ backlog: { place, title } }: { backlog: Backlog }): VNode {
  return (
    <a href={linkTo('backlog', { ...place })} title={title}>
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
    value: (row) => `${rankOf(row)} ${row.diagnosis.label}`,
  },
  numberColumn('Ready', ({ counts }) => counts.ready),
  numberColumn('In flight', ({ counts }) => counts.inFlight),
  numberColumn('Delayed', ({ counts }) => counts.delayed),
  numberColumn('Dead', ({ counts }) => counts.dead),
  numberColumn('Consumers', ({ counts }) => counts.consumers),
  numberColumn('Oldest', ({ counts }) => counts.oldestAge, formatAge),
  numberColumn('Lag', ({ counts }) => counts.lag, formatAge),
  numberColumn('In/s', ({ movement }) => movement?.enqueued, formatRate),
  numberColumn('Acks/s', ({ movement }) => movement?.acknowledged, formatRate),
];

export function BacklogTable({
  rows,
  columns = COLUMNS,
}: {
  rows: readonly Backlog[];
  columns?: Column<Backlog>[];
}): VNode {
  return <Table rows={rows} columns={columns} keyOf={({ key }) => key} />;
}

import type { VNode } from 'preact';
import type { ScheduleRow } from '../../wire.js';
import { formatDuration } from '../actions/exact.js';
import { formatCount, formatTime } from '../format.js';
import { useAnswer } from '../hooks.js';
import { showName } from '../names.js';
import { ActionButton } from '../parts/actions.js';
import { Card, Empty, Heading, Pending } from '../parts/basics.js';
import { Name } from '../parts/name.js';
import { type Column, Table, minor } from '../parts/table.js';
import { linkTo } from '../route.js';
import type { View } from '../view.js';

export function SchedulesPage(view: View): VNode {
  const loaded = useAnswer<ScheduleRow[]>('schedules', {}, view.revision, String(view.snapshot.time));
  const columns: Column<ScheduleRow>[] = [
    { title: 'Name', kind: 'prose', cell: ({ name }) => <Name of={name} />, value: ({ name }) => name },
    {
      title: 'When',
      cell: ({ cron, every = 0, timezone }) =>
        cron === undefined ? `Every ${formatDuration(every)}` : <span class="code">{`${cron} ${timezone}`}</span>,
    },
    minor({ title: 'To', cell: ({ to }) => <Target {...to} />, value: ({ to }) => to.name }),
    minor({ title: 'Body', cell: ({ preview = '' }) => <span class="code clipped">{preview}</span> }),
    minor({ title: 'Next', cell: ({ next }) => formatTime(next), value: ({ next }) => next }),
    {
      title: '',
      cell: ({ name, mayRemove }) => (
        <ActionButton
          view={view}
          isAllowed={mayRemove}
          action={{ endpoint: 'unschedule', subject: showName(name), query: { schedule: name } }}
        >
          Remove…
        </ActionButton>
      ),
    },
  ];
  const rows = loaded.value;
  return (
    <>
      <Heading title="Schedules" />
      {rows?.length ? (
        <Card title={`${formatCount(rows.length)} in all`}>
          <div class="schedules">
            <Table rows={rows} columns={columns} keyOf={({ name }) => name} route={view.route} />
          </div>
        </Card>
      ) : (
        <div class="card">
          {rows ? (
            <Empty>There are no schedules. A program creates one with connection.schedule().</Empty>
          ) : (
            <Pending loaded={loaded} />
          )}
        </div>
      )}
    </>
  );
}

function Target({ kind, name }: ScheduleRow['to']): VNode {
  if (kind === 'topic') return <span class="clipped">topic:{showName(name)}</span>;
  return (
    <a class="clipped" href={linkTo('backlog', { name })}>
      {showName(name)}
    </a>
  );
}

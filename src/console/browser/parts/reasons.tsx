import type { VNode } from 'preact';
import type { Place, ReasonGroup, Reasons } from '../../wire.js';
import { formatCount, formatTime, plural } from '../format.js';
import { useAnswer } from '../hooks.js';
import { linkTo } from '../route.js';
import type { View } from '../view.js';
import { ActionButton } from './actions.js';
import { Card, Empty, Pending } from './basics.js';
import { type Column, Table, numberColumn } from './table.js';

/** The dead letters of one queue, grouped by reason. */
export function ReasonsCard({ view, place, title }: { view: View; place: Place; title: string }): VNode {
  const loaded = useAnswer<Reasons>('reasons', { ...place }, view.revision);
  const columns: Column<ReasonGroup>[] = [
    numberColumn('Messages', ({ count }) => count),
    {
      title: 'Reason',
      kind: 'prose',
      cell: ({ reason, selector }) => (
        <a href={linkTo('backlog', { ...place, selector })}>{reason?.trim() || '(no reason)'}</a>
      ),
    },
    { title: 'Failed in', cell: ({ source = '–' }) => <span class="clipped">{source}</span> },
    { title: 'Oldest', cell: ({ oldest }) => formatTime(oldest) },
    {
      title: '',
      cell: ({ source, selector }) =>
        source !== undefined && (
          <ActionButton view={view} action={{ endpoint: 'redrive', query: { ...place, selector } }}>
            Redrive
          </ActionButton>
        ),
    },
  ];
  const { value } = loaded;
  return (
    <Card title={title} aside={value && <span class="muted">{caveat(value)}</span>}>
      {value === undefined ? (
        <Pending loaded={loaded} />
      ) : value.groups.length === 0 ? (
        <Empty>No dead letters are left.</Empty>
      ) : (
        <Table rows={value.groups} columns={columns} keyOf={({ selector }) => selector} />
      )}
    </Card>
  );
}

function caveat({ read, isComplete, others }: Reasons): string {
  const part = isComplete ? '' : `Counts are of the first ${formatCount(read)}; a redrive takes all with the reason. `;
  return part + (others === 0 ? '' : `${plural(others, 'message')} with rarer reasons not shown.`);
}

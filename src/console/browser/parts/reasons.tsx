import type { VNode } from 'preact';
import type { Place, ReasonGroup, Reasons } from '../../wire.js';
import { useDestination } from '../actions/destination.js';
import { formatCount, formatTime, plural } from '../format.js';
import { useAnswer } from '../hooks.js';
import { linkTo } from '../route.js';
import { keyOf, titleOf } from '../snapshot.js';
import type { View } from '../view.js';
import { ActionButton } from './actions.js';
import { Card, Empty, Pending } from './basics.js';
import { revealMessages } from './browser.js';
import { type Column, Table, minor, numberColumn } from './table.js';

/** The dead letters of one queue, grouped by reason. */
export function ReasonsCard({ view, place, title }: { view: View; place: Place; title: string }): VNode {
  const counts = view.snapshot.backlogs.find(({ key }) => key === keyOf(place))?.counts;
  const loaded = useAnswer<Reasons>('reasons', place, view.revision, `${counts?.enqueued} ${counts?.depth}`);
  const { mayAdminister = false } = useDestination(view, place);
  const redrive = (selector: string | undefined, isAllowed: boolean, label: string): VNode => (
    <ActionButton
      view={view}
      action={{ endpoint: 'redrive', subject: titleOf(place), query: { ...place, selector } }}
      isAllowed={mayAdminister && isAllowed}
    >
      {label}
    </ActionButton>
  );
  const columns: Column<ReasonGroup>[] = [
    numberColumn('Messages', ({ count }) => count),
    {
      title: 'Reason',
      kind: 'prose',
      cell: ({ reason, selector }) => (
        <a href={linkTo('backlog', { ...place, selector })} onClick={revealMessages}>
          {reason?.trim() || '(no reason)'}
        </a>
      ),
    },
    minor({ title: 'Failed in', cell: ({ source = '–' }) => <span class="clipped">{source}</span> }),
    minor({ title: 'Oldest', cell: ({ oldest }) => formatTime(oldest) }),
    { title: '', cell: ({ selector, mayRedrive }) => redrive(selector, mayRedrive, 'Redrive') },
  ];
  const { value } = loaded;
  const selector = view.route.query.get('selector')?.trim() || undefined;
  const letters = value?.groups.filter(({ source }) => source !== undefined) ?? [];
  const allowed = letters.filter(({ mayRedrive }) => mayRedrive).length;
  const aside = value && (
    <>
      <span class="muted caveat">{caveat(value)}</span>
      {selector === undefined
        ? redrive(undefined, allowed > 0 && allowed === letters.length, 'Redrive all…')
        : redrive(selector, allowed > 0, 'Redrive matching…')}
    </>
  );
  return (
    <Card title={title} aside={aside}>
      {value === undefined ? (
        <Pending loaded={loaded} />
      ) : value.groups.length === 0 ? (
        <Empty>No dead letters are left.</Empty>
      ) : (
        <div class="reasons">
          <Table rows={value.groups} columns={columns} keyOf={({ selector }) => selector} />
        </div>
      )}
    </Card>
  );
}

function caveat({ read, isComplete, others }: Reasons): string {
  const part = isComplete ? '' : `Counts are of the first ${formatCount(read)}. A redrive counts all with the reason. `;
  return part + (others === 0 ? '' : `${plural(others, 'message')} with rarer reasons not shown.`);
}

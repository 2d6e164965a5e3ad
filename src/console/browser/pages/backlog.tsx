import type { VNode } from 'preact';
import { useDestination } from '../actions/destination.js';
import { formatAge, formatCount } from '../format.js';
import { BacklogButtons } from '../parts/backlog-buttons.js';
import { TopicsCard } from '../parts/backlog-table.js';
import { Empty, Finding, Heading, Tiles } from '../parts/basics.js';
import { Browser } from '../parts/browser.js';
import { TrafficCharts } from '../parts/chart.js';
import { ReasonsCard } from '../parts/reasons.js';
import { linkTo, placeOf } from '../route.js';
import { keyOf, titleOf } from '../snapshot.js';
import type { View } from '../view.js';

const COUNTERS = [
  ['enqueued', 'stored'],
  ['acknowledged', 'acknowledged'],
  ['deadLettered', 'dead-lettered'],
  ['expired', 'expired'],
  ['dropped', 'dropped'],
  ['purged', 'purged'],
  ['cancelled', 'cancelled'],
] as const;

export function BacklogPage(view: View): VNode {
  const { snapshot } = view;
  const place = placeOf(view.route);
  const key = keyOf(place);
  const backlog = snapshot.backlogs.find((candidate) => candidate.key === key);
  const info = useDestination(view, place);
  const kind = place.subscription === undefined ? 'Queues' : 'Subscriptions';
  const heading = (
    <Heading title={titleOf(place)} above={<a href={linkTo(kind.toLowerCase())}>{kind}</a>}>
      {backlog && <BacklogButtons view={view} backlog={backlog} info={info} />}
    </Heading>
  );
  if (backlog === undefined) {
    return (
      <>
        {heading}
        <div class="card">
          <Empty>The store has nothing of this name.</Empty>
        </div>
      </>
    );
  }
  const { counts, diagnosis } = backlog;
  const age = (value: number | undefined): string | undefined => (value === undefined ? undefined : formatAge(value));
  const dead = counts.dead > 0 && linkTo('backlog', { name: counts.deadLetterQueue });
  const lifetime = COUNTERS.filter(([field]) => counts[field] > 0).map(
    ([field, name]) => `${formatCount(counts[field])} ${name}`,
  );
  return (
    <>
      {heading}
      <ul class="card findings" aria-label="State">
        <Finding diagnosis={diagnosis} />
      </ul>
      <Tiles
        tiles={[
          { name: 'Ready', value: counts.ready },
          { name: 'In flight', value: counts.inFlight },
          { name: 'Delayed', value: counts.delayed },
          { name: 'Dead', value: counts.dead, level: counts.dead > 0 && 'warn', link: dead },
          { name: 'Consumers', value: counts.consumers },
          { name: 'Oldest', value: age(counts.oldestAge) },
          { name: 'Lag', value: age(counts.lag) },
        ]}
      />
      {counts.holdsDeadLetters ? (
        <ReasonsCard view={view} place={place} title="Reasons" />
      ) : (
        <TrafficCharts snapshot={snapshot} of={key} />
      )}
      <TopicsCard backlog={backlog} />
      <Browser view={view} place={place} />
      {lifetime.length > 0 && <p class="muted">Over the life of the store: {lifetime.join(', ')}.</p>}
    </>
  );
}

import type { ActivityStats, FailureStats, QueueStats, SubscriptionStats } from '../../model/stats.js';
import { getOrCreate } from '../../util/maps.js';

const SUMMED = [
  'depth',
  'ready',
  'inFlight',
  'inDoubt',
  'delayed',
  'retrying',
  'enqueued',
  'acknowledged',
  'expired',
  'dropped',
  'deadLettered',
  'purged',
  'cancelled',
] as const;

/** The stats have a row for each topic of a subscription. This gives the rows of each subscription together. */
export function bySubscription(rows: readonly SubscriptionStats[]): SubscriptionStats[][] {
  const groups = new Map<string, SubscriptionStats[]>();
  for (const row of rows) getOrCreate(groups, JSON.stringify([row.name, row.clientId]), () => []).push(row);
  return [...groups.values()];
}

/** The counts of one subscription, over all of its topics. */
export function totalOf(topics: readonly SubscriptionStats[]): QueueStats {
  // The topic retains messages, and not its subscriptions.
  const total = { ...topics[0], retained: 0 };
  if (topics.length === 1) return total;
  for (const field of SUMMED) total[field] = sum(topics, (row) => row[field]);
  // Its topics usually share one dead-letter queue, which must count once.
  const deadLetterQueues = [...new Map(topics.map((row) => [row.deadLetterQueue, row])).values()];
  return {
    ...total,
    dead: sum(deadLetterQueues, ({ dead }) => dead),
    deadLetterQueue: greatest(deadLetterQueues, ({ dead }) => dead)?.deadLetterQueue,
    oldestAge: max(topics, (row) => row.oldestAge),
    lag: max(topics, (row) => row.lag),
    nextDueIn: min(topics, (row) => row.nextDueIn),
    activity: totalActivity(topics.flatMap(({ activity }) => activity ?? [])),
  };
}

function totalActivity(topics: readonly ActivityStats[]): ActivityStats {
  return {
    lastDeliveryAge: min(topics, (topic) => topic.lastDeliveryAge),
    handlingTime: max(topics, (topic) => topic.handlingTime),
    oldestInFlight: greatest(topics, (topic) => topic.oldestInFlight?.age)?.oldestInFlight,
    failures: totalFailures(topics),
    refusedAge: min(topics, (topic) => topic.refusedAge),
    limitedBy: topics.find((topic) => topic.limitedBy)?.limitedBy,
    blocked: totalBlocked(topics.flatMap(({ blocked }) => blocked ?? [])),
  };
}

function totalFailures(topics: readonly ActivityStats[]): FailureStats | undefined {
  const all = topics.flatMap(({ failures }) => failures ?? []);
  const latest = greatest(all, ({ lastAge }) => -lastAge);
  if (latest === undefined) return undefined;
  // A failure is not part of the streak if another topic has had a success after it.
  const lastSuccess = min(topics, (topic) =>
    topic.failures?.consecutive || topic.oldestInFlight ? undefined : topic.lastDeliveryAge,
  );
  const streaks = all.filter(({ consecutiveAge }) => consecutiveAge < (lastSuccess ?? Infinity));
  return {
    ...latest,
    count: sum(all, ({ count }) => count),
    timeouts: sum(all, ({ timeouts }) => timeouts),
    recent: sum(all, ({ recent }) => recent),
    consecutive: sum(streaks, ({ consecutive }) => consecutive),
    consecutiveAge: max(streaks, ({ consecutiveAge }) => consecutiveAge) ?? 0,
  };
}

/** One group may wait in several topics, so only the topic with the most says how many groups there are. */
function totalBlocked(topics: readonly NonNullable<ActivityStats['blocked']>[]): ActivityStats['blocked'] {
  const most = greatest(topics, ({ messages }) => messages);
  return most && { ...most, isPartial: most.isPartial || topics.length > 1 };
}

type Reader<Row> = (row: Row) => number | undefined;

function sum<Row>(rows: readonly Row[], read: (row: Row) => number): number {
  return rows.reduce((total, row) => total + read(row), 0);
}

function greatest<Row>(rows: readonly Row[], read: Reader<Row>): Row | undefined {
  let [found, most]: [Row | undefined, number] = [undefined, -Infinity];
  for (const row of rows) {
    const value = read(row) ?? -Infinity;
    if (value > most) [found, most] = [row, value];
  }
  return found;
}

function max<Row>(rows: readonly Row[], read: Reader<Row>): number | undefined {
  const found = greatest(rows, read);
  return found && read(found);
}

function min<Row>(rows: readonly Row[], read: Reader<Row>): number | undefined {
  const found = greatest(rows, (row) => -(read(row) ?? Infinity));
  return found && read(found);
}

import type { Destination } from '../../model/destination.js';
import { SpoolError } from '../../model/errors.js';
import type { Delivery } from '../../model/provider.js';
import type { TopicStats } from '../../model/stats.js';
import { Pattern } from '../../model/wildcard.js';
import { TimeSlice } from '../../platform/time-slice.js';
import type { Selector } from '../../selector/selector.js';
import { type Catalog, RETENTION_ID, type ReadonlyAckState, type ReadonlyLog } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import { NONE } from '../../util/offset-set.js';

const MESSAGES_PER_REMOVAL = 8192;

/** The topics that `from` names. It may contain wildcards. */
export function findTopics(catalog: Catalog, { name }: Destination): ReadonlyLog[] {
  const pattern = new Pattern(name);
  return [...catalog.topicsFor({ id: 0, topic: name })].filter((log) => pattern.matches(log.destination.name));
}

function retainedBy(topics: readonly ReadonlyLog[]): ReadonlyAckState[] {
  return topics.flatMap((log) => log.ackStates.get(RETENTION_ID) ?? []);
}

/** Yields the messages that were retained at the start and still are, topic by topic, in the order of their offsets. */
export async function* browseHistory(
  store: MessageStore,
  topics: readonly ReadonlyLog[],
  selector: Selector | undefined,
  [from, to]: readonly [number, number],
): AsyncGenerator<Delivery, void> {
  const slice = new TimeSlice(store.clock, store);
  for (const [{ log, unacked }, end] of retainedBy(topics).map((state) => [state, state.log.end] as const)) {
    for (const offset of unacked.values(from, Math.min(to, end))) {
      if (store.failure !== undefined) throw store.failure;
      if (log.isDeleted) break;
      if (selector?.(store.read(log, offset, false)) ?? true) {
        yield { envelope: store.read(log, offset), deliveryCount: 1, redelivered: false };
      }
      if (slice.isOver()) await slice.next();
    }
  }
}

/** Drops what the topics retain, and resolves with the count. Their subscriptions keep their backlogs. */
export async function purgeHistory(
  store: MessageStore,
  topics: readonly ReadonlyLog[],
  selector: Selector | undefined,
): Promise<number> {
  const slice = new TimeSlice(store.clock, store);
  let count = 0;
  let batch = new WriteBatch();
  for (const retained of retainedBy(topics)) {
    const { log, unacked } = retained;
    if (selector === undefined) {
      count += unacked.size;
      if (unacked.size > 0) batch.remove(retained, Reason.purged, 0, unacked.last() + 1);
      continue;
    }
    for (const offset of unacked.values(0, log.end)) {
      if (selector(store.read(log, offset, false))) {
        batch.remove(retained, Reason.purged, offset);
        if (++count % MESSAGES_PER_REMOVAL === 0) {
          await store.commit(batch, Durability.policy);
          batch = new WriteBatch();
        }
      }
      if (slice.isOver()) await slice.next();
    }
  }
  if (!batch.isEmpty) await store.commit(batch, Durability.policy);
  return count;
}

export async function topicStats(store: MessageStore, log: ReadonlyLog): Promise<TopicStats> {
  const retained = log.ackStates.get(RETENTION_ID);
  const bytes = retained?.unacked.size ? (await store.measureRetained(retained, Infinity)).bytes : 0;
  // A subscription can start only among the retained messages, so an older one that a backlog still holds is left out.
  let first = retained?.unacked.next(0) ?? NONE;
  if (first === NONE) for (const { unacked } of log.ackStates.values()) first = Math.min(first, unacked.next(0));
  return {
    name: log.destination.name,
    ...(first !== NONE && { firstOffset: first }),
    ...(log.lastOffset > 0 && { lastOffset: log.lastOffset }),
    retained: retained?.unacked.size ?? 0,
    bytes,
  };
}

/** Throws NOT_FOUND unless a subscription that starts at `offset` gets every message of the topic from there on. */
export function checkStartOffset(catalog: Catalog, topic: string, offset: number): void {
  const log = catalog.topics.get(topic);
  const [next, dropped] = [log?.end ?? catalog.firstOffset, log?.droppedThrough ?? 0];
  if (offset <= next && (offset > dropped || dropped === 0)) return;
  const first = log?.ackStates.get(RETENTION_ID)?.unacked.next(dropped + 1) ?? NONE;
  const problem =
    offset > next
      ? `The offset ${offset} is beyond the end of the topic ${topic}`
      : `The topic ${topic} no longer has all of its messages from the offset ${offset} on`;
  const range = first === NONE ? 'It retains no later message' : `It has the offsets ${first} to ${log?.lastOffset}`;
  throw new SpoolError(
    'NOT_FOUND',
    `${problem}. ${range}, and the next offset is ${next}. Start at an available offset, or at 'earliest'.`,
  );
}

import type { StartAt } from '../../model/options.js';
import { TimeSlice } from '../../platform/time-slice.js';
import type { ReadonlyAckState } from '../../store/api/catalog.js';
import { Reason, extendBounds } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import { checkStartOffset } from '../history/topic-history.js';
import type { Subscription } from '../routing/subscription.js';

const BOUNDS_PER_RECORD = 8192;

/**
 * Stores a subscription that starts among retained messages. One record gives it all that its topics retain. Further
 * records skip the messages that it does not want. A crash before the last record leaves no subscription.
 */
export async function backfill(
  store: MessageStore,
  { spec, filter }: Subscription,
  startAt: Exclude<StartAt, 'new'>,
  durability: Durability,
): Promise<void> {
  await store.commit(new WriteBatch().command({ op: 'subscribe', subscription: spec, seed: true }), Durability.written);
  // Only now is it certain that nothing more is dropped before the subscription has it.
  if (typeof startAt === 'object' && 'offset' in startAt) checkStartOffset(store.catalog, spec.topic, startAt.offset);
  const { offset: first = 0, time = 0 }: { offset?: number; time?: number } = startAt === 'earliest' ? {} : startAt;
  const slice = new TimeSlice(store.clock, store);
  for (const [log, end] of Array.from(store.catalog.topicsFor(spec), (log) => [log, log.end] as const)) {
    const ackState = log.ackStates.get(spec.id);
    if (ackState === undefined) continue;
    if (first > 0) await skip(store, ackState, [0, Math.min(first, end)]);
    if (time === 0 && filter === undefined) continue;
    const bounds: number[] = [];
    for (let offset = ackState.unacked.next(0), to: number; offset < end; offset = ackState.unacked.next(to)) {
      // A message that no block has is read, and the read reports the damage.
      const block = log.blockFrom(offset) ?? { last: offset, firstSent: -Infinity, lastSent: Infinity };
      to = Math.min(block.last + 1, end);
      if (block.lastSent < time) extendBounds(bounds, offset, to);
      else if (block.firstSent < time || filter !== undefined) {
        const envelope = store.read(log, offset, false);
        to = offset + 1;
        if (envelope.timestamp < time || filter?.(envelope, undefined) === false) extendBounds(bounds, offset);
      }
      if (bounds.length >= BOUNDS_PER_RECORD) await skip(store, ackState, bounds.splice(0));
      if (slice.isOver()) await slice.next();
    }
    await skip(store, ackState, bounds);
  }
  await store.commit(new WriteBatch().command({ op: 'seeded', id: spec.id }), durability);
}

async function skip(store: MessageStore, ackState: ReadonlyAckState, bounds: number[]): Promise<void> {
  if (bounds.length === 0) return;
  const batch = new WriteBatch();
  for (let i = 0; i < bounds.length; i += 2) batch.remove(ackState, Reason.acknowledged, bounds[i], bounds[i + 1]);
  await store.commit(batch, Durability.written);
}

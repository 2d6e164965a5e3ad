import type { Envelope } from '../../model/envelope.js';
import type { Selection } from '../../model/options.js';
import { TimeSlice } from '../../platform/time-slice.js';
import type { Selector } from '../../selector/selector.js';
import { RETENTION_ID, type ReadonlyLog } from '../../store/api/catalog.js';
import { OffsetSet } from '../../util/offset-set.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import type { CopyServices } from './copier.js';
import { MessageSet } from './message-set.js';
import { addUnretained } from './policy-losses.js';

// A store that is open only for reading enforces no policy. So a count there must leave out the messages that the real
// run will find expired or dropped.

/**
 * The messages that a purge, a move or a redrive would take now. `accepts` gets them without their bodies, and only
 * those within the offsets of the selection.
 */
export async function findRemovable(
  trackers: readonly DeliveryTracker[],
  accepts: ((message: Envelope) => boolean) | undefined,
  { offset: first, lastOffset = first ?? Infinity }: Selection,
): Promise<MessageSet> {
  const found = MessageSet.of(accepts === undefined ? trackers.map(({ ackState }) => ackState) : []);
  let slice: TimeSlice | undefined;
  for (const tracker of trackers) {
    const { store, ackState, inFlight, blocked } = tracker;
    const { log, unacked } = ackState;
    const offsets = found.in(log);
    slice ??= new TimeSlice(store.clock, store);
    if (accepts === undefined) {
      for (const offset of [...inFlight.values(), ...blocked.values(0, log.end)]) offsets.delete(offset);
      continue;
    }
    for (const offset of unacked.values(first ?? 0, Math.min(lastOffset + 1, log.end))) {
      if (tracker.consumerGroup.isDeleted) break;
      if (tracker.isRemovable(offset) && accepts(store.read(log, offset, false))) offsets.add(offset);
      if (slice.isOver()) await slice.next();
    }
  }
  return found;
}

/** How many messages a purge of these backlogs would remove. */
export async function countPurge(
  { store }: CopyServices,
  trackers: readonly DeliveryTracker[],
  selector: Selector | undefined,
  selection: Selection,
): Promise<number> {
  const isLive = (message: Envelope): boolean => !message.isExpired(store.clock.now()) && (selector?.(message) ?? true);
  return (await findRemovable(trackers, store.isReadOnly ? isLive : selector, selection)).size;
}

/** How many messages a purge of what these topics retain would remove. */
export async function countHistoryPurge(
  services: CopyServices,
  topics: readonly ReadonlyLog[],
  selector: Selector | undefined,
): Promise<number> {
  const { store } = services;
  const slice = new TimeSlice(store.clock, store);
  let count = 0;
  for (const log of topics) {
    const retained = await findRetained(services, log);
    if (selector === undefined) count += retained.size;
    else {
      for (const offset of retained.values(0, log.end)) {
        if (log.ackStates.get(RETENTION_ID)?.unacked.has(offset) && selector(store.read(log, offset, false))) count++;
        if (slice.isOver()) await slice.next();
      }
    }
  }
  return count;
}

/** A copy of the offsets that a queue or topic retains now. */
export async function findRetained({ store, router }: CopyServices, log: ReadonlyLog): Promise<OffsetSet> {
  const history = log.ackStates.get(RETENTION_ID);
  if (history === undefined) return new OffsetSet();
  const [retained, overdue] = [history.unacked.clone(), new OffsetSet()];
  if (store.isReadOnly) await addUnretained(store, history, router.policies.of(log.destination), overdue);
  overdue.forEachRun((from, to) => retained.deleteRange(from, to));
  return retained;
}

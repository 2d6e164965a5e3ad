import type { Selector } from '../../selector/selector.js';
import { Reason } from '../../store/api/commands.js';
import { Durability } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import type { Committer } from '../commit/committer.js';
import { removeEach } from '../commit/removal-batch.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { MessageSet } from './message-set.js';

/**
 * Removes the messages that are neither in flight nor prepared, and resolves with their count. With `only`, which
 * holds what the selector chose earlier, it removes no others.
 * Requires: the trackers belong to one consumer group, and no other purge of it is under way.
 */
export async function purge(
  committer: Committer,
  trackers: readonly DeliveryTracker[],
  selector: Selector | undefined,
  only?: MessageSet,
): Promise<number> {
  const purged = (): number => trackers.reduce((sum, { ackState }) => sum + ackState.removed[Reason.purged], 0);
  const before = purged();
  if (selector === undefined) await purgeAll(trackers, only);
  else {
    // The messages of a selector may be scattered, and one record of all their ranges would have no bound.
    for (const tracker of trackers) {
      const { log } = tracker.ackState;
      const choose = (offset: number): boolean =>
        only?.in(log).has(offset) ?? selector(tracker.store.read(log, offset, false));
      await removeEach(committer, tracker, Reason.purged, choose, only?.rangeIn(log));
    }
  }
  return purged() - before;
}

/** Writes one small record for a backlog of any length: the ranges between the messages that must stay. */
async function purgeAll(all: readonly DeliveryTracker[], only: MessageSet | undefined): Promise<void> {
  const trackers = all.filter(({ ackState, isDiscarded }) => ackState.unacked.size > 0 && !isDiscarded);
  if (trackers.length === 0) return;
  const batch = new WriteBatch();
  const spared =
    only === undefined ? new MessageSet() : MessageSet.of(trackers.map(({ ackState }) => ackState)).without(only);
  for (const { ackState, inFlight, blocked } of trackers) {
    const { log } = ackState;
    const staying = spared.in(log);
    for (const offset of [...inFlight.values(), ...blocked.values(0, log.end)]) staying.add(offset);
    let from = 0;
    staying.forEachRun((first, end) => {
      batch.remove(ackState, Reason.purged, from, first);
      from = end;
    });
    batch.remove(ackState, Reason.purged, from, log.end);
  }
  const { consumerGroup, store } = trackers[0];
  consumerGroup.isPurging = true;
  const write = store.commit(batch, Durability.policy).finally(() => (consumerGroup.isPurging = false));
  consumerGroup.setBarrier(write);
  await write;
}

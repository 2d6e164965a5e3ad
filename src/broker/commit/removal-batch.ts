import { TimeSlice } from '../../platform/time-slice.js';
import type { ReadonlyAckState } from '../../store/api/catalog.js';
import type { Reason } from '../../store/api/commands.js';
import { Durability } from '../../store/api/message-store.js';
import { getOrCreate } from '../../util/maps.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import type { Committer } from './committer.js';
import type { TransactionBuilder } from './transaction-builder.js';

/** A batch ends at this size, so that it can still be written when the disk is full and only the ballast is left. */
const FULL_BYTES = 64 * 1024;
const FULL_MESSAGES = 8192;

/**
 * One transaction in which the broker removes messages, and perhaps copies them elsewhere. They are blocked while it
 * is written. Requires: it is filled and written in one turn of the event loop.
 */
export class RemovalBatch {
  readonly builder: TransactionBuilder;
  count: number = 0;
  readonly #committer: Committer;
  readonly #reason: Reason;
  readonly #offsets: Map<ReadonlyAckState, number[]> = new Map();

  constructor(committer: Committer, reason: Reason) {
    this.builder = committer.begin();
    this.#committer = committer;
    this.#reason = reason;
  }

  get isFull(): boolean {
    return this.count >= FULL_MESSAGES || this.builder.bytes >= FULL_BYTES;
  }

  add(ackState: ReadonlyAckState, offset: number): void {
    this.builder.remove(ackState, this.#reason, offset);
    getOrCreate(this.#offsets, ackState, () => []).push(offset);
    this.count++;
  }

  async write(durability: Durability = Durability.policy): Promise<void> {
    if (this.count > 0) await this.#committer.consumerGroups.blockDuring(this.builder.write(durability), this.#offsets);
  }
}

/**
 * Removes each removable message that is stored now and for which `choose` returns true. `choose` may add a copy to the
 * transaction. Resolves with the count. It takes many transactions, and a failure does not undo the earlier ones.
 * The last argument narrows it to a half-open range of offsets.
 */
export async function removeEach(
  committer: Committer,
  tracker: DeliveryTracker,
  reason: Reason,
  choose: (offset: number, builder: TransactionBuilder) => boolean,
  [from, end]: readonly [number, number] = [0, tracker.ackState.log.end],
): Promise<number> {
  const { ackState, consumerGroup, store } = tracker;
  const slice = new TimeSlice(store.clock, store);
  const { unacked, log } = ackState;
  const isGone = (): boolean => consumerGroup.isDeleted || log.isDeleted;
  let count = 0;
  for (let offset = unacked.next(from); offset < end && !isGone(); offset = unacked.next(offset)) {
    const removal = new RemovalBatch(committer, reason);
    for (; offset < end && !removal.isFull && !slice.isOver(); offset = unacked.next(offset + 1)) {
      if (tracker.isRemovable(offset) && choose(offset, removal.builder)) removal.add(ackState, offset);
    }
    await removal.write();
    await slice.next();
    count += removal.count;
    if (offset >= end) break;
  }
  return count;
}

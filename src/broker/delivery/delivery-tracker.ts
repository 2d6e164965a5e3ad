import { isFailure } from '../../model/dead-letter.js';
import type { Release } from '../../model/provider.js';
import type { DeliveryLimit } from '../../model/stats.js';
import type { ReadonlyAckState, RedeliveryState } from '../../store/api/catalog.js';
import type { Durability, MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import { keysInRange } from '../../util/maps.js';
import { NONE, OffsetSet } from '../../util/offset-set.js';
import type { ConsumerGroup } from './consumer-group.js';
import { DeliveryTimes } from './delivery-times.js';
import { Lease } from './lease.js';
import type { GroupOwner } from './message-groups.js';
import { Setbacks } from './setbacks.js';

/** Delayed messages get one timer task for each page of this many offsets, and not one each. */
const DELAY_PAGE = 256;
/** The same for back-offs. Their times are in memory, so a larger page is as quick to search. */
const BACK_OFF_PAGE = 1024;

export interface AvailabilityListener {
  /** A message has become available, perhaps behind the cursor. */
  offer(offset: number, priority: number): void;
}

/** Tracks which messages of one backlog are unavailable, and tells the cursors when they are available again. */
export class DeliveryTracker {
  readonly ackState: ReadonlyAckState;
  readonly consumerGroup: ConsumerGroup;
  readonly store: MessageStore;
  readonly cursors: Set<AvailabilityListener> = new Set();
  readonly lease: Lease;
  /** Delivered to a consumer, and neither acknowledged nor released yet. */
  readonly inFlight: OffsetSet = new OffsetSet();
  readonly times: DeliveryTimes = new DeliveryTimes(this.inFlight);
  setbacks: Setbacks | undefined = undefined;
  /** In `removing`, or acknowledged by a prepared transaction. */
  readonly blocked: OffsetSet = new OffsetSet();
  /** Waiting for a back-off to end. */
  readonly backingOff: OffsetSet = new OffsetSet();
  /** The broker is writing the removal of these messages. */
  readonly removing: OffsetSet = new OffsetSet();
  /** A discarded tracker knows nothing of the messages that its backlog has gained since. */
  isDiscarded: boolean = false;
  /** The message group that each unavailable message has locked, except where a recorded back-off names it. */
  readonly #groups: Map<number, number> = new Map();
  /** Messages of a group that were released and are available again. Their redelivery states name the group. */
  readonly #retries: OffsetSet = new OffsetSet();
  /** When the first delayed message of a page is due. */
  readonly #delayed: Map<number, number> = new Map();
  /** When the first back-off of a page ends. */
  readonly #backOffEnds: Map<number, number> = new Map();
  /** The pages whose states from before a restart have not locked their groups yet. Nothing in them has changed since. */
  #unlockedPages: OffsetSet | undefined = undefined;

  constructor(ackState: ReadonlyAckState, consumerGroup: ConsumerGroup) {
    const { store } = consumerGroup;
    this.ackState = ackState;
    this.consumerGroup = consumerGroup;
    this.store = store;
    this.lease = new Lease(store, ackState, this.inFlight);
    consumerGroup.leases.add(this.lease);
  }

  /**
   * Takes up the back-offs and retries from before a restart, and yields after each page. Their groups are locked later,
   * in time slices. Run it to its end before the tracker is used.
   */
  *resume(): Generator<void, void> {
    if (this.ackState.redeliveries.size === 0) return;
    const pages = (this.#unlockedPages = new OffsetSet());
    const backOff = (from: number, to: number): void => this.backingOff.addRange(from, to);
    const { redeliveries } = this.ackState;
    const now = this.store.steadyClock.now();
    for (let first = redeliveries.next(0); first !== NONE;) {
      const page = Math.floor(first / BACK_OFF_PAGE);
      const end = (page + 1) * BACK_OFF_PAGE;
      this.#endBackOffsAt(page, redeliveries.forEachRunDueAfter(first, end, now, backOff));
      pages.add(page);
      first = redeliveries.next(end);
      yield;
    }
    this.consumerGroup.beforeNextPoll(() => {
      if (pages.size > 0) this.#lockRecorded(pages.next(0) * BACK_OFF_PAGE, pages.next(0) * BACK_OFF_PAGE + 1);
      return pages.size === 0;
    });
  }

  /** Call it before the state of any message from `from` up to `to` changes. */
  #lockRecorded(from: number, to: number): void {
    const pages = this.#unlockedPages;
    if (pages === undefined) return;
    for (const page of pages.values(Math.floor(from / BACK_OFF_PAGE), Math.ceil(to / BACK_OFF_PAGE))) {
      pages.delete(page);
      this.ackState.redeliveries.forEachInGroup(page * BACK_OFF_PAGE, (page + 1) * BACK_OFF_PAGE, (offset, group) =>
        this.backingOff.has(offset)
          ? this.consumerGroup.messageGroups.lock(group, undefined)
          : this.#addRetry(offset, group),
      );
    }
    if (pages.size === 0) this.#unlockedPages = undefined;
  }

  /** Requires: the backlog is empty, or has been replaced. */
  discard(): void {
    this.isDiscarded = true;
    this.consumerGroup.leases.delete(this.lease);
    if (!this.consumerGroup.isDeleted) this.lease.end();
  }

  /** Whether a seek has taken back, or is taking back, the messages that consumers hold. */
  get isRevoked(): boolean {
    return this.isDiscarded || this.consumerGroup.isSeeking;
  }

  isAvailable(offset: number): boolean {
    if (!this.ackState.unacked.has(offset)) return false;
    return !this.inFlight.has(offset) && !this.blocked.has(offset) && !this.backingOff.has(offset);
  }

  /** A retry is delivered before the undelivered messages of its group. */
  isRetry(offset: number): boolean {
    return this.#retries.has(offset);
  }

  /** Requires: the message is in flight or blocked. */
  groupLockedBy(offset: number): number {
    return this.#groups.get(offset) ?? 0;
  }

  /** Whether the broker may expire, drop or move the message. */
  isRemovable(offset: number): boolean {
    if (this.isDiscarded) return false;
    return !this.consumerGroup.isPurging && (this.isAvailable(offset) || this.backingOff.has(offset));
  }

  get preparedCount(): number {
    return this.blocked.size - this.removing.size;
  }

  /** `now` is on the monotonic clock, as for `noteRelease` and `noteLimit`. */
  take(offset: number, group: number, owner: GroupOwner, now: number): void {
    if (this.#unlockedPages !== undefined) this.#lockRecorded(offset, offset + 1);
    this.times.add(offset, now);
    this.inFlight.add(offset);
    this.consumerGroup.inFlight++;
    if (group === 0) return;
    this.#lockGroup(offset, group, owner);
    if (this.#retries.delete(offset)) this.#removeRetry(group);
  }

  noteAcknowledged(from: number, to: number): void {
    if (this.times.isTiming(from, to)) this.times.endTiming(this.store.clock.monotonic());
  }

  noteRelease(offset: number, how: Release, now: number): void {
    const hasFailed = isFailure(how.outcome);
    // A consumer that was killed for hanging does not show how long the work takes.
    if (hasFailed && !how.isCrash && this.times.isTiming(offset, offset + 1)) this.times.endTiming(now);
    if (hasFailed) this.#setbacks.noteFailure(how, now);
    else if (how.outcome === 'refused') this.#setbacks.noteRefusal(now);
  }

  noteLimit(limit: DeliveryLimit, now: number): void {
    this.#setbacks.noteLimit(limit, now);
  }

  get #setbacks(): Setbacks {
    return (this.setbacks ??= new Setbacks(this.ackState));
  }

  /** Makes the message unavailable until `free`. Its `group` is locked as well, unless that is 0. */
  block(offset: number, group: number): void {
    this.untrack(offset, offset + 1);
    this.blocked.add(offset);
    if (group !== 0) this.#lockGroup(offset, group, undefined);
  }

  /** A group that waits for the message goes on waiting, because the write may fail. */
  startRemoval(offset: number, group: number = this.ackState.redeliveries.get(offset)?.group ?? 0): void {
    this.block(offset, group);
    this.removing.add(offset);
  }

  /** The write has failed. The message returns to its recorded back-off, if that has not ended. */
  cancelRemoval(offset: number): void {
    const { due = 0, group = 0 } = this.ackState.redeliveries.get(offset) ?? {};
    if (due > this.store.steadyClock.now()) this.backOff(offset, group, due);
    else this.free(offset);
  }

  /** `until` is on the steady clock. Requires: the caller records it and `group` for the message in the same turn. */
  backOff(offset: number, group: number, until: number): void {
    this.#startBackOff(offset);
    if (group !== 0) this.consumerGroup.messageGroups.lock(group, undefined);
    this.#endBackOffsAt(Math.floor(offset / BACK_OFF_PAGE), until);
  }

  /** A back-off that is not recorded, and so ends with a restart. It costs a timer task of its own. */
  backOffInMemory(offset: number, group: number, until: number): void {
    this.#startBackOff(offset);
    if (group !== 0) this.#lockGroup(offset, group, undefined);
    this.consumerGroup.schedule(this.consumerGroup.backOffs, until, () => this.#endBackOff(offset));
  }

  #startBackOff(offset: number): void {
    this.untrack(offset, offset + 1);
    this.backingOff.add(offset);
  }

  #endBackOff(offset: number): void {
    if (this.backingOff.has(offset)) this.free(offset);
  }

  #endBackOffsAt(page: number, due: number): void {
    if ((this.#backOffEnds.get(page) ?? Infinity) <= due) return;
    this.#backOffEnds.set(page, due);
    this.consumerGroup.schedule(this.consumerGroup.backOffs, due, (now) => {
      if (this.#backOffEnds.get(page) !== due) return;
      const [from, to] = [page * BACK_OFF_PAGE, (page + 1) * BACK_OFF_PAGE];
      const next = this.ackState.redeliveries.findDue(from, to, due, now, (offset) => this.#endBackOff(offset));
      this.#backOffEnds.delete(page);
      this.#endBackOffsAt(page, next);
    });
  }

  /** Makes a message available again. With a `group` other than 0, it becomes a retry, and the caller records that. */
  free(offset: number, group: number = this.ackState.redeliveries.get(offset)?.group ?? 0): void {
    const { log, unacked } = this.ackState;
    this.untrack(offset, offset + 1);
    if (!unacked.has(offset) || this.consumerGroup.isDeleted || this.isDiscarded) return;
    this.#addRetry(offset, group);
    this.consumerGroup.wake();
    try {
      const row = this.store.scan(log);
      if (row.seek(offset, offset + 1)) for (const cursor of this.cursors) cursor.offer(offset, row.priority);
    } catch {
      // The priority is unknown, so try all. The cursor that reads this row gets the same error, and reports it.
      for (const cursor of this.cursors)
        for (let priority = 0; priority < 10; priority++) cursor.offer(offset, priority);
    }
  }

  /** The states take effect at once, before they are written. */
  recordRedeliveries(
    redeliveries: Iterable<readonly [number, RedeliveryState]>,
    durability: Durability,
  ): Promise<void> {
    const { log, subscriptionId } = this.ackState;
    const marks: number[] = [];
    for (const [offset, { deliveries, crashState, due, group }] of redeliveries)
      marks.push(offset, deliveries, crashState, due, group);
    return this.store.commit(
      new WriteBatch().hint({ op: 'mark', log: log.id, reader: subscriptionId, marks }),
      durability,
    );
  }

  /** Offers a delayed message to the cursors again once it is due. */
  offerWhenDue(offset: number, due: number): void {
    const page = Math.floor(offset / DELAY_PAGE);
    if ((this.#delayed.get(page) ?? Infinity) <= due) return;
    this.#delayed.set(page, due);
    this.consumerGroup.schedule(this.consumerGroup.delays, due, (now) => {
      if (this.#delayed.get(page) === due) this.#offerDue(page, due, now);
    });
  }

  #offerDue(page: number, since: number, now: number): void {
    const { log, unacked } = this.ackState;
    const end = (page + 1) * DELAY_PAGE;
    let next = Infinity;
    const rows = this.store.scan(log);
    let found = this.cursors.size > 0 && rows.seek(unacked.next(page * DELAY_PAGE), end);
    for (; found; found = rows.next()) {
      const { offset, due } = rows;
      if (due < since || !unacked.has(offset)) continue;
      if (due > now) next = Math.min(next, due);
      else for (const cursor of this.cursors) cursor.offer(offset, rows.priority);
    }
    this.#delayed.delete(page);
    if (next < Infinity) this.offerWhenDue(page * DELAY_PAGE, next);
    this.consumerGroup.wake();
  }

  #lockGroup(offset: number, group: number, owner: GroupOwner | undefined): void {
    this.#groups.set(offset, group);
    this.consumerGroup.messageGroups.lock(group, owner);
  }

  #addRetry(offset: number, group: number): void {
    if (group === 0) return;
    this.#retries.add(offset);
    this.consumerGroup.messageGroups.addRetry(group);
  }

  #removeRetry(group: number): void {
    this.consumerGroup.messageGroups.removeRetry(group);
    this.consumerGroup.wake();
  }

  /** Frees the groups that retries and recorded back-offs hold up. */
  #unlockRecorded(from: number, to: number): void {
    this.ackState.redeliveries.forEachInGroup(from, to, (offset, group) => {
      if (this.#retries.delete(offset)) return this.#removeRetry(group);
      if (!this.backingOff.has(offset) || this.#groups.has(offset)) return;
      this.consumerGroup.messageGroups.unlock(group, true);
      this.consumerGroup.wake();
    });
  }

  /** As `untrack`, but a message that was replaced in flight keeps its group locked until its consumer settles it. */
  untrackWaiting(from: number, to: number): void {
    for (let start = from, end; start < to; start = end + 1) {
      end = Math.min(this.inFlight.next(start), to);
      if (start < end) this.untrack(start, end);
    }
  }

  /** Forgets the offsets from `from` up to, but not including, `to`, and unlocks their groups. */
  untrack(from: number, to: number): void {
    const { consumerGroup } = this;
    if (this.#unlockedPages !== undefined) this.#lockRecorded(from, to);
    if (this.#retries.size + this.backingOff.size > 0) this.#unlockRecorded(from, to);
    if (this.#groups.size > 0) {
      for (const offset of keysInRange(this.#groups, from, to)) {
        consumerGroup.messageGroups.unlock(this.#groups.get(offset) as number, !this.inFlight.has(offset));
        this.#groups.delete(offset);
        consumerGroup.wake();
      }
    }
    if (this.blocked.deleteRange(from, to) > 0) {
      this.removing.deleteRange(from, to);
      consumerGroup.onRemoved();
    }
    this.backingOff.deleteRange(from, to);
    const settled = this.inFlight.deleteRange(from, to);
    if (settled > 0) consumerGroup.onSettled(settled);
  }
}

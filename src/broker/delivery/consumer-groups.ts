import { TimeSlice, runNow } from '../../platform/time-slice.js';
import { Turnstile } from '../../platform/turnstile.js';
import { FIRST_USER_LOG, type ReadonlyAckState, type ReadonlyLog } from '../../store/api/catalog.js';
import type { SubscriptionSpec } from '../../store/api/commands.js';
import type { MessageStore } from '../../store/api/message-store.js';
import { DONE } from '../../util/deferred.js';
import { getOrCreate } from '../../util/maps.js';
import { ConsumerGroup, type DeliveryListener } from './consumer-group.js';
import { DeliveryTracker } from './delivery-tracker.js';
import { MergingCursor } from './merging-cursor.js';
import { type Filter, type MessageCursor, PriorityCursor } from './priority-cursor.js';

/** A subscription has a backlog in each topic. The store keeps the trackers of at most this many empty ones. */
const MAX_IDLE_TRACKERS = 4096;
const DISCARDS_AT_ONCE = 256;
const MANY_REDELIVERIES = 8192;
/** With more consumer groups than this, only this many may open a consumer or poll in one turn of the event loop. */
const GROUPS_PER_TURN = 128;

interface SharedCursor {
  readonly cursor: MessageCursor;
  users: number;
}

/** The consumer groups of one store, with their trackers and cursors. Each is created on first use. */
export class ConsumerGroups {
  readonly #store: MessageStore;
  readonly #listener: DeliveryListener;
  /** By the log of a queue, or the id of a subscription. */
  readonly #groups: Map<ReadonlyLog | number, ConsumerGroup> = new Map();
  readonly #trackers: WeakMap<ReadonlyAckState, DeliveryTracker> = new WeakMap();
  readonly #cursors: Map<ConsumerGroup, Map<string, SharedCursor>> = new Map();
  /** Trackers of subscriptions whose backlog has been empty, oldest first. Some may have messages again. */
  readonly #idle: Set<DeliveryTracker> = new Set();
  /** What is being removed from backlogs that have no tracker. A new tracker blocks these messages. */
  readonly #removing: Map<ReadonlyAckState, readonly number[]> = new Map();
  readonly #turnstile: Turnstile;

  constructor(store: MessageStore, listener: DeliveryListener) {
    this.#store = store;
    this.#listener = listener;
    this.#turnstile = new Turnstile(store.clock, GROUPS_PER_TURN);
  }

  /** Resolves when one consumer group may go on. It keeps thousands of them from all running in the same turn. */
  readonly nextTurn = (): Promise<void> => (this.#groups.size > GROUPS_PER_TURN ? this.#turnstile.pass() : DONE);

  /** Requires: the queue or subscription has not been deleted. */
  of(target: ReadonlyLog | SubscriptionSpec): ConsumerGroup {
    const key = 'topic' in target ? target.id : target;
    return getOrCreate(this.#groups, key, () => new ConsumerGroup(this.#store, target, this.#listener, this.nextTurn));
  }

  find(ackState: ReadonlyAckState): ConsumerGroup | undefined {
    return this.#groups.get(ackState === ackState.log.queue ? ackState.log : ackState.subscriptionId);
  }

  /** Pass false to undo a deletion whose write has failed. */
  setDeleted(consumerGroup: ConsumerGroup, isDeleted: boolean): void {
    const key = consumerGroup.subscription?.id ?? (consumerGroup.queue as ReadonlyLog);
    consumerGroup.isDeleted = isDeleted;
    if (!isDeleted) return void this.#groups.set(key, consumerGroup);
    this.#groups.delete(key);
    this.#listener.onSettled(consumerGroup);
  }

  findTracker(ackState: ReadonlyAckState): DeliveryTracker | undefined {
    return this.#trackers.get(ackState);
  }

  /** Undefined if the backlog can have no consumers: it is internal, it is what a topic retains, or it was deleted. */
  trackerOf(ackState: ReadonlyAckState): DeliveryTracker | undefined {
    const consumerGroup = this.#consumersOf(ackState);
    return consumerGroup && this.#trackerIn(consumerGroup, ackState);
  }

  /** Creates the trackers that are too large to create in one turn of the event loop. Call it before any is used. */
  async load(): Promise<void> {
    const slice = new TimeSlice(this.#store.clock);
    for (const log of this.#store.catalog.logs.values()) {
      for (const ackState of log.ackStates.values()) {
        const consumerGroup = ackState.redeliveries.size > MANY_REDELIVERIES && this.#consumersOf(ackState);
        if (consumerGroup) await slice.run(this.#addTracker(consumerGroup, ackState).resume());
      }
      if (slice.isOver()) await slice.next();
    }
  }

  #consumersOf(ackState: ReadonlyAckState): ConsumerGroup | undefined {
    const { log } = ackState;
    if (log.isDeleted) return undefined;
    const isPermanentQueue = ackState === log.queue && log.id >= FIRST_USER_LOG && !log.temporary;
    return isPermanentQueue ? this.of(log) : this.find(ackState);
  }

  #trackerIn(consumerGroup: ConsumerGroup, ackState: ReadonlyAckState): DeliveryTracker {
    const existing = this.#trackers.get(ackState);
    if (existing?.consumerGroup === consumerGroup) return existing;
    const tracker = this.#addTracker(consumerGroup, ackState);
    runNow(tracker.resume());
    for (const offset of this.#removing.get(ackState) ?? []) {
      if (ackState.unacked.has(offset)) tracker.startRemoval(offset);
    }
    return tracker;
  }

  #addTracker(consumerGroup: ConsumerGroup, ackState: ReadonlyAckState): DeliveryTracker {
    const tracker = new DeliveryTracker(ackState, consumerGroup);
    this.#trackers.set(ackState, tracker);
    this.noteIfIdle(tracker);
    return tracker;
  }

  /** Blocks the messages that `write` removes, and restores them if it fails. A backlog without a tracker takes one such write at a time. */
  async blockDuring(write: Promise<void>, removals: ReadonlyMap<ReadonlyAckState, readonly number[]>): Promise<void> {
    for (const [ackState, offsets] of removals) {
      const tracker = this.findTracker(ackState);
      if (tracker === undefined) this.#removing.set(ackState, offsets);
      else for (const offset of offsets) tracker.startRemoval(offset);
    }
    try {
      await write;
    } catch (error) {
      for (const [ackState, offsets] of removals)
        for (const offset of offsets) this.findTracker(ackState)?.cancelRemoval(offset);
      throw error;
    } finally {
      for (const ackState of removals.keys()) this.#removing.delete(ackState);
    }
  }

  /** A tracker for each backlog of the group. */
  trackersOf(consumerGroup: ConsumerGroup): DeliveryTracker[] {
    return this.backlogsOf(consumerGroup).flatMap((ackState) => this.trackerOf(ackState) ?? []);
  }

  /** Only the trackers that exist already. A backlog without one has no message in flight or prepared. */
  findTrackers(consumerGroup: ConsumerGroup): DeliveryTracker[] {
    return this.backlogsOf(consumerGroup).flatMap((ackState) => this.findTracker(ackState) ?? []);
  }

  backlogsOf({ queue, subscription }: ConsumerGroup): ReadonlyAckState[] {
    return subscription === undefined
      ? [queue?.queue as ReadonlyAckState]
      : this.#store.catalog.backlogsOf(subscription);
  }

  /** Consumers whose filters have the same `key` share a cursor. Those of a subscription have no filter. */
  openCursor(consumerGroup: ConsumerGroup, key: string, filter: Filter | undefined, isOrdered: boolean): MessageCursor {
    const cursors = getOrCreate(this.#cursors, consumerGroup, () => new Map<string, SharedCursor>());
    const shared = getOrCreate(cursors, key, () => {
      const cursor =
        consumerGroup.subscription === undefined
          ? new PriorityCursor(this.trackersOf(consumerGroup)[0], filter, isOrdered)
          : this.#merge(consumerGroup, isOrdered);
      return { cursor, users: 0 };
    });
    shared.users++;
    return shared.cursor;
  }

  closeCursor(consumerGroup: ConsumerGroup, key: string): void {
    const cursors = this.#cursors.get(consumerGroup) as Map<string, SharedCursor>;
    const shared = cursors.get(key) as SharedCursor;
    if (--shared.users > 0) return;
    shared.cursor.close();
    cursors.delete(key);
    if (cursors.size === 0) this.#cursors.delete(consumerGroup);
  }

  /** Call it when a gate may have opened for any group. */
  wakeAll(): void {
    for (const consumerGroup of this.#cursors.keys()) consumerGroup.wake();
  }

  /**
   * Moves the cursors after a seek has replaced the backlogs `old`. A handler may still be running, so a message in
   * flight keeps its group, its turn and its place under `maxInFlight` until its consumer releases it.
   */
  restart(consumerGroup: ConsumerGroup, old: readonly ReadonlyAckState[]): void {
    for (const tracker of old.flatMap((ackState) => this.findTracker(ackState) ?? [])) {
      this.#idle.delete(tracker);
      tracker.discard();
      tracker.untrackWaiting(0, tracker.ackState.log.end);
    }
    const backlogs = this.backlogsOf(consumerGroup).filter(({ unacked }) => unacked.size > 0);
    for (const { cursor } of this.#cursors.get(consumerGroup)?.values() ?? []) {
      if (!(cursor instanceof MergingCursor)) continue;
      cursor.reset();
      for (const ackState of backlogs) cursor.include(ackState);
    }
    for (const onSeek of consumerGroup.seekListeners) onSeek();
  }

  /** Wakes the consumers of a log that has gained messages. */
  onGrown(log: ReadonlyLog): void {
    if (log.queue !== undefined) return this.#groups.get(log)?.wake();
    for (const ackState of log.ackStates.values()) {
      const consumerGroup = this.find(ackState);
      for (const { cursor } of (consumerGroup && this.#cursors.get(consumerGroup)?.values()) ?? []) {
        if (cursor instanceof MergingCursor) cursor.include(ackState);
      }
      consumerGroup?.wake();
    }
  }

  /** Call it when messages have left the tracker's backlog. */
  noteIfIdle(tracker: DeliveryTracker): void {
    const { log, unacked } = tracker.ackState;
    if (log.queue !== undefined || unacked.size > 0 || this.#idle.has(tracker)) return;
    // Discarding a tracker writes, which must not happen while the store applies records.
    if (this.#idle.add(tracker).size === MAX_IDLE_TRACKERS) void DONE.then(() => this.#discardIdle());
  }

  #discardIdle(): void {
    for (const tracker of this.#idle) {
      if (this.#idle.size <= MAX_IDLE_TRACKERS - DISCARDS_AT_ONCE) return;
      const { ackState, consumerGroup } = tracker;
      this.#idle.delete(tracker);
      if (ackState.unacked.size > 0 || this.#trackers.get(ackState) !== tracker) continue;
      this.#trackers.delete(ackState);
      tracker.discard();
      for (const { cursor } of this.#cursors.get(consumerGroup)?.values() ?? []) {
        if (cursor instanceof MergingCursor) cursor.forget(ackState);
      }
    }
  }

  #merge(consumerGroup: ConsumerGroup, isOrdered: boolean): MergingCursor {
    const trackerOf = (ackState: ReadonlyAckState): DeliveryTracker => this.#trackerIn(consumerGroup, ackState);
    const cursor = new MergingCursor(this.#store, trackerOf, isOrdered);
    for (const ackState of this.backlogsOf(consumerGroup)) {
      if (ackState.unacked.size === 0) continue;
      // A retry in one topic holds up its group in all the others.
      if (ackState.redeliveries.size > 0) trackerOf(ackState);
      cursor.include(ackState);
    }
    return cursor;
  }
}

import type { Delivery, Feed, PollMode } from '../../model/provider.js';
import { yieldTurn } from '../../platform/clock.js';
import { DONE } from '../../util/deferred.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { ConsumerGroup, Waiter } from './consumer-group.js';
import type { DeliveryGate } from './delivery-gate.js';
import type { IndexCursor } from './index-cursor.js';
import { LocalDelivery } from './local-delivery.js';
import type { BrokerFeedOptions } from './member-consumer.js';
import type { GroupOwner } from './message-groups.js';
import { PollContext } from './poll-context.js';
import type { MessageCursor } from './priority-cursor.js';

/** A poll checks its time slice each time that it has read about this much. */
const BYTES_PER_CHECK = 256 * 1024;
const MESSAGE_COST_BYTES = 1024;
/** Beyond this many pinned groups, the oldest is unpinned and may move to another consumer. */
const MAX_PINNED_GROUPS = 4096;

/** Undefined until the first message: a push onto an empty array makes room for 17, and most polls take one. */
type Taken = LocalDelivery[] | undefined;

/** Frees and leaves out the messages whose backlog a seek has replaced while the poll was waiting. */
function keepCurrent(taken: LocalDelivery[]): LocalDelivery[] {
  for (const { tracker, envelope } of taken) if (tracker.isDiscarded) tracker.free(envelope.offset);
  return taken.filter(({ tracker }) => !tracker.isDiscarded);
}

export interface ConsumerSetup {
  readonly cursor: MessageCursor;
  readonly gates: readonly DeliveryGate[];
  readonly errors: ErrorReporter;
  /** Releases messages that a poll took and could not return. */
  readonly releaseUnseen: (deliveries: readonly LocalDelivery[]) => void;
  readonly onClose: () => Promise<void>;
}

/** The broker's side of one consumer. A poll takes messages, and returns them once the store has recorded that. */
export class ServerConsumer implements Feed, Waiter {
  readonly wake: () => void;
  readonly #consumerGroup: ConsumerGroup;
  readonly #setup: ConsumerSetup;
  readonly #poll: PollContext;
  /** Message groups that stay locked for this consumer until it closes. */
  readonly #pinned: Set<number> | undefined;
  readonly #isMembers: boolean;
  readonly #onSeek: (() => void) | undefined;
  #isClosed: boolean = false;

  constructor(consumerGroup: ConsumerGroup, options: BrokerFeedOptions, setup: ConsumerSetup) {
    const { sequential, pinsGroups, wake, memberConsumer } = options;
    const owner: GroupOwner = memberConsumer ?? { sequential, contested: new Set() };
    this.#pinned = memberConsumer?.pinned ?? (pinsGroups ? new Set() : undefined);
    this.#isMembers = memberConsumer !== undefined;
    this.wake = wake;
    this.#consumerGroup = consumerGroup;
    this.#setup = setup;
    this.#poll = new PollContext(owner, consumerGroup.store.clock);
    this.#poll.pushesAhead = options.pushesAhead === true;
    consumerGroup.consumers++;
    this.#onSeek = consumerGroup.subscription && options.onSeek;
    if (this.#onSeek !== undefined) consumerGroup.seekListeners.add(this.#onSeek);
  }

  poll(max: number, mode: PollMode): Delivery[] | Promise<Delivery[]> {
    const consumerGroup = this.#consumerGroup;
    const { failure } = consumerGroup.store;
    if (failure !== undefined) return Promise.reject(failure);
    if (mode === 'batch') this.#poll.beginBatch();
    this.#poll.mode = mode;
    if (!this.#passesGates()) return [];
    const { barrier } = consumerGroup;
    return barrier === undefined ? this.#collect(undefined, max) : this.#resumeAfter(barrier, undefined, max);
  }

  bookBatch(): Promise<number> | undefined {
    return this.#poll.rateCount?.bookBatch();
  }

  close(): Promise<void> {
    if (this.#isClosed) return DONE;
    this.#isClosed = true;
    if (!this.#isMembers)
      for (const group of this.#pinned ?? []) this.#consumerGroup.messageGroups.unlock(group, false);
    if (this.#onSeek !== undefined) this.#consumerGroup.seekListeners.delete(this.#onSeek);
    this.#consumerGroup.removeConsumer(this);
    return this.#setup.onClose();
  }

  /** If a gate refuses, the consumer becomes a waiter. */
  #passesGates(): boolean {
    for (const gate of this.#setup.gates) {
      if (!this.#consumerGroup.isSeeking && gate.allowsPoll(this.#consumerGroup, this.#poll.mode)) continue;
      this.#consumerGroup.addWaiter(this);
      return false;
    }
    return true;
  }

  async #resumeAfter(wait: Promise<void>, taken: Taken, max: number): Promise<Delivery[]> {
    const consumerGroup = this.#consumerGroup;
    await wait;
    if (consumerGroup.store.failure !== undefined) throw consumerGroup.store.failure;
    taken = taken && keepCurrent(taken);
    const before = consumerGroup.barrier;
    if (!this.#passesGates()) return this.#finish(taken ?? []);
    const { barrier, isPurging } = consumerGroup;
    // Do not wait for non-persistent sends that came after the poll began: a steady sender would starve it.
    const isReady = barrier === undefined || (barrier === before && !isPurging);
    return isReady ? this.#collect(taken, max) : this.#resumeAfter(barrier, taken, max);
  }

  #collect(taken: Taken, max: number): Delivery[] | Promise<Delivery[]> {
    const consumerGroup = this.#consumerGroup;
    const { store, backOffs, delays } = consumerGroup;
    const poll = this.#poll;
    poll.startSlice();
    try {
      if (consumerGroup.preparations !== undefined) consumerGroup.prepare(poll.checkTime);
      if (backOffs.next < Infinity && !poll.isCutShort) backOffs.runDue(poll.checkTime);
      if (delays.next < Infinity && !poll.isCutShort) delays.runDue(poll.checkTime);
      if (poll.owner.contested.size > 0) consumerGroup.messageGroups.resumeContested(poll.owner);
      for (let bytes = 0; (taken?.length ?? 0) < max;) {
        const cursor = poll.isCutShort ? undefined : this.#setup.cursor.peek(poll);
        if (poll.isCutShort) return this.#resumeAfter(yieldTurn(store.clock), taken, max);
        const delivery = cursor === undefined ? undefined : this.#take(cursor);
        if (delivery !== undefined && taken !== undefined) taken.push(delivery);
        else if (delivery !== undefined) taken = [delivery];
        if (cursor === undefined || poll.isAtEnd) {
          consumerGroup.addWaiter(this);
          break;
        }
        bytes += delivery === undefined ? BYTES_PER_CHECK : delivery.envelope.content.length + MESSAGE_COST_BYTES;
        if (bytes < BYTES_PER_CHECK) continue;
        bytes = 0;
        poll.checkTime();
      }
    } catch (thrown) {
      const error = this.#setup.errors.toClientError(thrown);
      // The messages taken before the error are good, so return them. The next poll gets the error again.
      if (taken === undefined || store.failure !== undefined) return Promise.reject(error);
      void DONE.then(this.wake);
    }
    return this.#finish(taken ?? []);
  }

  /** Undefined if a gate refuses the message that the cursor is on. */
  #take(cursor: IndexCursor): LocalDelivery | undefined {
    const { tracker, offset, group } = cursor;
    const { gates } = this.#setup;
    const poll = this.#poll;
    const delivery = new LocalDelivery(tracker, tracker.store.read(tracker.ackState.log, offset));
    for (let i = 0; i < gates.length; i++) if (!gates[i].admit(delivery, poll)) return undefined;
    cursor.pass();
    tracker.take(offset, group, poll.owner, poll.monotonic);
    if (group !== 0 && this.#pinned?.has(group) === false) this.#pin(this.#pinned, group);
    if (poll.mode !== 'ack-first') poll.waitFor(tracker.lease.cover(offset));
    for (let i = 0; i < gates.length; i++) gates[i].onTaken(delivery, poll);
    return delivery;
  }

  #pin(pinned: Set<number>, group: number): void {
    const { messageGroups } = this.#consumerGroup;
    messageGroups.lock(group, this.#poll.owner);
    if (pinned.add(group).size <= MAX_PINNED_GROUPS) return;
    const [oldest] = pinned;
    pinned.delete(oldest);
    messageGroups.unlock(oldest, false);
  }

  #finish(taken: LocalDelivery[]): Delivery[] | Promise<Delivery[]> {
    // Without the lease, another machine may be delivering the same messages.
    if (taken.length > 0) this.#poll.waitFor(this.#consumerGroup.store.replica?.whenLeased());
    if (this.#poll.writes.length > 0) return this.#finishAfterWrites(taken);
    this.#poll.end();
    return taken;
  }

  async #finishAfterWrites(taken: LocalDelivery[]): Promise<Delivery[]> {
    try {
      await Promise.all(this.#poll.writes.splice(0));
      return keepCurrent(taken);
    } catch (error) {
      this.#setup.releaseUnseen(taken);
      throw error;
    } finally {
      this.#poll.end();
    }
  }
}

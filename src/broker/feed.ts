import { DONE } from '../model/deferred.js';
import { ignore } from '../model/errors.js';
import type { Delivery, Feed, FeedOptions, PollMode } from '../model/provider.js';
import { yieldTurn } from '../platform/clock.js';
import { Phase } from '../store/backlog.js';
import { Durability } from '../store/store.js';
import type { Broker } from './broker.js';
import type { Cursor } from './cursor.js';
import { deadLetter, isExhausted } from './dead-letters.js';
import { LocalDelivery } from './delivery.js';
import type { Taker } from './groups.js';
import type { Filter, Picker } from './lane.js';
import { release } from './release.js';
import { Search } from './search.js';
import type { Sleeper, Source } from './source.js';

/** A poll asks whether its turn of the event loop is over once it has read about this much. */
const BYTES_PER_CHECK = 256 * 1024;
const MESSAGE_COST_BYTES = 1024;
/** Past this many, the group that was pinned first may move to another consumer. */
const MAX_PINNED_GROUPS = 4096;

export interface FeedSetup {
  readonly filter: Filter | undefined;
  /** Equal for filters that are the same. */
  readonly filterKey: string;
  readonly onClose: () => Promise<void>;
}

/** One consumer's view of a source. It takes messages first, and hands them over once that is on record. */
export class LocalFeed implements Feed, Taker, Sleeper {
  readonly sequential: boolean;
  readonly contested: Set<number> = new Set();
  readonly wake: () => void;
  readonly #broker: Broker;
  readonly #source: Source;
  readonly #setup: FeedSetup;
  readonly #picker: Picker;
  readonly #pinned: Set<number> | undefined;
  /** What the poll under way must wait for before it hands over. */
  #writes: Promise<void>[] = [];
  #isClosed: boolean = false;

  constructor(source: Source, { sequential, pinsGroups, wake }: FeedOptions, setup: FeedSetup) {
    this.#pinned = pinsGroups ? new Set() : undefined;
    this.sequential = sequential;
    this.wake = wake;
    this.#broker = source.broker;
    this.#source = source;
    this.#setup = setup;
    this.#picker = source.join(setup.filterKey, setup.filter);
  }

  poll(max: number, mode: PollMode): Delivery[] | Promise<Delivery[]> {
    const { store, isolation } = this.#broker;
    if (store.failure !== undefined) return Promise.reject(store.failure);
    if (!isolation.allows(this.#source, mode)) {
      this.#source.sleep(this);
      return [];
    }
    const { barrier } = this.#source;
    return barrier === undefined ? this.#collect([], max, mode) : this.#resumeAfter(barrier, [], max, mode);
  }

  close(): Promise<void> {
    if (this.#isClosed) return DONE;
    this.#isClosed = true;
    for (const group of this.#pinned ?? []) this.#source.groups.release(group, false);
    this.#source.leave(this.#setup.filterKey, this);
    return this.#setup.onClose();
  }

  /** Goes on with a poll after others have had a turn. */
  async #resumeAfter(pause: Promise<void>, taken: LocalDelivery[], max: number, mode: PollMode): Promise<Delivery[]> {
    const source = this.#source;
    const { store, isolation } = this.#broker;
    for (;;) {
      await pause;
      if (store.failure !== undefined) throw store.failure;
      const { barrier } = source;
      if (!isolation.allows(source, mode)) {
        source.sleep(this);
        return this.#handOver(taken);
      }
      // Non-persistent sends that came after the poll began need not be seen, and must not starve it.
      if (source.barrier === undefined || (source.barrier === barrier && !source.isPurging)) {
        return this.#collect(taken, max, mode);
      }
      pause = source.barrier;
    }
  }

  #collect(taken: LocalDelivery[], max: number, mode: PollMode): Delivery[] | Promise<Delivery[]> {
    const source = this.#source;
    const { clock } = this.#broker.store;
    const search = new Search(this, clock);
    try {
      if (source.agenda.next < Infinity) source.agenda.catchUp(search);
      if (this.contested.size > 0) source.groups.reclaim(this);
      for (let bytes = 0; taken.length < max;) {
        const cursor = search.isCutShort ? undefined : this.#picker.peek(search);
        if (search.isCutShort) return this.#resumeAfter(yieldTurn(clock), taken, max, mode);
        const size = cursor === undefined ? undefined : this.#take(cursor, taken, mode);
        if (size === undefined) {
          source.sleep(this);
          break;
        }
        if ((bytes += size + MESSAGE_COST_BYTES) < BYTES_PER_CHECK) continue;
        bytes = 0;
        search.checkTime();
      }
    } catch (thrown) {
      const error = this.#broker.explain(thrown);
      // What was taken before the trouble is good, and the next poll meets the trouble again.
      if (taken.length === 0 || this.#broker.store.failure !== undefined) return Promise.reject(error);
      void DONE.then(this.wake);
    }
    return this.#handOver(taken);
  }

  /** Returns the size of the message that it read, or undefined if the poll must end here. */
  #take(cursor: Cursor, taken: LocalDelivery[], mode: PollMode): number | undefined {
    const { dispatcher, offset, group } = cursor;
    const delivery = new LocalDelivery(dispatcher, dispatcher.reader.read(dispatcher.backlog.log, offset));
    const size = delivery.envelope.payload.length;
    let phase: Phase | undefined = Phase.idle;
    if (delivery.redelivered) {
      const past = dispatcher.backlog.marks.get(offset)?.phase ?? Phase.idle;
      const deliveries = delivery.deliveryCount - 1;
      if (past === Phase.blamed && isExhausted(dispatcher, delivery.envelope, deliveries)) {
        void deadLetter(
          dispatcher,
          delivery.envelope,
          deliveries,
          'The process died while it handled this message alone',
        );
        return size;
      }
      if (mode !== 'ack-first' && past >= Phase.isolated) phase = this.#broker.isolation.admit(delivery, mode);
      else if (mode !== 'ack-first' && dispatcher.backlog.suspects.has(offset)) phase = Phase.watched;
      if (phase === undefined) return undefined;
      if (phase !== Phase.idle) delivery.priorMark = { deliveries, phase: past, due: 0, group: 0 };
    }
    cursor.pass();
    dispatcher.take(offset, group, this);
    if (group !== 0 && this.#pinned?.has(group) === false) this.#pin(this.#pinned, group);
    taken.push(delivery);
    if (mode !== 'ack-first') this.#waitFor(dispatcher.lease.cover(offset));
    if (phase === Phase.idle) return size;
    const mark = { deliveries: delivery.deliveryCount, phase, due: 0, group: 0 };
    this.#waitFor(dispatcher.mark([[offset, mark]], Durability.policy));
    return phase === Phase.alone ? undefined : size;
  }

  #pin(pinned: Set<number>, group: number): void {
    const { groups } = this.#source;
    groups.hold(group, this);
    if (pinned.add(group).size <= MAX_PINNED_GROUPS) return;
    const [oldest] = pinned;
    pinned.delete(oldest);
    groups.release(oldest, false);
  }

  #waitFor(write: Promise<void> | undefined): void {
    if (write === undefined || write === this.#writes.at(-1)) return;
    write.catch(ignore);
    this.#writes.push(write);
  }

  #handOver(taken: LocalDelivery[]): Delivery[] | Promise<Delivery[]> {
    return this.#writes.length === 0 ? taken : this.#handOverLater(taken);
  }

  async #handOverLater(taken: LocalDelivery[]): Promise<Delivery[]> {
    try {
      await Promise.all(this.#writes.splice(0));
      return taken;
    } catch (error) {
      release(this.#broker, taken, { outcome: 'unseen' }).catch(ignore);
      throw error;
    }
  }
}

import { unlessUnreadable } from '../../model/errors.js';
import type { BacklogStats } from '../../model/stats.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import type { ReadonlyAckState } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import type { IndexSummary } from '../../store/api/index-iterator.js';
import type { MessageStore } from '../../store/api/message-store.js';
import { getOrCreate } from '../../util/maps.js';
import type { ReadonlyOffsetSet } from '../../util/offset-set.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';

/** A block's earliest due times are cached, so its index is read only once for this many messages that become due. */
const DUES_KEPT = 64;
/** A subscription has a backlog in each of its topics. A cache for each short one would cost more than the backlogs do. */
const MIN_CACHED_DEPTH = 64;

/** The delayed messages of one index block, as of the last scan. `time` is when this entry was last used. */
interface DueTimes {
  time: number;
  readonly delayed: number;
  /** The earliest of their due times, in order. */
  readonly dues: Float64Array;
  /** To detect changes: the block's rows and unacknowledged messages, and the backlog's count of removals by the broker. */
  readonly entries: number;
  readonly unacked: number;
  readonly lost: number;
}

/** What stats need of one stored message. */
interface MessageTimes {
  readonly offset: number;
  readonly sent: number;
  readonly due: number;
  readonly isDeadLetter: boolean;
}

type Counts = Pick<
  BacklogStats,
  'ready' | 'inFlight' | 'inDoubt' | 'delayed' | 'retrying' | 'oldestAge' | 'lag' | 'nextDueIn'
>;

const metricsByAckState = new WeakMap<ReadonlyAckState, QueueMetrics>();

/**
 * Counts the ready, in-flight and delayed messages of a backlog, at no cost to sends and polls. It caches what it has
 * read from the index, so the next call reads only what has changed.
 */
export class QueueMetrics {
  readonly #store: MessageStore;
  readonly #ackState: ReadonlyAckState;
  #dueTimesByBlock: WeakMap<IndexSummary, DueTimes> | undefined = undefined;
  #oldest: MessageTimes | undefined = undefined;
  #firstReady: MessageTimes | undefined = undefined;

  private constructor(store: MessageStore, ackState: ReadonlyAckState) {
    this.#store = store;
    this.#ackState = ackState;
  }

  static of(store: MessageStore, ackState: ReadonlyAckState): QueueMetrics {
    if (ackState.log.queue === undefined && ackState.unacked.size < MIN_CACHED_DEPTH)
      return new QueueMetrics(store, ackState);
    return getOrCreate(metricsByAckState, ackState, () => new QueueMetrics(store, ackState));
  }

  /** As of the last `count`. */
  get holdsDeadLetters(): boolean {
    return this.#oldest?.isDeadLetter ?? false;
  }

  /** As of the last `count`. */
  get firstReadyOffset(): number | undefined {
    return this.#firstReady?.offset;
  }

  /** Fills the cache in time slices, so that `count` is quick. */
  async prepare(tracker: DeliveryTracker | undefined, slice: TimeSlice): Promise<void> {
    const store = this.#store;
    const { log } = this.#ackState;
    if (tracker !== undefined && tracker.backingOff.size > 0) await endBackOffs(tracker, slice);
    const { end } = log;
    // Compaction may replace blocks between slices, so find each block by its offset.
    for (let block = log.blockFrom(0); block && block.first < end; block = log.blockFrom(block.last + 1)) {
      if (this.#dueTimes(block, store.clock.now()) !== undefined && slice.isOver()) await slice.next();
    }
  }

  /** Requires: a `tracker`, if the backlog has redelivery states. */
  count(tracker: DeliveryTracker | undefined): Counts {
    const store = this.#store;
    const { log, unacked } = this.#ackState;
    const now = store.clock.now();
    const retrying = tracker?.backingOff.size ?? 0;
    const replaced = tracker === undefined ? 0 : countReplaced(tracker);
    const inFlight =
      tracker === undefined ? 0 : tracker.inFlight.size - replaced + tracker.blocked.countRange(0, log.end);
    let [scheduled, nextDue] = [0, Infinity];
    let firstReady: MessageTimes | undefined;
    for (let block = log.blockFrom(0); block !== undefined; block = log.blockFrom(block.last + 1)) {
      const dueTimes = this.#dueTimes(block, now);
      const alreadyDue = dueTimes === undefined ? 0 : countUpTo(dueTimes.dues, now);
      const delayed = (dueTimes?.delayed ?? 0) - alreadyDue;
      scheduled += delayed;
      nextDue = Math.min(nextDue, dueTimes?.dues[alreadyDue] ?? Infinity);
      if (firstReady !== undefined) continue;
      const held = countIn(block, tracker?.inFlight) + countIn(block, tracker?.blocked);
      const unavailable = delayed + held + countIn(block, tracker?.backingOff);
      if (countIn(block, unacked) > unavailable - replaced) firstReady = this.#findReady(tracker, block, now);
    }
    this.#oldest = unacked.size === 0 ? undefined : this.#timesOf(unacked.next(0), firstReady);
    this.#firstReady = firstReady;
    // After the clock has gone back, a message in flight may seem not to be due.
    const delayed = Math.min(scheduled + retrying, unacked.size - inFlight);
    const counts: Counts = {
      ready: unacked.size - inFlight - delayed,
      inFlight,
      inDoubt: tracker?.preparedCount ?? 0,
      delayed,
      retrying,
    };
    if (this.#oldest !== undefined) counts.oldestAge = Math.max(now - this.#oldest.sent, 0);
    if (firstReady !== undefined) {
      const backOffEnd = this.#ackState.redeliveries.get(firstReady.offset)?.due || -Infinity;
      const waited = now - Math.max(firstReady.sent, firstReady.due);
      counts.lag = Math.max(Math.min(waited, store.steadyClock.now() - backOffEnd), 0);
    }
    if (nextDue < Infinity) counts.nextDueIn = nextDue - now;
    return counts;
  }

  #findReady(tracker: DeliveryTracker | undefined, block: IndexSummary, now: number): MessageTimes | undefined {
    const { log, unacked } = this.#ackState;
    const rows = block.earliest.due < Infinity ? this.#store.scan(log) : undefined;
    const offset = unlessUnreadable(() => {
      for (const offset of unacked.values(block.first, block.last + 1)) {
        if (tracker?.isAvailable(offset) === false) continue;
        if (rows === undefined || (rows.seek(offset, offset + 1) && rows.due <= now)) return offset;
      }
      return undefined;
    });
    return offset === undefined ? undefined : this.#timesOf(offset, this.#firstReady);
  }

  #timesOf(offset: number, likely: MessageTimes | undefined): MessageTimes | undefined {
    if (likely?.offset === offset) return likely;
    if (this.#oldest?.offset === offset) return this.#oldest;
    return unlessUnreadable(() => {
      const { timestamp, due, isDeadLetter } = this.#store.read(this.#ackState.log, offset, false);
      return { offset, sent: timestamp, due, isDeadLetter };
    });
  }

  /** Undefined if the block has no delayed message that is unacknowledged. */
  #dueTimes(block: IndexSummary, now: number): DueTimes | undefined {
    if (block.earliest.due === Infinity) return undefined;
    const { unacked: offsets, removed } = this.#ackState;
    const unacked = countIn(block, offsets);
    if (unacked === 0) return undefined;
    const lost = removed[Reason.expired] + removed[Reason.dropped] + removed[Reason.purged] + removed[Reason.cancelled];
    const cached = this.#dueTimesByBlock?.get(block);
    if (cached !== undefined && isCurrent(cached, block, unacked, lost, now))
      return Object.assign(cached, { time: now });
    const rows = this.#store.scan(this.#ackState.log);
    let found = unlessUnreadable(() => rows.seek(block.first, block.last + 1));
    if (found === undefined) return undefined;
    const dues = new Float64Array(unacked);
    let delayed = 0;
    for (; found; found = rows.next()) if (rows.due > now && offsets.has(rows.offset)) dues[delayed++] = rows.due;
    const earliest = dues.subarray(0, delayed).sort().slice(0, DUES_KEPT);
    const dueTimes = { time: now, delayed, dues: earliest, entries: block.count, unacked, lost };
    (this.#dueTimesByBlock ??= new WeakMap()).set(block, dueTimes);
    return dueTimes;
  }
}

/** The messages that were replaced in flight. Their handlers go on, but they have left the backlog. */
function countReplaced({ ackState, inFlight }: DeliveryTracker): number {
  let count = 0;
  if (ackState.removed[Reason.cancelled] === 0) return count;
  for (const offset of inFlight.values()) if (!ackState.unacked.has(offset)) count++;
  return count;
}

/** Ends the back-offs that are over. Polls normally do that, but there may be no consumer. */
async function endBackOffs({ store, consumerGroup }: DeliveryTracker, slice: TimeSlice): Promise<void> {
  const { backOffs } = consumerGroup;
  for (const until = store.steadyClock.now(); backOffs.next <= until; await slice.next()) {
    unlessUnreadable(() => backOffs.runDue(() => slice.isOver()));
    if (!slice.isOver()) return;
  }
}

function countIn(block: IndexSummary, offsets: ReadonlyOffsetSet | undefined): number {
  return offsets?.countRange(block.first, block.last + 1) ?? 0;
}

/** Acknowledgements do not invalidate an entry, because consumers take only messages that are due. */
function isCurrent(dueTimes: DueTimes, block: IndexSummary, unacked: number, lost: number, now: number): boolean {
  const { delayed, dues } = dueTimes;
  if (dueTimes.entries !== block.count || now < dueTimes.time) return false;
  if (delayed === 0) return true;
  if (dueTimes.unacked !== unacked && dueTimes.lost !== lost) return false;
  return delayed === dues.length || now < dues[DUES_KEPT - 1];
}

function countUpTo(ordered: Float64Array, limit: number): number {
  let count = 0;
  while (count < ordered.length && ordered[count] <= limit) count++;
  return count;
}

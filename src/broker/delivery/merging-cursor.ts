import TinyQueue from 'tinyqueue';
import type { ReadonlyAckState } from '../../store/api/catalog.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { DeliveryTracker } from './delivery-tracker.js';
import type { IndexCursor } from './index-cursor.js';
import type { PollContext } from './poll-context.js';
import { type MessageCursor, PriorityCursor } from './priority-cursor.js';

/** The next message of one topic, as it was last seen. For a topic without a cursor, the earliest that it could be. */
interface Head {
  readonly ackState: ReadonlyAckState;
  readonly offset: number;
  readonly priority: number;
  readonly major: number;
  readonly minor: number;
}

const inOrder = (a: Head, b: Head): number => b.priority - a.priority || a.major - b.major || a.minor - b.minor;

/**
 * Merges the topics of a subscription: by priority unless it is ordered, and then in the order of sending. A topic gets a
 * tracker and a cursor only when its turn comes, since a subscription may have very many topics.
 */
export class MergingCursor implements MessageCursor {
  readonly #store: MessageStore;
  readonly #trackerOf: (ackState: ReadonlyAckState) => DeliveryTracker;
  readonly #isOrdered: boolean;
  readonly #children: Map<ReadonlyAckState, PriorityCursor> = new Map();
  readonly #changed: Set<ReadonlyAckState> = new Set();
  readonly #heads: Map<ReadonlyAckState, Head> = new Map();
  /** It also contains stale heads, which are no longer in `#heads`. */
  #heap: TinyQueue<Head> = new TinyQueue([], inOrder);
  #compactions: number;
  /** While there has been only one topic, nothing needs to be merged. */
  #first: ReadonlyAckState | undefined = undefined;
  #firstChild: PriorityCursor | undefined = undefined;
  #isMerging: boolean = false;

  constructor(store: MessageStore, trackerOf: (ackState: ReadonlyAckState) => DeliveryTracker, isOrdered: boolean) {
    this.#store = store;
    this.#trackerOf = trackerOf;
    this.#isOrdered = isOrdered;
    this.#compactions = store.catalog.compactions;
  }

  /** Call it when a backlog is new to the subscription, or has grown. */
  include(ackState: ReadonlyAckState): void {
    this.#changed.add(ackState);
    if ((this.#first ??= ackState) !== ackState) this.#isMerging = true;
  }

  /** Call it when the tracker of an empty backlog is discarded. */
  forget(ackState: ReadonlyAckState): void {
    this.#children.delete(ackState);
    this.#heads.delete(ackState);
    this.#firstChild = undefined;
  }

  /** Call it when a seek has replaced all backlogs. */
  reset(): void {
    this.close();
    for (const known of [this.#children, this.#changed, this.#heads]) known.clear();
    this.#heap = new TinyQueue([], inOrder);
    this.#first = this.#firstChild = undefined;
    this.#isMerging = false;
  }

  peek(poll: PollContext): IndexCursor | undefined {
    if (!this.#isMerging) return this.#first && (this.#firstChild ??= this.#childOf(this.#first)).peek(poll);
    if (this.#compactions !== this.#store.catalog.compactions) this.#forgetRanks();
    for (;;) {
      for (const ackState of this.#changed) {
        const child = this.#children.get(ackState);
        const cursor = child?.peek(poll);
        if (poll.isCutShort) return undefined;
        this.#record(ackState, child === undefined ? earliestIn(ackState) : cursor);
        this.#changed.delete(ackState);
        if (poll.checkTime()) return undefined;
      }
      const head = this.#heap.peek();
      if (head === undefined) return undefined;
      if (this.#heads.get(head.ackState) !== head) {
        this.#heap.pop();
        continue;
      }
      const cursor = this.#childOf(head.ackState).peek(poll);
      if (poll.isCutShort || !this.#record(head.ackState, cursor)) return cursor;
      if (cursor === undefined && poll.checkTime()) return undefined;
    }
  }

  close(): void {
    for (const child of this.#children.values()) child.close();
  }

  #childOf(ackState: ReadonlyAckState): PriorityCursor {
    let child = this.#children.get(ackState);
    if (child === undefined) {
      this.#children.set(ackState, (child = new PriorityCursor(this.#trackerOf(ackState), undefined, this.#isOrdered)));
      child.onChange = () => this.#changed.add(ackState);
    }
    return child;
  }

  /** Returns whether the topic's head has changed. */
  #record(ackState: ReadonlyAckState, next: Pick<Head, 'offset' | 'priority'> | undefined): boolean {
    if (next === undefined) return this.#heads.delete(ackState);
    const { offset } = next;
    const priority = this.#isOrdered ? 0 : next.priority;
    const known = this.#heads.get(ackState);
    if (known?.offset === offset && known.priority === priority) return false;
    const row = this.#store.scan(ackState.log);
    row.seek(offset, offset + 1);
    const [major, minor] = row.rank();
    const head = { ackState, offset, priority, major, minor };
    this.#heads.set(ackState, head);
    this.#heap.push(head);
    return true;
  }

  /** Compaction keeps the order of messages, but changes their ranks. */
  #forgetRanks(): void {
    this.#compactions = this.#store.catalog.compactions;
    for (const ackState of this.#heads.keys()) this.#changed.add(ackState);
    this.#heads.clear();
    this.#heap = new TinyQueue([], inOrder);
  }
}

function earliestIn({ unacked, log }: ReadonlyAckState): Pick<Head, 'offset' | 'priority'> | undefined {
  return unacked.size === 0 ? undefined : { offset: unacked.next(0), priority: 31 - Math.clz32(log.priorities) };
}

import TinyQueue from 'tinyqueue';
import type { State } from '../store/state.js';
import type { Cursor } from './cursor.js';
import type { Dispatcher } from './dispatcher.js';
import { Lane, type Picker } from './lane.js';
import type { Search } from './search.js';

/** The first message of a lane, as it was last seen, and its place in the journal. */
interface Head {
  readonly lane: Lane;
  readonly offset: number;
  readonly priority: number;
  readonly segment: number;
  readonly position: number;
}

const inOrder = (a: Head, b: Head): number =>
  b.priority - a.priority || a.segment - b.segment || a.position - b.position;

/** Picks for a subscription: from all its topics, by priority and then in the order of publication. */
export class Merge implements Picker {
  readonly #state: State;
  readonly #lanes: Map<Dispatcher, Lane> = new Map();
  readonly #changed: Set<Lane> = new Set();
  readonly #heads: Map<Lane, Head> = new Map();
  /** It also holds heads that have been replaced. */
  #heap: TinyQueue<Head> = new TinyQueue([], inOrder);
  #layout: number;
  #first: Lane | undefined = undefined;

  constructor(state: State) {
    this.#state = state;
    this.#layout = state.layout;
  }

  /** The backlog is new to the subscription, or has grown. */
  include(dispatcher: Dispatcher): void {
    const known = this.#lanes.get(dispatcher);
    const lane = known ?? new Lane(dispatcher, undefined);
    this.#changed.add(lane);
    if (known !== undefined) return;
    lane.noteChange = () => this.#changed.add(lane);
    this.#lanes.set(dispatcher, lane);
    this.#first ??= lane;
  }

  peek(search: Search): Cursor | undefined {
    if (this.#lanes.size <= 1) return this.#first?.peek(search);
    if (this.#layout !== this.#state.layout) this.#forgetPlaces();
    for (;;) {
      for (const lane of this.#changed) {
        const cursor = lane.peek(search);
        if (search.isCutShort) return undefined;
        this.#record(lane, cursor);
        this.#changed.delete(lane);
        if (search.checkTime()) return undefined;
      }
      const head = this.#heap.peek();
      if (head === undefined) return undefined;
      if (this.#heads.get(head.lane) !== head) {
        this.#heap.pop();
        continue;
      }
      const cursor = head.lane.peek(search);
      if (search.isCutShort || cursor?.offset === head.offset) return cursor;
      this.#record(head.lane, cursor);
    }
  }

  close(): void {
    for (const lane of this.#lanes.values()) lane.close();
  }

  #record(lane: Lane, cursor: Cursor | undefined): void {
    if (cursor === undefined) return void this.#heads.delete(lane);
    const { offset, priority } = cursor;
    if (this.#heads.get(lane)?.offset === offset) return;
    const { reader, backlog } = lane.dispatcher;
    const block = reader.blockOf(backlog.log, offset);
    const entries = reader.entries(block);
    const index = block.indexOf(entries, offset);
    const position = entries.framePosition(index) + entries.placeInFrame(index);
    const head = { lane, offset, priority, segment: block.segment.segment.number, position };
    this.#heads.set(lane, head);
    this.#heap.push(head);
  }

  /** Compaction keeps the order of messages, but not their places. */
  #forgetPlaces(): void {
    this.#layout = this.#state.layout;
    for (const lane of this.#heads.keys()) this.#changed.add(lane);
    this.#heads.clear();
    this.#heap = new TinyQueue([], inOrder);
  }
}

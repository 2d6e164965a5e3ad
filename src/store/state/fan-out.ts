import type { OffsetSet } from '../../util/offset-set.js';
import { RETENTION_ID } from '../api/catalog.js';
import type { DestinationLog } from './destination-log.js';
import type { Retention } from './retention.js';
import type { StoreState } from './store-state.js';

/** Messages with different subscribers are added together while they lie in one aligned window of this many offsets. */
const WINDOW = 512;
const WORDS = WINDOW / 32;
/** Bounds the size of the table in `#addById`. */
const MAX_ID_SPAN = 2 ** 17;

/** Consecutive messages for the same subscribers. `bounds` holds the half-open ranges of their ids. */
interface Run {
  readonly bounds: readonly number[];
  readonly from: number;
  to: number;
}

/** Adds a topic's messages to its backlogs, in few steps for each backlog. */
export class FanOut {
  readonly #state: StoreState;
  readonly #retention: Retention;
  #log: DestinationLog | undefined = undefined;
  /** In order. Several runs lie in the window that starts at `#base`, and a lone run may be longer. */
  #runs: Run[] = [];
  #base: number = 0;

  constructor(state: StoreState, retention: Retention) {
    this.#retention = retention;
    this.#state = state;
  }

  /** `bounds` holds the half-open ranges of subscription ids. Requires: it is not changed afterwards. */
  extend(log: DestinationLog, bounds: readonly number[], offset: number): void {
    const runs = this.#runs;
    const last = log === this.#log ? runs[runs.length - 1] : undefined;
    const fits = last !== undefined && offset >= last.to && offset < this.#base + WINDOW;
    if (offset === last?.to && (fits || runs.length === 1) && areEqual(bounds, last.bounds)) return void last.to++;
    const run = { bounds, from: offset, to: offset + 1 };
    if (fits) return void runs.push(run);
    this.apply();
    this.#log = log;
    this.#runs = [run];
    this.#base = offset - (offset % WINDOW);
  }

  apply(): void {
    const log = this.#log;
    if (log === undefined) return;
    this.#log = undefined;
    for (const { bounds, to } of this.#runs) {
      log.lastOffset = Math.max(log.lastOffset, to - 1);
      // A dead letter that returns to one subscription is not retained either, and leaves no gap.
      if (!(bounds[0] <= RETENTION_ID) && !this.#retention.appliesTo(log)) log.droppedThrough = log.lastOffset;
    }
    if (this.#runs.length === 1 || !this.#addById(log)) for (const run of this.#runs) this.#addRun(log, run);
    this.#runs.length = 0;
  }

  #addRun(log: DestinationLog, { bounds, from, to }: Run): void {
    const { subscriptions } = this.#state;
    const add = (id: number): void => this.#backlog(log, id)?.addRange(from, to);
    for (let i = 0; i < bounds.length; i += 2) {
      // Some of the ids may have gone, so the range can be far longer than the list of subscriptions.
      if (bounds[i + 1] - bounds[i] <= subscriptions.size + 1)
        for (let id = bounds[i]; id < bounds[i + 1]; id++) add(id);
      else for (const id of [RETENTION_ID, ...subscriptions.keys()]) if (id >= bounds[i] && id < bounds[i + 1]) add(id);
    }
  }

  /**
   * Visits each backlog once, whatever the number of runs. It first notes for each id in which offsets it differs from
   * the id before it. Returns false, and does nothing, if the runs have too few subscribers to make that worthwhile.
   */
  #addById(log: DestinationLog): boolean {
    let [low, high, members] = [Infinity, 0, 0];
    for (const { bounds } of this.#runs) {
      low = Math.min(low, bounds[0] ?? low);
      high = Math.max(high, bounds.at(-1) ?? high);
      if (members < 2 * MAX_ID_SPAN) members += countMembers(bounds);
    }
    if (members < WINDOW || members < 2 * (high - low) || high - low > MAX_ID_SPAN) return false;
    const base = this.#base;
    const changes = new Int32Array((high - low + 1) * WORDS);
    for (const { bounds, from, to } of this.#runs) {
      for (let bit = from - base; bit < to - base; bit++) flip(changes, bounds, (bit >> 5) - low * WORDS, 1 << bit);
    }
    const words = new Int32Array(WORDS);
    for (let id = low; id < high; id++) {
      let any = 0;
      for (let i = 0; i < WORDS; i++) any |= words[i] ^= changes[(id - low) * WORDS + i];
      if (any !== 0) this.#backlog(log, id)?.addWords(base, words);
    }
    return true;
  }

  /** Undefined if the subscription has gone. */
  #backlog(log: DestinationLog, id: number): OffsetSet | undefined {
    return id === RETENTION_ID || this.#state.subscriptions.has(id) ? log.ackState(id).unacked : undefined;
  }
}

function countMembers(bounds: readonly number[]): number {
  let members = 0;
  for (let i = 0; i < bounds.length; i += 2) members += bounds[i + 1] - bounds[i];
  return members;
}

function flip(changes: Int32Array, bounds: readonly number[], start: number, mask: number): void {
  for (let i = 0; i < bounds.length; i++) changes[start + bounds[i] * WORDS] ^= mask;
}

function areEqual(a: readonly number[], b: readonly number[]): boolean {
  return a === b || (a.length === b.length && a.every((bound, i) => bound === b[i]));
}

import { CHUNK_BITS } from '../../util/bitmap.js';
import { OffsetSet } from '../../util/offset-set.js';
import type { ReadonlyBridgedOffsets } from '../api/catalog.js';
import { extendBounds } from '../api/commands.js';

/** The offsets that have arrived from one source. Its size follows the gaps above `settled`, and not the traffic. */
export class BridgedOffsets implements ReadonlyBridgedOffsets {
  settled: number = 0;
  /** The bounds of half-open ranges, in order. Each is a whole number of chunks in which every offset has arrived. */
  readonly runs: number[] = [];
  /** The other offsets. */
  readonly rest: OffsetSet;

  /** Throws a RangeError if `runs` makes no sense. */
  constructor(rest: OffsetSet = new OffsetSet(), runs: readonly number[] = [], settled: number = 0) {
    if (runs.some((bound, i) => bound % CHUNK_BITS !== 0 || (i > 0 && bound <= runs[i - 1]))) {
      throw new RangeError('the runs of bridged offsets are out of order');
    }
    this.rest = rest;
    this.runs = [...runs];
    this.settled = settled;
    // Format 1 has no runs. The chunks are found first, because deleting them one by one would take quadratic time.
    const found: number[] = [];
    for (let offset = rest.next(0), base; offset < Infinity; offset = rest.next(base + CHUNK_BITS)) {
      base = offset - (offset % CHUNK_BITS);
      if (this.#isComplete(base)) extendBounds(found, base, base + CHUNK_BITS);
    }
    for (let i = 0; i < found.length; i += 2) this.#moveToRuns(found[i], found[i + 1]);
  }

  has(offset: number): boolean {
    return this.rest.has(offset) || this.#boundsUpTo(offset) % 2 === 1;
  }

  addRange(from: number, to: number): void {
    for (let base = from - (from % CHUNK_BITS); base < to; base += CHUNK_BITS) {
      if (this.#boundsUpTo(base) % 2 === 1) continue;
      this.rest.addRange(Math.max(from, base), Math.min(to, base + CHUNK_BITS));
      if (this.#isComplete(base)) this.#moveToRuns(base, base + CHUNK_BITS);
    }
  }

  /** Forgets the offsets up to and including `settled`, unless they are a single run, which costs nothing to keep. */
  settle(settled: number): void {
    const { runs, rest } = this;
    const first = Math.min(rest.next(0), runs.at(0) ?? Infinity);
    let count = rest.countRange(0, settled + 1);
    for (let i = 0; i < runs.length && runs[i] <= settled; i += 2)
      count += Math.min(runs[i + 1], settled + 1) - runs[i];
    this.settled = settled;
    if (count === settled + 1 - first) return;
    rest.deleteRange(0, settled + 1);
    const passed = this.#boundsUpTo(settled + 1);
    runs.splice(0, passed - (passed % 2));
  }

  #isComplete(base: number): boolean {
    return this.rest.countRange(base, base + CHUNK_BITS) === CHUNK_BITS;
  }

  #moveToRuns(from: number, to: number): void {
    const { runs } = this;
    const at = this.#boundsUpTo(from);
    this.rest.deleteRange(from, to);
    if (at % 2 === 1) return;
    const [joinsLast, joinsNext] = [runs[at - 1] === from, runs[at] === to];
    const bounds = [...(joinsLast ? [] : [from]), ...(joinsNext ? [] : [to])];
    runs.splice(at - Number(joinsLast), Number(joinsLast) + Number(joinsNext), ...bounds);
  }

  /** How many bounds of `runs` are at most `offset`. An odd count means that a run has the offset. */
  #boundsUpTo(offset: number): number {
    let low = 0;
    for (let high = this.runs.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.runs[middle] <= offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

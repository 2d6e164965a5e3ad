import { Bitmap, CHUNK_BITS, NONE, type PackedChunk } from './bitmap.js';

export { NONE, type PackedChunk };

export type ReadonlyOffsetSet = Readonly<
  Pick<OffsetSet, 'size' | 'has' | 'next' | 'last' | 'countRange' | 'values' | 'clone' | 'nextGap' | 'forEachRun'>
>;

/**
 * A set of offsets. Most sets are one run of consecutive offsets, which takes two numbers. A set with a gap is a bitmap
 * until it is next empty. Ranges are half-open.
 */
export class OffsetSet {
  #size: number;
  /** Where the run starts, while there is no bitmap. */
  #from: number;
  #bitmap: Bitmap | undefined = undefined;

  constructor() {
    // V8 would box a public or initialised field in every set, at 16 more bytes, once one set had a double in it.
    this.#size = this.#from = 0;
  }

  get size(): number {
    return this.#size;
  }

  has(offset: number): boolean {
    if (this.#bitmap !== undefined) return this.#bitmap.has(offset);
    return offset >= this.#from && offset < this.#from + this.#size;
  }

  add(offset: number): void {
    if (this.#bitmap === undefined) return this.addRange(offset, offset + 1);
    this.#bitmap.add(offset);
    this.#size = this.#bitmap.size;
  }

  addRange(from: number, to: number): void {
    if (from >= to) return;
    if (this.#size === 0) this.#from = from;
    const end = this.#from + this.#size;
    if (this.#bitmap === undefined && from <= end && to >= this.#from) {
      if (from < this.#from) this.#from = from;
      this.#size = (to > end ? to : end) - this.#from;
      return;
    }
    const bitmap = (this.#bitmap ??= bitmapOf(this.#from, end));
    bitmap.addRange(from, to);
    this.#size = bitmap.size;
  }

  /** Adds `base + i` for each bit `i` of `words`. Requires: `base` is a multiple of their number of bits, which divides 4,096. */
  addWords(base: number, words: Int32Array): void {
    for (let i = 0; i < words.length && this.#bitmap === undefined; i++) {
      for (let word = words[i], rest; word !== 0 && this.#bitmap === undefined; word = rest) {
        const lowest = word & -word;
        // The addition carries through the lowest run of bits, and so clears it.
        rest = word & (word + lowest);
        this.addRange(base + 32 * i + 31 - Math.clz32(lowest), base + 32 * i + 32 - Math.clz32(word ^ rest));
      }
    }
    this.#bitmap?.addWords(base, words);
    this.#size = this.#bitmap?.size ?? this.#size;
  }

  delete(offset: number): boolean {
    return this.deleteRange(offset, offset + 1) > 0;
  }

  /** Returns how many were there. */
  deleteRange(from: number, to: number): number {
    if (this.#size === 0) return 0;
    const end = this.#from + this.#size;
    let deleted: number;
    if (this.#bitmap === undefined && (from <= this.#from || to >= end || from >= to)) {
      deleted = this.countRange(from, to);
      if (from <= this.#from) this.#from += deleted;
    } else {
      deleted = (this.#bitmap ??= bitmapOf(this.#from, end)).deleteRange(from, to);
      if (deleted === this.#size) this.#bitmap = undefined;
    }
    this.#size -= deleted;
    return deleted;
  }

  countRange(from: number, to: number): number {
    if (this.#bitmap !== undefined) return this.#bitmap.countRange(from, to);
    const end = this.#from + this.#size;
    const count = (to < end ? to : end) - (from > this.#from ? from : this.#from);
    return count > 0 ? count : 0;
  }

  /** The least member that is at least `from`, or NONE. */
  next(from: number): number {
    if (this.#bitmap !== undefined) return this.#bitmap.next(from);
    const offset = from > this.#from ? from : this.#from;
    return offset < this.#from + this.#size ? offset : NONE;
  }

  /** The least offset from `from` on that is not a member, or `limit` if that is less. */
  nextGap(from: number, limit: number = NONE): number {
    if (this.#bitmap !== undefined) return this.#bitmap.nextGap(from, limit);
    return Math.min(this.has(from) ? this.#from + this.size : from, limit);
  }

  /** Visits each run of consecutive members. */
  forEachRun(visit: (from: number, to: number) => void): void {
    for (let from = this.next(0), to: number; from !== NONE; from = this.next(to)) {
      visit(from, (to = this.nextGap(from)));
    }
  }

  /** The greatest member, or 0 if there is none. */
  last(): number {
    return this.#bitmap?.last() ?? (this.#size === 0 ? 0 : this.#from + this.#size - 1);
  }

  /** The members in a range, in order. The set may change meanwhile. */
  *values(from: number = 0, to: number = NONE): Generator<number, void> {
    for (let offset = this.next(from); offset < to; offset = this.next(offset + 1)) yield offset;
  }

  /** Whether both sets are empty, or are the same single run. It takes constant time. */
  isSameRun(other: OffsetSet): boolean {
    if (this.#size !== other.#size || this.#bitmap !== undefined || other.#bitmap !== undefined) return false;
    return this.#size === 0 || this.#from === other.#from;
  }

  clone(): OffsetSet {
    const copy = new OffsetSet();
    copy.#size = this.#size;
    copy.#from = this.#from;
    copy.#bitmap = this.#bitmap?.clone();
    return copy;
  }

  /** The result shares no memory with the set. */
  pack(): PackedChunk[] {
    if (this.#bitmap !== undefined) return this.#bitmap.pack();
    const chunks: PackedChunk[] = [];
    for (let from = this.#from, left = this.#size; left > 0;) {
      const start = from % CHUNK_BITS;
      const length = Math.min(left, CHUNK_BITS - start);
      chunks.push([from - start, [start, length]]);
      from += length;
      left -= length;
    }
    return chunks;
  }

  /** Throws a RangeError if `packed` makes no sense. */
  static unpack(packed: readonly PackedChunk[]): OffsetSet {
    const set = new OffsetSet();
    for (const [base, content] of packed) {
      const isRun = Array.isArray(content) && content.length === 2 && base % CHUNK_BITS === 0;
      const [start, length] = isRun ? content : [0, 0];
      if (length > 0 && start + length <= CHUNK_BITS && (set.#size === 0 || (start === 0 && base === set.last() + 1))) {
        set.addRange(base + start, base + start + length);
        continue;
      }
      set.#bitmap = Bitmap.unpack(packed);
      set.#size = set.#bitmap.size;
      break;
    }
    return set;
  }
}

function bitmapOf(from: number, to: number): Bitmap {
  const bitmap = new Bitmap();
  bitmap.addRange(from, to);
  return bitmap;
}

export const CHUNK_BITS = 4096;
const CHUNK_WORDS = CHUNK_BITS / 32;
const BIT_MASK = CHUNK_BITS - 1;

/** Stands for every full chunk, and is never written to. */
const FULL = new Int32Array(CHUNK_WORDS).fill(-1);
/** Emptied chunks. A queue that is kept up with empties one for every message. */
const spares: Int32Array[] = [];
const MAX_SPARES = 64;

interface Chunk {
  readonly base: number;
  count: number;
  words: Int32Array;
}

/** No such offset. It compares above every offset. */
export const NONE = Infinity;

/** A stored chunk: its base, then its runs as pairs of start and length, or its bitmap when that is shorter. */
export type PackedChunk = [base: number, content: number[] | Uint8Array];
const MAX_PACKED_RUNS = 16;

/** A bitmap of offsets, in which empty stretches cost nothing and full ones almost nothing. Ranges are half-open. */
export class Bitmap {
  size: number = 0;
  /** In order, and never empty. */
  #chunks: Chunk[] = [];
  #hint: number = 0;

  has(offset: number): boolean {
    if (this.size === 0) return false;
    const bit = offset & BIT_MASK;
    const chunk = this.#find(offset - bit);
    return chunk !== undefined && (chunk.words[bit >>> 5] & (1 << bit)) !== 0;
  }

  add(offset: number): void {
    const bit = offset & BIT_MASK;
    const chunk = this.#find(offset - bit) ?? this.#insert(offset - bit);
    if ((chunk.words[bit >>> 5] & (1 << bit)) !== 0) return;
    chunk.words[bit >>> 5] |= 1 << bit;
    this.size++;
    if (++chunk.count === CHUNK_BITS) chunk.words = FULL;
  }

  addRange(from: number, to: number): void {
    while (from < to) {
      const start = from & BIT_MASK;
      const end = Math.min(start + to - from, CHUNK_BITS);
      const chunk = this.#find(from - start) ?? this.#insert(from - start);
      this.size += setBits(chunk, start, end);
      from += end - start;
    }
  }

  /** Adds `base + i` for each bit `i` of `words`. Requires: they lie in one chunk, and `base` is a multiple of 32. */
  addWords(base: number, words: Int32Array): void {
    const bit = base & BIT_MASK;
    let chunk = this.#find(base - bit);
    let added = 0;
    for (let i = 0, w = bit >>> 5; i < words.length; i++, w++) {
      if (words[i] === 0) continue;
      chunk ??= this.#insert(base - bit);
      added += bitCount(words[i] & ~chunk.words[w]);
      chunk.words[w] |= words[i];
    }
    this.size += added;
    if (chunk !== undefined && (chunk.count += added) === CHUNK_BITS) chunk.words = FULL;
  }

  /** Returns how many were there. */
  deleteRange(from: number, to: number): number {
    if (this.size === 0) return 0;
    const before = this.size;
    const chunks = this.#chunks;
    const first = this.#seek(from - (from & BIT_MASK));
    let kept = first;
    let i = first;
    for (; i < chunks.length && chunks[i].base < to; i++) {
      const chunk = chunks[i];
      this.size -= clearBits(chunk, Math.max(from - chunk.base, 0), Math.min(to - chunk.base, CHUNK_BITS));
      if (chunk.count > 0) chunks[kept++] = chunk;
      else if (chunk.words !== FULL && spares.length < MAX_SPARES) spares.push(chunk.words);
    }
    if (kept === i - 1 && i === chunks.length) chunks.pop();
    else if (kept < i) chunks.splice(kept, i - kept);
    return before - this.size;
  }

  countRange(from: number, to: number): number {
    const chunks = this.#chunks;
    let count = 0;
    for (let i = this.#seek(from - (from & BIT_MASK)); i < chunks.length && chunks[i].base < to; i++) {
      const { base, words } = chunks[i];
      const [start, end] = [Math.max(from - base, 0), Math.min(to - base, CHUNK_BITS)];
      if (words === FULL) count += end - start;
      else if (end - start === CHUNK_BITS) count += chunks[i].count;
      else for (let w = start >>> 5; w << 5 < end; w++) count += bitCount(words[w] & wordMask(w, start, end));
    }
    return count;
  }

  /** The least member that is at least `from`, or NONE. */
  next(from: number): number {
    const chunks = this.#chunks;
    for (let i = this.#seek(from - (from & BIT_MASK)); i < chunks.length; i++) {
      const { base, words } = chunks[i];
      const bit = nextBit(words, Math.max(from - base, 0), 0);
      if (bit < CHUNK_BITS) return base + bit;
    }
    return NONE;
  }

  /** The least offset from `from` on that is not a member, or `limit` if that is less. */
  nextGap(from: number, limit: number): number {
    while (from < limit) {
      const start = from & BIT_MASK;
      const chunk = this.#find(from - start);
      if (chunk === undefined) return from;
      const bit = chunk.words === FULL ? CHUNK_BITS : nextBit(chunk.words, start, -1);
      from += bit - start;
      if (bit < CHUNK_BITS) break;
    }
    return Math.min(from, limit);
  }

  /** The greatest member, or 0 if there is none. */
  last(): number {
    const chunk = this.#chunks.at(-1);
    if (chunk === undefined) return 0;
    const w = chunk.words.findLastIndex((word) => word !== 0);
    return chunk.base + (w << 5) + 31 - Math.clz32(chunk.words[w]);
  }

  clone(): Bitmap {
    const copy = new Bitmap();
    copy.size = this.size;
    copy.#chunks = this.#chunks.map(({ base, count, words }) => ({
      base,
      count,
      words: words === FULL ? FULL : words.slice(),
    }));
    return copy;
  }

  pack(): PackedChunk[] {
    return this.#chunks.map(({ base, words }) => {
      const runs: number[] = [];
      for (let start = nextBit(words, 0, 0), end; start < CHUNK_BITS; start = nextBit(words, end, 0)) {
        if (runs.length === 2 * MAX_PACKED_RUNS) return [base, new Uint8Array(words.slice().buffer)];
        end = nextBit(words, start, -1);
        runs.push(start, end - start);
      }
      return [base, runs];
    });
  }

  static unpack(packed: readonly PackedChunk[]): Bitmap {
    const set = new Bitmap();
    for (const [base, content] of packed) {
      if (!Number.isSafeInteger(base) || (base & BIT_MASK) !== 0 || base <= (set.#chunks.at(-1)?.base ?? -1)) {
        throw new RangeError('the chunks of a bitmap are out of order');
      }
      const words = unpackWords(content);
      let count = 0;
      if (words === FULL) count = CHUNK_BITS;
      else for (let w = 0; w < CHUNK_WORDS; w++) count += bitCount(words[w]);
      if (count === 0) throw new RangeError('a chunk of a bitmap is empty');
      set.#chunks.push({ base, count, words });
      set.size += count;
    }
    return set;
  }

  #find(base: number): Chunk | undefined {
    const i = this.#seek(base);
    return i < this.#chunks.length && this.#chunks[i].base === base ? this.#chunks[i] : undefined;
  }

  /** The index of the first chunk at or after `base`. */
  #seek(base: number): number {
    const chunks = this.#chunks;
    if (this.#hint < chunks.length && chunks[this.#hint].base === base) return this.#hint;
    let low = 0;
    for (let high = chunks.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (chunks[middle].base < base) low = middle + 1;
      else high = middle;
    }
    return (this.#hint = low);
  }

  #insert(base: number): Chunk {
    const chunk = { base, count: 0, words: spares.pop() ?? new Int32Array(CHUNK_WORDS) };
    const i = this.#seek(base);
    if (i === this.#chunks.length) this.#chunks.push(chunk);
    else this.#chunks.splice(i, 0, chunk);
    return chunk;
  }
}

function unpackWords(content: number[] | Uint8Array): Int32Array {
  if (content[0] === 0 && content[1] === CHUNK_BITS) return FULL;
  const words = new Int32Array(CHUNK_WORDS);
  if (content instanceof Uint8Array) {
    new Uint8Array(words.buffer).set(content);
    return words;
  }
  for (let i = 0; i < content.length; i += 2) {
    const [start, end] = [content[i], Math.min(content[i] + content[i + 1], CHUNK_BITS)];
    for (let w = start >>> 5; w < CHUNK_WORDS && w << 5 < end; w++) words[w] |= wordMask(w, start, end);
  }
  return words;
}

/** Returns how many were clear. */
function setBits(chunk: Chunk, start: number, end: number): number {
  const { words } = chunk;
  if (words === FULL) return 0;
  let added = 0;
  for (let w = start >>> 5; w << 5 < end; w++) {
    const bits = ~words[w] & wordMask(w, start, end);
    words[w] |= bits;
    added += bitCount(bits);
  }
  if ((chunk.count += added) === CHUNK_BITS) chunk.words = FULL;
  return added;
}

/** Returns how many were set. */
function clearBits(chunk: Chunk, start: number, end: number): number {
  if (chunk.words === FULL) {
    if (end - start === CHUNK_BITS) {
      chunk.count = 0;
      return CHUNK_BITS;
    }
    chunk.words = FULL.slice();
  }
  const { words } = chunk;
  let cleared = 0;
  for (let w = start >>> 5; w << 5 < end; w++) {
    const bits = words[w] & wordMask(w, start, end);
    words[w] ^= bits;
    cleared += bitCount(bits);
  }
  chunk.count -= cleared;
  return cleared;
}

/** The bits of word `w` that lie from `start` to `end`. */
function wordMask(w: number, start: number, end: number): number {
  const low = start > w << 5 ? -1 << start : -1;
  return end < (w + 1) << 5 ? low & ~(-1 << end) : low;
}

/** The first set bit from `start` on, or with `invert` -1 the first clear one. CHUNK_BITS if there is none. */
function nextBit(words: Int32Array, start: number, invert: number): number {
  for (let w = start >>> 5, mask = -1 << start; w < CHUNK_WORDS; w++, mask = -1) {
    const bits = (words[w] ^ invert) & mask;
    if (bits !== 0) return (w << 5) + 31 - Math.clz32(bits & -bits);
  }
  return CHUNK_BITS;
}

function bitCount(word: number): number {
  word -= (word >>> 1) & 0x55555555;
  word = (word & 0x33333333) + ((word >>> 2) & 0x33333333);
  return Math.imul((word + (word >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

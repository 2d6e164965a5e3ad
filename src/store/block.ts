import type { Frame } from '../journal/frame.js';
import type { IndexedSegment } from './indexed-segment.js';

export const MAX_BLOCK_ENTRIES = 4096;
export const ROW_WORDS = 4;

/** The optional columns. The first three are times; `sent` is kept only for topics, where retention needs it. */
export const Column = { due: 0, expiration: 1, sent: 2, group: 3 } as const;
export type Column = (typeof Column)[keyof typeof Column];
export type TimeColumn = Exclude<Column, typeof Column.group>;
export const COLUMNS = 4;
export const TIME_COLUMNS: readonly TimeColumn[] = [Column.due, Column.expiration, Column.sent];

/** Shared by all that have no times, and never written to. */
const NEVER: readonly number[] = [Infinity, Infinity, Infinity];

/** The index entries of a block. A row holds: offset from the block's first, frame position, size, and place. */
export class Entries {
  rows: Uint32Array;
  readonly columns: (Float64Array | undefined)[];

  constructor(rows: Uint32Array, columns: (Float64Array | undefined)[] = [undefined, undefined, undefined, undefined]) {
    this.rows = rows;
    this.columns = columns;
  }

  framePosition(index: number): number {
    return this.rows[index * ROW_WORDS + 1];
  }

  /** What it takes when it stands alone, with the record's header. */
  size(index: number): number {
    return this.rows[index * ROW_WORDS + 2];
  }

  /** How far the record's header lies from its frame's. */
  placeInFrame(index: number): number {
    return this.rows[index * ROW_WORDS + 3] & 0xffff;
  }

  priority(index: number): number {
    return this.rows[index * ROW_WORDS + 3] >>> 16;
  }

  /** 0 if the message lacks it. */
  value(column: Column, index: number): number {
    const values = this.columns[column];
    return values === undefined ? 0 : values[index];
  }

  /** Whether no message has a due time, an expiration or a group. */
  get isPlain(): boolean {
    const { columns } = this;
    return (columns[Column.due] ?? columns[Column.expiration] ?? columns[Column.group]) === undefined;
  }

  get capacity(): number {
    return this.rows.length / ROW_WORDS;
  }

  grow(): void {
    const capacity = Math.min(this.capacity * 4, MAX_BLOCK_ENTRIES);
    const rows = new Uint32Array(capacity * ROW_WORDS);
    rows.set(this.rows);
    this.rows = rows;
    this.columns.forEach((values, column) => {
      if (values !== undefined) (this.columns[column] = new Float64Array(capacity)).set(values);
    });
  }
}

/** Consecutive messages of one log within one segment. The summary stays in memory; the entries need not. */
export class Block {
  readonly segment: IndexedSegment;
  readonly log: number;
  readonly first: number;
  last: number;
  count: number = 0;
  bytes: number = 0;
  largest: number = 0;
  /** A bit for each priority that occurs. */
  priorities: number = 0;
  /** The least value in each time column. */
  earliest: readonly number[] = NEVER;
  /** The least value in each time column that has yet to be acted on. It may err on the early side. */
  upcoming: readonly number[] = NEVER;
  entries: Entries | undefined = undefined;

  /** Where the index file has the entries, which columns they have, and their checksum. */
  storedAt: number = 0;
  storedColumns: number = 0;
  storedChecksum: number = 0;

  /** The last estimate of what is still needed, and the log's version and count of claims at that time. */
  liveBytes: number = 0;
  surveyedVersion: number = -1;
  surveyedClaims: number = -1;

  constructor(segment: IndexedSegment, log: number, first: number) {
    this.segment = segment;
    this.log = log;
    this.first = this.last = first;
  }

  takes(offset: number): boolean {
    return this.count < MAX_BLOCK_ENTRIES && offset - this.first < 2 ** 32;
  }

  /** How many of the offsets after its last it takes. */
  get room(): number {
    return Math.min(MAX_BLOCK_ENTRIES - this.count, 2 ** 32 - 1 - (this.last - this.first));
  }

  /** Requires: `takes(offset)`, and the block's entries are in memory. */
  add(offset: number, framePosition: number, placeInFrame: number, size: number, priority: number): void {
    const entries = (this.entries ??= new Entries(new Uint32Array(4 * ROW_WORDS)));
    if (this.count === entries.capacity) entries.grow();
    const { rows } = entries;
    const row = this.count++ * ROW_WORDS;
    rows[row] = offset - this.first;
    rows[row + 1] = framePosition;
    rows[row + 2] = size;
    rows[row + 3] = placeInFrame | (priority << 16);
    this.last = offset;
    this.bytes += size;
    this.priorities |= 1 << priority;
    if (size > this.largest) this.largest = size;
  }

  /**
   * Adds the `count` messages that come next after its last, with the same priority. Each lies in `frame` between two
   * of `ends`, and would be `saved` bytes longer alone. Requires: it has room.
   */
  addRun({ at, position }: Frame, ends: Int32Array, count: number, saved: number): void {
    const entries = this.entries as Entries;
    while (this.count + count > entries.capacity) entries.grow();
    const { rows } = entries;
    const words = ROW_WORDS;
    const priorityBits = entries.priority(this.count - 1) << 16;
    const next = this.last + 1 - this.first;
    let { largest } = this;
    for (let i = 0, row = this.count * words; i < count; i++, row += words) {
      const size = ends[i + 1] - ends[i] + saved;
      rows[row] = next + i;
      rows[row + 1] = position;
      rows[row + 2] = size;
      rows[row + 3] = (ends[i] - at) | priorityBits;
      if (size > largest) largest = size;
    }
    this.count += count;
    this.last += count;
    this.bytes += ends[count] - ends[0] + count * saved;
    this.largest = largest;
  }

  /** Sets a column of the entry that was added last. */
  set(column: Column, value: number): void {
    if (value === 0) return;
    const entries = this.entries as Entries;
    (entries.columns[column] ??= new Float64Array(entries.capacity))[this.count - 1] = value;
    if (column === Column.group) return;
    if (value < this.earliest[column]) this.earliest = this.earliest.with(column, value);
    if (value < this.upcoming[column]) this.upcoming = this.upcoming.with(column, value);
  }

  offsetAt(entries: Entries, index: number): number {
    return this.first + entries.rows[index * ROW_WORDS];
  }

  /** The index of the first entry at or after `offset`. */
  indexOf(entries: Entries, offset: number): number {
    const distance = Math.max(offset - this.first, 0);
    if (this.last - this.first + 1 === this.count) return Math.min(distance, this.count);
    let low = 0;
    for (let high = this.count; low < high;) {
      const middle = (low + high) >>> 1;
      if (entries.rows[middle * ROW_WORDS] < distance) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

import {
  BEGINS_INSIDE,
  type Frame,
  RECORD_HEADER_BYTES,
  endsTransaction,
  frameFlags,
  frameSyncedThrough,
  positionAfter,
  recordEnd,
} from '../../journal/format/frame.js';
import { FrameReader } from '../../journal/read/frame-reader.js';
import { SEGMENT_HEADER_BYTES } from '../../journal/format/segment.js';
import { findLogEnd } from '../../journal/read/tail-scan.js';
import type { DiskFile } from '../../platform/disk.js';
import { runNow } from '../../platform/time-slice.js';
import type { Source } from './inventory.js';

/** Whether the rest of a record's transaction is intact, damaged, or was never finished. */
export type Standing = 'whole' | 'damaged' | 'torn';

/** An intact frame. It is valid until the next step. */
export interface FrameStep {
  readonly kind: 'frame';
  readonly source: Source;
  readonly frame: Frame;
  /** Records between these buffer positions are 'whole'. `before` and `after` give the standing of the others. */
  readonly from: number;
  readonly to: number;
  readonly before: Standing;
  readonly after: Standing;
}

/** A stretch without an intact frame. */
export interface HoleStep {
  readonly kind: 'hole';
  readonly source: Source;
  readonly start: number;
  /** Infinity if more may have followed than the file now holds. */
  readonly end: number;
  /** Whether a crash explains it. If not, it is damage. */
  readonly isTorn: boolean;
  readonly problem: string;
}

/** Calls `visit` with the header and end of each record of the frame. */
export function forEachRecord(step: FrameStep, visit: (at: number, end: number, standing: Standing) => void): void {
  const { frame, from, to, before, after } = step;
  for (let at = frame.start, end; at < frame.end; at = end) {
    end = recordEnd(frame.buffer, at);
    visit(at, end, at < from ? before : at < to ? 'whole' : after);
  }
}

/** Goes through one segment, past any damage, holding no more than two frames however long a transaction is. */
export class SegmentWalk {
  /** Whether the end frame was there. */
  ended: boolean = false;
  readonly #file: DiskFile;
  readonly #source: Source;
  readonly #isLast: boolean;
  readonly #limit: number;
  readonly #reader: FrameReader;
  readonly #lookahead: FrameReader;
  /** Where the last transaction that was followed ahead ends, or breaks off. */
  #lookedAhead: { position: number; isWhole: boolean } = { position: 0, isWhole: true };
  #syncedThrough: number | undefined = undefined;

  /** Only the last segment that was written to can have a torn tail. */
  constructor(file: DiskFile, source: Source, isLast: boolean) {
    this.#file = file;
    this.#source = source;
    this.#isLast = isLast;
    this.#limit = Math.min(file.size(), source.role === 'sealed' ? source.segment.size : Infinity);
    this.#reader = new FrameReader(source.segment);
    this.#lookahead = new FrameReader(source.segment);
  }

  *steps(): Generator<FrameStep | HoleStep, void> {
    const source = this.#source;
    let position = SEGMENT_HEADER_BYTES;
    /** The standing of the transaction that the next frame may continue. */
    let standing: Standing = 'whole';
    for (let frame; (frame = this.#next(this.#reader, position)) !== undefined;) {
      if (frame.position > position) {
        const hole = this.#hole(position, frame.position, 'no intact frame is there');
        standing = hole.isTorn ? 'torn' : 'damaged';
        yield hole;
      }
      position = positionAfter(frame);
      const before: Standing = (frameFlags(frame.buffer, frame.at) & BEGINS_INSIDE) === 0 ? 'whole' : standing;
      const { first, last } = transactionEnds(frame) as TransactionEnds;
      if (last === frame.end) standing = 'whole';
      else standing = last === frame.start && before !== 'whole' ? before : this.#standingAhead(position);
      yield { kind: 'frame', source, frame, from: first, to: last, before, after: standing };
      this.ended = frame.start === frame.end;
      if (this.ended && position >= source.segment.size) return;
    }
    const hole = this.#lastHole(position, standing);
    if (hole !== undefined) yield hole;
  }

  /** The first frame from `position` on that is intact and made of records. */
  #next(reader: FrameReader, position: number): Frame | undefined {
    let frame = reader.read(this.#file, position, this.#limit) ?? reader.find(this.#file, position, this.#limit);
    while (frame !== undefined && transactionEnds(frame) === undefined) {
      frame = reader.find(this.#file, positionAfter(frame), this.#limit);
    }
    return frame;
  }

  /** Reads ahead to find the standing of the transaction that continues at `position`. */
  #standingAhead(position: number): Standing {
    if (position > this.#lookedAhead.position) {
      for (;;) {
        const frame = this.#lookahead.read(this.#file, position, this.#limit);
        const ends = frame && frame.start < frame.end ? transactionEnds(frame) : undefined;
        this.#lookedAhead = { position, isWhole: ends !== undefined };
        if (frame === undefined || ends?.first !== frame.start) break;
        position = positionAfter(frame);
      }
    }
    if (this.#lookedAhead.isWhole) return 'whole';
    return this.#isTorn(this.#lookedAhead.position) ? 'torn' : 'damaged';
  }

  #lastHole(position: number, standing: Standing): HoleStep | undefined {
    const { segment, role } = this.#source;
    const size = this.#file.size();
    if (size < segment.size) {
      const problem = `the file ends at byte ${size}, but should hold ${segment.size}`;
      return this.#hole(Math.min(position, size), role === 'sealed' ? segment.size : Infinity, problem);
    }
    if (role === 'sealed' || segment.generation > 0) {
      return position < this.#limit ? this.#hole(position, this.#limit, 'no intact frame is there') : undefined;
    }
    if (!this.#isLast) return this.#hole(position, Infinity, 'it breaks off there, though another segment follows it');
    const end = Math.max(segment.size, this.#endOfData(position));
    return end > position || standing !== 'whole' ? this.#hole(position, end, 'no intact frame is there') : undefined;
  }

  /** Where the file's data ends, not counting preallocated zeros. */
  #endOfData(position: number): number {
    const { segment } = this.#source;
    // `#next` skips frames that have valid checksums but malformed records. They still count as data.
    if (this.#lookahead.find(this.#file, position, this.#limit) !== undefined) return this.#limit;
    return position + runNow(findLogEnd(this.#file, segment.name, segment, position)).tornBytes;
  }

  #hole(start: number, end: number, problem: string): HoleStep {
    return { kind: 'hole', source: this.#source, start, end, isTorn: this.#isTorn(start), problem };
  }

  /** The rule of recovery: neither the checkpoint nor a later frame says that `position` was synced. */
  #isTorn(position: number): boolean {
    if (!this.#isLast || position < this.#source.segment.size) return false;
    // A crash cannot leave a frame with valid checksums and malformed records.
    if (this.#lookahead.read(this.#file, position, this.#limit) !== undefined) return false;
    return position >= (this.#syncedThrough ??= this.#syncedByFramesFrom(position));
  }

  #syncedByFramesFrom(position: number): number {
    let synced = 0;
    for (
      let frame;
      (frame = this.#lookahead.find(this.#file, position, this.#limit));
      position = positionAfter(frame)
    ) {
      synced = Math.max(synced, frameSyncedThrough(frame.buffer, frame.at));
    }
    return synced;
  }
}

/** The buffer positions of the first and last transaction end in a frame. Both are the frame's start if it has none. */
interface TransactionEnds {
  first: number;
  last: number;
}

/** Undefined unless records fill the frame exactly. */
function transactionEnds({ buffer, start, end }: Frame): TransactionEnds | undefined {
  const ends = { first: start, last: start };
  for (let at = start, next; at < end; at = next) {
    if (at + RECORD_HEADER_BYTES >= end) return undefined;
    next = recordEnd(buffer, at);
    if (next > end || next === at + RECORD_HEADER_BYTES) return undefined;
    if (!endsTransaction(buffer, at)) continue;
    if (ends.first === start) ends.first = next;
    ends.last = next;
  }
  return ends;
}

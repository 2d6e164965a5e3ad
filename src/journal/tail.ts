import type { DiskFile } from '../platform/disk.js';
import { readBytes } from '../platform/files.js';
import { ENDS_INSIDE, frameFlags, frameSyncedThrough, positionAfter } from './frame.js';
import { FrameReader, WINDOW_BYTES } from './frame-reader.js';
import { type Segment, corrupt } from './segment.js';

/** What follows a known position in a segment. */
export interface Tail {
  /** The end of the last complete transaction, or of the end frame. */
  readonly end: number;
  /** Whether the end frame is there, which says that the next segment exists. */
  readonly ended: boolean;
  /** Up to here, some frame says that the segment reached stable storage. */
  readonly vouched: number;
  /** The bytes between `end` and the zeros that run to the end of the file. */
  readonly tornBytes: number;
}

/**
 * Finds where the intact frames from `start` on stop, and whether that is a torn tail. The pages of an unsynced
 * batch reach the disk in any order, so intact frames after a bad one prove nothing unless they vouch for it.
 * Requires: `start` is the end of a transaction, and was synced. Yields its position now and then.
 */
export function* findTail(file: DiskFile, path: string, segment: Segment, start: number): Generator<number, Tail> {
  const size = file.size();
  const reader = new FrameReader(segment);
  let [position, end, vouched] = [start, start, start];
  for (let frame; (frame = reader.read(file, position, size)) !== undefined;) {
    position = positionAfter(frame);
    vouched = Math.max(vouched, Math.min(frameSyncedThrough(frame.buffer, frame.at), end));
    if ((frameFlags(frame.buffer, frame.at) & ENDS_INSIDE) === 0) end = position;
    if (frame.start === frame.end) return { end, ended: true, vouched, tornBytes: 0 };
    yield position;
  }
  for (let next = position, witness; (witness = reader.find(file, next, size)) !== undefined;) {
    if (frameSyncedThrough(witness.buffer, witness.at) > position) {
      throw corrupt(path, position, 'a frame fails its checksum, though a later one says that it was synced');
    }
    next = positionAfter(witness);
    yield position;
  }
  return { end, ended: false, vouched, tornBytes: lastNonZero(file, end, size) - end };
}

/** The position after the last byte from `start` on that is not zero. */
function lastNonZero(file: DiskFile, start: number, size: number): number {
  const zeros = Buffer.alloc(Math.min(WINDOW_BYTES, size - start));
  for (let end = size; end > start; end -= WINDOW_BYTES) {
    const from = Math.max(start, end - WINDOW_BYTES);
    const bytes = readBytes(file, from, end - from);
    if (!bytes.equals(zeros.subarray(0, bytes.length))) return from + bytes.findLastIndex((byte) => byte !== 0) + 1;
  }
  return start;
}

import {
  FRAME_HEADER_BYTES,
  MAX_FRAME_BYTES,
  RECORD_HEADER_BYTES,
  frameSyncedThrough,
  isPayloadIntact,
  payloadLength,
  recordEnd,
} from '../../journal/frame.js';
import { SALT_BYTES, SEGMENT_HEADER_BYTES, isRecycledMarker } from '../../journal/segment.js';
import type { DiskFile } from '../../platform/disk.js';
import { readBytes } from '../../platform/files.js';
import { RecordType } from '../records.js';

const STEP_BYTES = 2 ** 20;
/** A frame's header, and its first record's header and type. */
const PROBE_BYTES = FRAME_HEADER_BYTES + RECORD_HEADER_BYTES + 1;
const RECORD_TYPES: readonly number[] = Object.values(RecordType);
const CRC_POLYNOMIAL = 0xedb88320;

/**
 * Works out the salt of a segment whose header is gone. A payload's checksum needs no salt, so frames can be
 * recognised without it, and each frame's header then gives it away. A body may hold frames of another journal. Those
 * show only where the frame around them is damaged and, being out of place, disagree with each other: the majority wins.
 */
export function recoverSalt(file: DiskFile): Buffer | undefined {
  const size = file.size();
  const votes = new Map<string, number>();
  let [winner, most]: [Buffer | undefined, number] = [undefined, 0];
  let recycled: number | undefined;
  let [window, start]: [Buffer, number] = [Buffer.alloc(0), 0];
  for (let position = SEGMENT_HEADER_BYTES; position + PROBE_BYTES <= size; position++) {
    if (position + PROBE_BYTES > start + window.length)
      [window, start] = [readBytes(file, position, STEP_BYTES), position];
    const at = position - start;
    if (at + PROBE_BYTES > window.length) break;
    if (!looksLikeFrame(window, at, position, size)) continue;
    const length = FRAME_HEADER_BYTES + payloadLength(window, at);
    const frame = at + length <= window.length ? window.subarray(at, at + length) : readBytes(file, position, length);
    if (!recordsFill(frame) || !isPayloadIntact(frame, 0)) continue;
    const salt = saltOf(frame, position);
    const marker = frame.readInt32LE(0);
    // Past the frames of a recycled segment lie those of an earlier one, which may be more. Its marker is the first
    // that comes again straight after a frame, in the next one or in a stop mark.
    if (recycled !== undefined && marker !== recycled) continue;
    if (isRecycledMarker(marker) && readBytes(file, position + length, 4).equals(salt.subarray(0, 4)))
      recycled = marker;
    const count = (votes.get(salt.toString('hex')) ?? 0) + 1;
    // Each frame that has a damaged header votes for a salt of its own, and a tie goes to the later one.
    votes.set(salt.toString('hex'), count);
    if (count >= most) [winner, most] = [salt, count];
    position += length - 1;
  }
  return winner;
}

function looksLikeFrame(window: Buffer, at: number, position: number, size: number): boolean {
  if ((window[at] & 1) === 0 || !RECORD_TYPES.includes(window[at + PROBE_BYTES - 1])) return false;
  const synced = frameSyncedThrough(window, at);
  const length = FRAME_HEADER_BYTES + payloadLength(window, at);
  const firstEnd = recordEnd(window, at + FRAME_HEADER_BYTES) - at;
  if (synced < SEGMENT_HEADER_BYTES || synced > position || position + length > size) return false;
  return firstEnd === length || (firstEnd < length && length <= MAX_FRAME_BYTES);
}

function recordsFill(frame: Buffer): boolean {
  let at = FRAME_HEADER_BYTES;
  while (at + RECORD_HEADER_BYTES < frame.length && RECORD_TYPES.includes(frame[at + RECORD_HEADER_BYTES])) {
    at = recordEnd(frame, at);
  }
  return at === frame.length;
}

/** Runs the header's CRC backwards, from its result to its seed. */
function saltOf(frame: Buffer, position: number): Buffer {
  let crc = ~frame.readInt32LE(16);
  for (let i = 15; i >= 0; i--) {
    for (let bit = 0; bit < 8; bit++) crc = crc < 0 ? ((crc ^ CRC_POLYNOMIAL) << 1) | 1 : crc << 1;
    crc ^= frame[i];
  }
  const salt = Buffer.from(frame.subarray(0, SALT_BYTES));
  salt.writeInt32LE(~crc ^ position, 4);
  return salt;
}

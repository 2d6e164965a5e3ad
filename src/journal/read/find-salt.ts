import type { DiskFile } from '../../platform/disk.js';
import { readBytes } from '../../platform/files.js';
import { MAX_FRAME_BYTES } from '../format/frame.js';
import { SALT_PREFIX_BYTES, saltPrefix } from '../format/salt-copy.js';
import { SALT_BYTES, Segment } from '../format/segment.js';
import { FrameReader } from './frame-reader.js';

const SEARCH_BYTES = 2 ** 20;

/**
 * Finds the salt of a segment whose header is lost. Copies among the old bytes of a recycled file do not match, as they
 * name another segment. A lookalike in a message body is rejected, as no frame near it is valid under its salt.
 */
export function findSaltCopy(file: DiskFile, number: number, generation: number): Buffer | undefined {
  const prefix = saltPrefix(number, generation);
  const size = file.size();
  for (let from = 0; from < size; from += SEARCH_BYTES) {
    const bytes = readBytes(file, from, SEARCH_BYTES + SALT_PREFIX_BYTES + SALT_BYTES);
    for (let at = bytes.indexOf(prefix); at >= 0 && at < SEARCH_BYTES; at = bytes.indexOf(prefix, at + 1)) {
      const salt = Buffer.from(bytes.subarray(at + SALT_PREFIX_BYTES, at + SALT_PREFIX_BYTES + SALT_BYTES));
      if (salt.length < SALT_BYTES) break;
      const reader = new FrameReader(new Segment(number, generation, salt));
      const start = Math.max(from + at - MAX_FRAME_BYTES, 0);
      const limit = Math.min(from + at + 3 * MAX_FRAME_BYTES, size);
      if (reader.find(file, start, limit) !== undefined) return salt;
    }
  }
  return undefined;
}

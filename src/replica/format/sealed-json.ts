import { crc32 } from 'node:zlib';
import { checkVersion, FORMAT_VERSION } from '../../journal/format/segment.js';
import type { Shape } from '../../store/format/schema.js';

// A checksum of all that follows it, the format version, and JSON that is padded with spaces.

const PREFIX_BYTES = 8;

/** Fills `target`, or else a new buffer of the least size. Requires: the value fits. */
export function seal(value: unknown, target?: Buffer): Buffer {
  const json = Buffer.from(JSON.stringify(value));
  target ??= Buffer.allocUnsafe(PREFIX_BYTES + json.length);
  if (PREFIX_BYTES + json.length > target.length) throw new RangeError('a header does not fit its place');
  target.fill(' ').set(json, PREFIX_BYTES);
  target.writeUInt32LE(FORMAT_VERSION, 4);
  target.writeUInt32LE(crc32(target.subarray(4)), 0);
  return target;
}

/** Undefined if the bytes are damaged. Throws UNKNOWN_FORMAT, naming `path`, if a later release wrote them. */
export function unseal<T>(bytes: Buffer, shape: Shape, path: string): T | undefined {
  if (bytes.length <= PREFIX_BYTES || bytes.readUInt32LE(0) !== crc32(bytes.subarray(4))) return undefined;
  checkVersion(bytes.readUInt32LE(4), path);
  try {
    const value: unknown = JSON.parse(bytes.toString('utf8', PREFIX_BYTES));
    return shape(value) ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

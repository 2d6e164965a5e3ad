import { crc32 } from 'node:zlib';
import { get16, get32 } from '../../journal/format/coding.js';
import type { Segment } from '../../journal/format/segment.js';
import type { DiskFile } from '../../platform/disk.js';
import { readBytes } from '../../platform/files.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import { IndexBlock, COLUMNS, IndexRows, MAX_BLOCK_ROWS, ROW_WORDS, TIMES } from './index-block.js';
import type { IndexedSegment } from './indexed-segment.js';

// A header, a summary of each block, then each block's entries. docs/format.md has the layout.

const MAGIC = Buffer.from('SPOOLIDX');
/** Version 1 knows neither ids nor the range of timestamps, and is still read. */
const INDEX_VERSION = 2;
const HEADER_BYTES = 32;
const SUMMARY_BYTES: Readonly<Record<number, number>> = { 1: 64, 2: 104 };
/** Among a block's stored columns. The tags follow the others, and only a search for an id reads them. */
const ID_TAGS = 1 << COLUMNS;

export function indexName(segment: Segment): string {
  return segment.name.replace(/seg$/, 'idx');
}

function rowsBytes(count: number, columns: number): number {
  let bytes = count * ROW_WORDS * 4;
  for (columns &= ~ID_TAGS; columns !== 0; columns &= columns - 1) bytes += count * 8;
  return bytes;
}

export function hasStoredIdTags({ storedColumns }: IndexBlock): boolean {
  return (storedColumns & ID_TAGS) !== 0;
}

/** The tags are padded, so that the next block's doubles are aligned. */
function entriesBytes(count: number, columns: number): number {
  return rowsBytes(count, columns) + ((columns & ID_TAGS) === 0 ? 0 : 8 * Math.ceil(count / 2));
}

/** The version of the index that `bytes` holds, or the current one if they do not tell. */
export function indexVersionOf(bytes: Buffer): number {
  return bytes.length >= HEADER_BYTES && bytes.readUInt32LE(8) === 1 ? 1 : INDEX_VERSION;
}

function headerChecksum(header: Buffer, summaries: Buffer): number {
  const checksum = crc32(header.subarray(0, 28));
  // Given an empty buffer, zlib may return 0 instead of the running checksum.
  return summaries.length === 0 ? checksum : crc32(summaries, checksum);
}

/** Also notes in each block where the file has it. Requires: all entries are in memory. */
export async function encodeIndex(
  { segment, blocks }: IndexedSegment,
  slice: TimeSlice,
  version: number = INDEX_VERSION,
): Promise<Buffer> {
  let size = HEADER_BYTES + blocks.length * SUMMARY_BYTES[version];
  const summariesEnd = size;
  for (const block of blocks) {
    const { columns } = block.rows as IndexRows;
    block.storedAt = size;
    block.storedColumns = columns.reduce((mask, values, column) => (values ? mask | (1 << column) : mask), 0);
    if (block.idTags !== undefined && version > 1) block.storedColumns |= ID_TAGS;
    size += entriesBytes(block.count, block.storedColumns);
    if (slice.isOver()) await slice.next();
  }
  const bytes = Buffer.allocUnsafeSlow(size);
  for (const [i, block] of blocks.entries()) {
    const { words, columns } = block.rows as IndexRows;
    let at = block.storedAt;
    new Uint32Array(bytes.buffer, at).set(words.subarray(0, block.count * ROW_WORDS));
    at += block.count * ROW_WORDS * 4;
    for (const values of columns) {
      if (values === undefined) continue;
      new Float64Array(bytes.buffer, at).set(values.subarray(0, block.count));
      at += block.count * 8;
    }
    block.storedChecksum = crc32(bytes.subarray(block.storedAt, at));
    if (hasStoredIdTags(block)) {
      bytes.fill(0, at, block.storedAt + entriesBytes(block.count, block.storedColumns));
      new Int32Array(bytes.buffer, at).set((block.idTags as Int32Array).subarray(0, block.count));
      block.storedIdChecksum = crc32(bytes.subarray(at, at + 4 * block.count)) | 0;
    }
    writeSummary(bytes, HEADER_BYTES + i * SUMMARY_BYTES[version], block, version);
    if (slice.isOver()) await slice.next();
  }
  MAGIC.copy(bytes);
  bytes.writeUInt32LE(version, 8);
  segment.salt.copy(bytes, 12);
  bytes.writeUInt32LE(segment.size, 20);
  bytes.writeUInt32LE(blocks.length, 24);
  bytes.writeUInt32LE(headerChecksum(bytes, bytes.subarray(HEADER_BYTES, summariesEnd)), 28);
  return bytes;
}

function writeSummary(bytes: Buffer, at: number, block: IndexBlock, version: number): void {
  bytes.writeUInt32LE(block.log, at);
  bytes.writeUIntLE(block.first, at + 4, 6);
  bytes.writeUIntLE(block.last, at + 10, 6);
  bytes.writeUInt32LE(block.count, at + 16);
  bytes.writeUInt32LE(block.bytes, at + 20);
  bytes.writeUInt32LE(block.largest, at + 24);
  bytes.writeUInt16LE(block.priorities, at + 28);
  bytes.writeUInt16LE(block.storedColumns, at + 30);
  bytes.writeUInt32LE(block.storedAt, at + 32);
  bytes.writeUInt32LE(block.storedChecksum, at + 36);
  TIMES.forEach((time, i) => bytes.writeDoubleLE(block.earliest[time], at + 40 + 8 * i));
  if (version === 1) return;
  bytes.writeDoubleLE(block.leastSerial, at + 64);
  bytes.writeDoubleLE(block.greatestSerial, at + 72);
  bytes.writeInt32LE(block.firstIdTag, at + 80);
  bytes.writeInt32LE(block.storedIdChecksum, at + 84);
  bytes.writeDoubleLE(block.firstSent, at + 88);
  bytes.writeDoubleLE(block.lastSent, at + 96);
}

/** The salt of the segment that the file indexes. Undefined if the file is damaged. */
export function readIndexSalt(file: DiskFile): Buffer | undefined {
  return readHead(file)?.header.subarray(12, 20);
}

/** The header and the summaries, if they are intact. */
function readHead(file: DiskFile): { header: Buffer; summaries: Buffer } | undefined {
  const header = readBytes(file, 0, HEADER_BYTES);
  if (header.length < HEADER_BYTES || !header.subarray(0, 8).equals(MAGIC)) return undefined;
  const version = indexVersionOf(header);
  const length = header.readUInt32LE(24) * SUMMARY_BYTES[version];
  if (header.readUInt32LE(8) !== version || HEADER_BYTES + length > file.size()) return undefined;
  const summaries = readBytes(file, HEADER_BYTES, length);
  return header.readUInt32LE(28) === headerChecksum(header, summaries) ? { header, summaries } : undefined;
}

/**
 * The blocks, without their entries. Undefined if the file is damaged or belongs to another segment.
 * Each block is made when the caller asks for it, and the file may be closed by then.
 */
export function readSummaries(file: DiskFile, indexed: IndexedSegment): Iterable<IndexBlock> | undefined {
  const { salt, size: segmentSize } = indexed.segment;
  const head = readHead(file);
  if (head === undefined) return undefined;
  const { header, summaries: bytes } = head;
  if (!header.subarray(12, 20).equals(salt) || header.readUInt32LE(20) !== segmentSize) return undefined;
  const version = indexVersionOf(header);
  let next = HEADER_BYTES + bytes.length;
  for (let at = 0; at < bytes.length; at += SUMMARY_BYTES[version]) {
    const count = get32(bytes, at + 16);
    const columns = get16(bytes, at + 30);
    if (count > MAX_BLOCK_ROWS || columns >= 2 * ID_TAGS || get32(bytes, at + 32) !== next) return undefined;
    next += entriesBytes(count, columns);
  }
  return next === file.size() ? blocksIn(bytes, indexed, version) : undefined;
}

function* blocksIn(bytes: Buffer, indexed: IndexedSegment, version: number): Generator<IndexBlock, void> {
  for (let at = 0; at < bytes.length; at += SUMMARY_BYTES[version]) yield readSummary(bytes, at, indexed, version);
}

function readSummary(bytes: Buffer, at: number, indexed: IndexedSegment, version: number): IndexBlock {
  const block = new IndexBlock(indexed.segment, bytes.readUInt32LE(at), bytes.readUIntLE(at + 4, 6));
  block.last = bytes.readUIntLE(at + 10, 6);
  block.count = bytes.readUInt32LE(at + 16);
  block.bytes = bytes.readUInt32LE(at + 20);
  block.largest = bytes.readUInt32LE(at + 24);
  block.priorities = bytes.readUInt16LE(at + 28);
  block.storedColumns = bytes.readUInt16LE(at + 30);
  block.storedAt = bytes.readUInt32LE(at + 32);
  block.storedChecksum = bytes.readUInt32LE(at + 36);
  const [due, expiration, sent] = TIMES.map((_, i) => bytes.readDoubleLE(at + 40 + 8 * i));
  if (Math.min(due, expiration, sent) !== Infinity) block.earliest = { due, expiration, sent };
  block.greatestSerial = version === 1 ? -1 : bytes.readDoubleLE(at + 72);
  block.firstSent = version === 1 ? (sent === Infinity ? -Infinity : sent) : bytes.readDoubleLE(at + 88);
  block.lastSent = version === 1 ? Infinity : bytes.readDoubleLE(at + 96);
  if (version === 1) return block;
  block.leastSerial = bytes.readDoubleLE(at + 64);
  block.firstIdTag = bytes.readInt32LE(at + 80);
  block.storedIdChecksum = bytes.readInt32LE(at + 84);
  return block;
}

/** Undefined if they are damaged. */
export function readRows(file: DiskFile, block: IndexBlock): IndexRows | undefined {
  const bytes = Buffer.allocUnsafeSlow(rowsBytes(block.count, block.storedColumns));
  if (file.read(bytes, block.storedAt) < bytes.length || crc32(bytes) !== block.storedChecksum) return undefined;
  const rows = new IndexRows(new Uint32Array(bytes.buffer, 0, block.count * ROW_WORDS));
  for (let column = 0, at = rows.words.byteLength; column < COLUMNS; column++) {
    if ((block.storedColumns & (1 << column)) === 0) continue;
    rows.columns[column] = new Float64Array(bytes.buffer, at, block.count);
    at += block.count * 8;
  }
  return rows;
}

const idTagBytes = Buffer.allocUnsafeSlow(4 * MAX_BLOCK_ROWS);

/** Valid until the next call. Undefined if they are damaged. Requires: `hasStoredIdTags(block)`. */
export function readIdTags(file: DiskFile, block: IndexBlock): Int32Array | undefined {
  const bytes = idTagBytes.subarray(0, 4 * block.count);
  if (file.read(bytes, block.storedAt + rowsBytes(block.count, block.storedColumns)) < bytes.length) return undefined;
  return (crc32(bytes) | 0) === block.storedIdChecksum ? new Int32Array(bytes.buffer, 0, block.count) : undefined;
}

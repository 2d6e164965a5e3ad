import { join } from 'node:path';
import { corrupt } from '../../journal/format/corruption.js';
import { RECORD_HEADER_BYTES } from '../../journal/format/frame.js';
import type { Segment } from '../../journal/format/segment.js';
import type { Journal } from '../../journal/journal.js';
import { FrameCache } from '../../journal/read/frame-cache.js';
import { badFrame, visitFrames, withSegment } from '../../journal/read/scan.js';
import { formatDestination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, describeThrown } from '../../model/errors.js';
import type { Disk, DiskFile } from '../../platform/disk.js';
import { toSpoolError, unlessMissing, withFile } from '../../platform/files.js';
import { runNow } from '../../platform/time-slice.js';
import { MessageRecord } from '../format/message-record.js';
import { checkedRecordEnd } from '../format/records.js';
import type { IndexBlock, IndexRows } from '../index/index-block.js';
import { hasStoredIdTags, indexName, readIdTags, readRows } from '../index/index-file.js';
import { IndexedSegment } from '../index/indexed-segment.js';
import type { DestinationLog } from '../state/destination-log.js';
import { SlabAllocator } from './slab-allocator.js';

const INDEX_CACHE_BYTES = 24 * 2 ** 20;
/** The memory that a cached block takes beyond its arrays. */
const ROWS_OVERHEAD_BYTES = 512;

export interface ReaderHooks {
  indexedSegment(segment: Segment): IndexedSegment;
  /** The index file of `segment` was missing or damaged. The rebuilt index is in memory only. */
  indexRebuilt(segment: IndexedSegment): void;
  /** A read for the log `log` is about to throw `error`. */
  failed(error: unknown, log: number): void;
}

/**
 * Reads index entries and messages through caches of fixed size. Reads block, as they do in SQLite: each is
 * bounded, and mostly served by the page cache. No file stays open but the journal's.
 */
export class MessageReader {
  readonly #disk: Disk;
  readonly #directory: string;
  readonly #journal: Journal;
  readonly #hooks: ReaderHooks;
  readonly #frames: FrameCache;
  readonly #record: MessageRecord = new MessageRecord();
  readonly #slabs: SlabAllocator = new SlabAllocator();
  /** The blocks whose rows may be evicted, oldest first, with the size of each. */
  readonly #cached: Map<IndexBlock, number> = new Map();
  #cachedBytes: number = 0;

  constructor(disk: Disk, directory: string, journal: Journal, hooks: ReaderHooks) {
    this.#disk = disk;
    this.#directory = directory;
    this.#journal = journal;
    this.#hooks = hooks;
    this.#frames = new FrameCache((segment, use) => this.#withSegment(segment, use));
  }

  rows(block: IndexBlock): IndexRows {
    return block.rows ?? this.#load(block);
  }

  /** As `rows`, for a pass over a whole log, which would otherwise fill the cache. */
  rowsOnce(block: IndexBlock): IndexRows {
    return block.rows ?? this.#readIndex(block, (file) => readRows(file, block)) ?? this.#rebuild(block);
  }

  /** Calls `visit` with the id tags of each block. Requires: the blocks are of one segment, and have stored tags. */
  visitIdTags(blocks: readonly IndexBlock[], visit: (block: IndexBlock, tags: Int32Array) => void): void {
    let next = 0;
    this.#readIndex(blocks[0], (file) => {
      for (let tags; next < blocks.length && (tags = readIdTags(file, blocks[next])); next++) visit(blocks[next], tags);
    });
    if (next < blocks.length) this.#rebuild(blocks[next]);
    for (const block of blocks.slice(next)) visit(block, block.idTags as Int32Array);
  }

  /** An index of version 1 has no ids. This reads them from the block's segment, and keeps them in memory. */
  learnIds(wanted: IndexBlock): void {
    const indexed = this.#hooks.indexedSegment(wanted.segment);
    this.#reindex(indexed).forEach((block, i) => indexed.blocks[i].takeIdsOf(block));
  }

  /** The block of a message that some backlog of `log` holds. */
  blockOf(log: DestinationLog, offset: number): IndexBlock {
    const block = log.blockFrom(offset);
    if (block !== undefined && block.first <= offset) return block;
    const finding = `no segment has message ${offset} of ${formatDestination(log.destination)}`;
    throw this.#noted(corrupt(this.#directory, 0, finding), log.id);
  }

  /** Requires: some backlog of `log` holds it. */
  read(log: DestinationLog, offset: number, withBody: boolean): Envelope {
    try {
      return this.#read(log, offset, withBody);
    } catch (error) {
      throw this.#noted(error, log.id);
    }
  }

  #noted(error: unknown, log: number): unknown {
    this.#hooks.failed(error, log);
    return error;
  }

  #read(log: DestinationLog, offset: number, withBody: boolean): Envelope {
    const block = this.blockOf(log, offset);
    const rows = this.rows(block);
    const index = block.indexOf(rows, offset);
    const { segment } = block;
    const position = rows.framePosition(index);
    const frame = this.#journal.tailCache.find(segment, position) ?? this.#frames.get(segment, position);
    if (frame === undefined) throw badFrame(this.#pathOf(segment), position);
    const header = frame.at + rows.placeInFrame(index);
    try {
      const record = this.#record.parse(frame, header + RECORD_HEADER_BYTES, checkedRecordEnd(frame, header));
      if (record.log !== log.id || record.offset !== offset) {
        throw new RangeError(`message ${offset} is not where the index says`);
      }
      return record.toEnvelope(log.destination, withBody, this.#slabs);
    } catch (error) {
      throw corrupt(this.#pathOf(segment), position, describeThrown(error));
    }
  }

  /** The index file of `segment` is durable, so its entries may leave memory. */
  release(segment: IndexedSegment): void {
    for (const block of segment.blocks) {
      block.rows = undefined;
      if (hasStoredIdTags(block)) block.idTags = undefined;
    }
  }

  /** Takes `segment` out of the cache. Rows in memory are no longer evicted, and are freed with the segment. */
  forget({ segment, blocks }: IndexedSegment): void {
    for (const block of blocks.length < this.#cached.size ? blocks : this.#cached.keys()) {
      if (block.segment !== segment) continue;
      this.#cachedBytes -= this.#cached.get(block) ?? 0;
      this.#cached.delete(block);
    }
  }

  #load(block: IndexBlock): IndexRows {
    const rows = this.#readIndex(block, (file) => readRows(file, block));
    if (rows === undefined) return this.#rebuild(block);
    const bytes = rows.words.buffer.byteLength + ROWS_OVERHEAD_BYTES;
    for (const [oldest, oldestBytes] of this.#cached) {
      if (this.#cachedBytes + bytes <= INDEX_CACHE_BYTES) break;
      oldest.rows = undefined;
      this.#cached.delete(oldest);
      this.#cachedBytes -= oldestBytes;
    }
    this.#cached.set(block, bytes);
    this.#cachedBytes += bytes;
    return (block.rows = rows);
  }

  /** Undefined if the block's index file is missing. */
  #readIndex<T>({ segment }: IndexBlock, read: (file: DiskFile) => T): T | undefined {
    const path = join(this.#directory, indexName(segment));
    try {
      return unlessMissing(() => withFile(this.#disk, path, read));
    } catch (error) {
      throw toSpoolError(error, `read ${path}`);
    }
  }

  #rebuild(wanted: IndexBlock): IndexRows {
    try {
      const indexed = this.#hooks.indexedSegment(wanted.segment);
      const rebuilt = this.#reindex(indexed);
      this.forget(indexed);
      indexed.blocks.forEach((block, i) => {
        block.rows = rebuilt[i].rows;
        block.takeIdsOf(rebuilt[i]);
      });
      this.#hooks.indexRebuilt(indexed);
      return wanted.rows as IndexRows;
    } catch (error) {
      throw this.#noted(error, wanted.log);
    }
  }

  /** The blocks that the segment's records give. */
  #reindex({ segment, blocks }: IndexedSegment): IndexBlock[] {
    const rebuilt = new IndexedSegment(segment);
    try {
      runNow(visitFrames(this.#disk, this.#directory, segment, (frame) => rebuilt.addFrame(frame)));
    } catch (error) {
      throw toSpoolError(error, `read ${this.#pathOf(segment)}`);
    }
    const differs = (block: IndexBlock, i: number): boolean =>
      block.first !== rebuilt.blocks[i]?.first || block.count !== rebuilt.blocks[i].count;
    if (blocks.some(differs)) throw corrupt(this.#pathOf(segment), 0, 'it does not match its index');
    return rebuilt.blocks.slice(0, blocks.length);
  }

  #withSegment<T>(segment: Segment, use: (file: DiskFile) => T): T {
    const { open, failure } = this.#journal;
    if (failure !== undefined) throw failure;
    try {
      return segment === open.segment ? use(open.file) : withSegment(this.#disk, this.#pathOf(segment), use);
    } catch (error) {
      throw toSpoolError(error, `read ${this.#pathOf(segment)}`);
    }
  }

  #pathOf(segment: Segment): string {
    return join(this.#directory, segment.name);
  }
}

export function indexWarning(directory: string, segment: Segment): SpoolError {
  const path = join(directory, indexName(segment));
  return new SpoolError('CORRUPT', `The index ${path} was missing or damaged, and has been rebuilt. Nothing was lost.`);
}

import { type Frame, RECORD_HEADER_BYTES, recordEnd } from '../journal/frame.js';
import type { Segment } from '../journal/segment.js';
import { Block, Column } from './block.js';
import {
  MAX_STEP,
  MESSAGE_FIXED_BYTES,
  Part,
  SEQUEL_FIXED_BYTES,
  aloneBytes,
  findSuccessors,
  isMessage,
  isWellFormed,
  messageDouble,
  messageLog,
  messageOffset,
  messageParts,
  messagePriority,
  messageTimestamp,
} from './message-record.js';

const ends = new Int32Array(1 + MAX_STEP);

/** A segment with its index. The same records always give the same blocks, so a lost index can be rebuilt. */
export class IndexedSegment {
  readonly segment: Segment;
  blocks: Block[] = [];
  /** The size of the index file, or 0 while the index is in memory alone. */
  indexBytes: number = 0;
  /** From the last two surveys. */
  liveBytes: number = Infinity;
  previousLiveBytes: number = Infinity;
  /** Set once compaction has met damage here. It then leaves the segment alone while any of it is needed. */
  isDamaged: boolean = false;
  /** The last block of each log, while messages are being added. */
  #filling: Map<number, Block> | undefined = undefined;
  #lastBlock: Block | undefined = undefined;
  /** What its sequels save. An index file does not tell. */
  #savedBytes: number = 0;

  constructor(segment: Segment) {
    this.segment = segment;
  }

  /** Indexes the message whose record header is at `at` in `frame`. Returns its block. */
  add({ buffer, at: frameAt, start, position }: Frame, at: number, end: number): Block {
    const body = at + RECORD_HEADER_BYTES;
    if (!isWellFormed(buffer, start, body, end)) throw new RangeError('a message record is malformed');
    const log = messageLog(buffer, body);
    const offset = messageOffset(buffer, body);
    let block = this.#lastBlock?.log === log ? this.#lastBlock : this.#filling?.get(log);
    if (block !== undefined && offset <= block.last) throw new RangeError('offsets are out of order');
    if (block === undefined || !block.takes(offset)) {
      block = new Block(this, log, offset);
      this.blocks.push(block);
      (this.#filling ??= new Map()).set(log, block);
    }
    this.#lastBlock = block;
    const size = RECORD_HEADER_BYTES + aloneBytes(buffer, body, end);
    block.add(offset, position, at - frameAt, size, messagePriority(buffer, body));
    this.#savedBytes += size - (end - at);
    const parts = messageParts(buffer, body);
    if (parts !== 0) {
      block.set(Column.due, messageDouble(buffer, body, Part.due));
      block.set(Column.expiration, messageDouble(buffer, body, Part.expiration));
      block.set(Column.group, messageDouble(buffer, body, Part.group));
      if ((parts & Part.audience) !== 0) block.set(Column.sent, messageTimestamp(buffer, body));
    }
    return block;
  }

  /** Indexes the plain sequels that follow the message just added, whose header is at `at`. Returns where they end. */
  addSuccessors(frame: Frame, at: number): number {
    const block = this.#lastBlock as Block;
    const count = findSuccessors(frame.buffer, at + RECORD_HEADER_BYTES, frame.end, block.room, ends);
    const saved = MESSAGE_FIXED_BYTES - SEQUEL_FIXED_BYTES;
    if (count > 0) block.addRun(frame, ends, count, saved);
    this.#savedBytes += count * saved;
    return ends[count];
  }

  addFrame(frame: Frame): void {
    for (let at = frame.start, end; at < frame.end; at = end) {
      end = checkedRecordEnd(frame, at);
      if (isMessage(frame.buffer, at + RECORD_HEADER_BYTES)) this.add(frame, at, end);
    }
  }

  /** No more will be added. */
  seal(): void {
    this.#filling = this.#lastBlock = undefined;
  }

  /**
   * What a rewrite would save, which is negative if its sequels would grow by more than it drops. The framing of a
   * rewrite is not counted, or it might be rewritten for ever.
   */
  get garbageBytes(): number {
    const { generation, size } = this.segment;
    return (generation === 0 ? size : this.blocks.reduce((sum, block) => sum + block.bytes, 0)) - this.liveBytes;
  }

  /** About how much of the file no backlog needs, whatever a rewrite would save. */
  get deadBytes(): number {
    return this.segment.size - Math.round(this.storedShare * this.liveBytes);
  }

  /** The index has the size of each message standing alone, and sequels take less. */
  get storedShare(): number {
    const bytes = this.blocks.reduce((sum, block) => sum + block.bytes, 0);
    return bytes === 0 ? 1 : Math.min(bytes - this.#savedBytes, this.segment.size) / bytes;
  }
}

export function checkedRecordEnd(frame: Frame, at: number): number {
  const end = recordEnd(frame.buffer, at);
  if (end > frame.end || end === at + RECORD_HEADER_BYTES) throw new RangeError('a record does not fit its frame');
  return end;
}

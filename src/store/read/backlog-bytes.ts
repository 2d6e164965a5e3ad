import { unlessUnreadable } from '../../model/errors.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import type { ReadonlyAckState } from '../api/catalog.js';
import type { RetainedSize } from '../api/message-store.js';
import type { IndexBlock, IndexRows } from '../index/index-block.js';
import type { DestinationLog } from '../state/destination-log.js';
import type { MessageReader } from './message-reader.js';

/** For each block that is partly retained: how many of its messages were, and their size. */
const measured = new WeakMap<IndexBlock, { count: number; first: number; bytes: number }>();

/** The size of the messages that wait in `ackState`, from the offset `from` on. It reads rows only of mixed blocks. */
export function unackedBytes(ackState: ReadonlyAckState, from: number, reader: MessageReader): number {
  let bytes = 0;
  for (const block of blocksOf(ackState, from)) {
    const isWhole = ackState.unacked.countRange(Math.max(from, block.first), block.last + 1) === block.count;
    bytes += isWhole ? block.bytes : sumSizes(ackState, block, reader.rows(block), from);
  }
  return bytes;
}

/** Measures what a destination retains. It reads the rows only of blocks that are partly retained and have changed. */
export async function measureRetained(
  retained: ReadonlyAckState,
  maxBytes: number,
  reader: MessageReader,
  slice: TimeSlice,
): Promise<RetainedSize> {
  let bytes = 0;
  for (const block of blocksOf(retained)) {
    bytes += bytesIn(retained, block, reader);
    if (slice.isOver()) await slice.next();
  }
  let [excess, excessEnd] = [bytes - maxBytes, 0];
  for (const block of blocksOf(retained)) {
    if (excess <= 0) break;
    const rows = rowsOf(block, reader);
    for (const offset of retained.unacked.values(block.first, block.last + 1)) {
      if (excess <= 0) break;
      excess -= rows?.size(block.indexOf(rows, offset)) ?? block.bytes / block.count;
      excessEnd = offset + 1;
    }
    if (slice.isOver()) await slice.next();
  }
  return { bytes, excessEnd };
}

/** Compaction may replace blocks meanwhile, so each is found by its offset. */
function* blocksOf({ log, unacked }: ReadonlyAckState, from: number = 0): Generator<IndexBlock, void> {
  const { end } = log;
  for (let offset = unacked.next(from); offset < end;) {
    const block = (log as DestinationLog).blockFrom(offset);
    if (block === undefined) return;
    yield block;
    offset = unacked.next(block.last + 1);
  }
}

function bytesIn(retained: ReadonlyAckState, block: IndexBlock, reader: MessageReader): number {
  const { unacked } = retained;
  const count = unacked.countRange(block.first, block.last + 1);
  if (count === block.count) return block.bytes;
  const first = unacked.next(block.first);
  const known = measured.get(block);
  if (known?.count === count && known.first === first) return known.bytes;
  const rows = rowsOf(block, reader);
  if (rows === undefined) return Math.ceil((block.bytes * count) / block.count);
  const bytes = sumSizes(retained, block, rows, first);
  measured.set(block, { count, first, bytes });
  return bytes;
}

function sumSizes({ unacked }: ReadonlyAckState, block: IndexBlock, rows: IndexRows, from: number): number {
  let bytes = 0;
  for (let i = block.indexOf(rows, from); i < block.count; i++)
    if (unacked.has(block.offsetAt(rows, i))) bytes += rows.size(i);
  return bytes;
}

/** Undefined if they cannot be read. Damage must not keep old messages from being dropped. */
function rowsOf(block: IndexBlock, reader: MessageReader): IndexRows | undefined {
  return unlessUnreadable(() => reader.rows(block));
}

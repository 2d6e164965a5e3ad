import { unlessUnreadable } from '../../model/errors.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import { OffsetSet } from '../../util/offset-set.js';
import type { IndexBlock } from '../index/index-block.js';
import type { IndexedSegment } from '../index/indexed-segment.js';
import type { DestinationLog } from '../state/destination-log.js';
import type { MessageReader } from './message-reader.js';
import type { StoreState } from '../state/store-state.js';

/** If no message exceeds its block's average size by more than this factor, the estimate is count times average. */
const EVEN_SIZES = 1.25;
/** If a log has more backlogs than this and a message is in fewer, listing them is quicker than asking each. */
const FEW = 32;

/** The last estimate for each block, with the inputs that tell whether it is still current. */
const estimates = new WeakMap<IndexBlock, { bytes: number; version: number; count: number; references: number }>();

/**
 * Estimates how many bytes of `segment` some backlog still needs. An acknowledgement only clears a bit, and
 * this function turns those bits into bytes. A result of zero is exact and, for a sealed segment, final.
 */
export async function estimateLiveBytes(
  state: StoreState,
  reader: MessageReader,
  segment: IndexedSegment,
  slice: TimeSlice,
): Promise<number> {
  let liveBytes = 0;
  for (const block of segment.blocks) {
    const log = state.logs.get(block.log);
    if (log === undefined) continue;
    let last = estimates.get(block);
    if (last?.version !== log.version) {
      const counts = [...log.ackStates.values()].map(({ unacked }) => unacked.countRange(block.first, block.last + 1));
      const references = counts.reduce((sum, count) => sum + count, 0);
      const bytes =
        references === last?.references && block.count === last.count
          ? last.bytes
          : estimate(log, block, counts, references, reader);
      estimates.set(block, (last = { bytes, version: log.version, references, count: block.count }));
      if (slice.isOver()) await slice.next();
    }
    liveBytes += last.bytes;
  }
  if (slice.isOver()) await slice.next();
  return liveBytes;
}

/** `counts` says how many of the block's messages each backlog holds, and `references` is their sum. */
function estimate(
  log: DestinationLog,
  block: IndexBlock,
  counts: readonly number[],
  references: number,
  reader: MessageReader,
): number {
  const most = counts.reduce((highest, count) => Math.max(highest, count), 0);
  const isShared = counts.filter((count) => count > 0).length > 1;
  if (most === 0) return 0;
  if (most === block.count) return block.bytes;
  if (!isShared && block.largest * block.count <= EVEN_SIZES * block.bytes) {
    return Math.ceil((block.bytes * most) / block.count);
  }
  const rows = unlessUnreadable(() => reader.rows(block));
  // The error is reported when a consumer reads these messages. Until then the whole block counts as live.
  if (rows === undefined) return block.bytes;
  const union = log.ackStates.size > FEW && references <= FEW * block.count ? liveOffsets(log, block) : undefined;
  let bytes = 0;
  for (let i = 0; i < block.count; i++) {
    const offset = block.offsetAt(rows, i);
    if (union?.has(offset) ?? log.isLive(offset)) bytes += rows.size(i);
  }
  return bytes;
}

function liveOffsets(log: DestinationLog, { first, last }: IndexBlock): OffsetSet {
  const union = new OffsetSet();
  for (const { unacked } of log.ackStates.values())
    for (const offset of unacked.values(first, last + 1)) union.add(offset);
  return union;
}

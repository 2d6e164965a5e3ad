import { hasCode } from '../model/errors.js';
import type { Slice } from '../platform/slice.js';
import type { Block } from './block.js';
import type { IndexedSegment } from './indexed-segment.js';
import type { Log } from './log.js';
import type { Reader } from './reader.js';
import type { State } from './state.js';

/** How far a block's largest message may lie above its average, for a count to stand in for a sum of sizes. */
const EVEN_SIZES = 1.25;

/**
 * Estimates how many bytes of `segment` some backlog still needs. An acknowledgement only clears a bit, and
 * this is where that turns into space. Zero is exact and, for a sealed segment, final.
 */
export async function surveySegment(
  state: State,
  reader: Reader,
  segment: IndexedSegment,
  slice: Slice,
): Promise<number> {
  let liveBytes = 0;
  for (const block of segment.blocks) {
    const log = state.logs.get(block.log);
    if (log === undefined) continue;
    if (block.surveyedVersion !== log.version) {
      block.liveBytes = estimate(log, block, reader);
      block.surveyedVersion = log.version;
      if (slice.isOver()) await slice.next();
    }
    liveBytes += block.liveBytes;
  }
  if (slice.isOver()) await slice.next();
  return liveBytes;
}

function estimate(log: Log, block: Block, reader: Reader): number {
  let [claims, most] = [0, 0];
  for (const { waiting } of log.backlogs.values()) {
    const count = waiting.countRange(block.first, block.last + 1);
    claims += count;
    most = Math.max(most, count);
  }
  const unchanged = claims === block.surveyedClaims;
  block.surveyedClaims = claims;
  if (most === 0) return 0;
  if (most === block.count) return block.bytes;
  if (claims === most && block.largest * block.count <= EVEN_SIZES * block.bytes) {
    return Math.ceil((block.bytes * most) / block.count);
  }
  return unchanged ? block.liveBytes : measure(log, block, reader);
}

function measure(log: Log, block: Block, reader: Reader): number {
  try {
    const entries = reader.entries(block);
    let bytes = 0;
    for (let i = 0; i < block.count; i++) if (log.isLive(block.offsetAt(entries, i))) bytes += entries.size(i);
    return bytes;
  } catch (error) {
    // Whoever needs these messages hears of it. Until then they all count as needed.
    if (hasCode(error, 'CORRUPT') || hasCode(error, 'IO_FAILED')) return block.bytes;
    throw error;
  }
}

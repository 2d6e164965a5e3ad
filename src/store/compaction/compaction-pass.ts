import { SEGMENT_HEADER_BYTES } from '../../journal/format/segment.js';
import type { Journal } from '../../journal/journal.js';
import type { BallastFile } from '../../journal/write/ballast.js';
import { type SpoolError, hasCode } from '../../model/errors.js';
import type { Platform } from '../../platform/platform.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import type { Checkpointer } from '../checkpoint/checkpointer.js';
import type { ObsoleteFiles } from '../checkpoint/obsolete-files.js';
import type { IndexedSegment } from '../index/indexed-segment.js';
import { estimateLiveBytes } from '../read/live-bytes.js';
import type { MessageReader } from '../read/message-reader.js';
import type { StoreState } from '../state/store-state.js';
import { segmentBytesOf } from '../write/disk-quota.js';
import { garbageBytes, pickSegments, usageOf } from './compaction-picker.js';
import { rewriteSegments } from './segment-rewriter.js';

/**
 * Why a pass runs. The trigger decides how much copying is acceptable for the space that it frees.
 * - 'busy': traffic is flowing, so segments that are being consumed will soon be dead without any copying.
 * - 'idle': traffic has stopped.
 * - 'tight': the disk or `maxBytes` is nearly full.
 * - 'asked': the application called `compact`.
 */
export type CompactionTrigger = 'busy' | 'idle' | 'tight' | 'asked';

/** The open segment is ended early once it holds this much garbage. */
export const ROLL_GARBAGE_BYTES = { busy: Infinity, idle: 256 * 1024, tight: 32 * 1024, asked: 1 } as const;

interface PassOptions {
  readonly platform: Platform;
  readonly directory: string;
  readonly state: StoreState;
  readonly journal: Pick<Journal, 'roll' | 'stopRecycling'>;
  readonly ballast: BallastFile;
  readonly reader: MessageReader;
  readonly checkpointer: Checkpointer;
  readonly obsolete: Pick<ObsoleteFiles, 'isHeld'>;
  readonly slice: TimeSlice;
  readonly trigger: CompactionTrigger;
  /** Called between steps. It throws to stop the pass. */
  readonly check: () => void;
  readonly onDamage: (error: SpoolError) => void;
}

/**
 * Deletes dead segments, rewrites sparse ones, and writes a checkpoint. A damaged segment does not stop the pass, which
 * rejects with the first damage when it is done.
 */
export async function runCompactionPass(options: PassOptions): Promise<void> {
  const { platform, directory, state, journal, ballast, reader, checkpointer, slice, trigger, check } = options;
  const isBusy = trigger === 'busy';
  let damage: SpoolError | undefined;

  if (!isBusy) await journal.stopRecycling();
  await rollIfSparse();
  const sealed = state.segments.slice(0, -1);
  await dropDeadAndCheckpoint(sealed);
  // Segments that are sealed from now on are not rewritten until the next pass, so that this pass ends.
  const last = sealed.at(-1)?.segment.number ?? 0;
  while (!options.obsolete.isHeld) {
    const sources = pick(state.segments.filter(({ segment }) => segment.number <= last));
    if (sources.length === 0) break;
    await rewrite(sources);
    await dropDeadAndCheckpoint(state.segments.slice(0, -1).filter(({ segment }) => segment.number > last));
  }
  if (trigger === 'asked') await journal.stopRecycling();
  await ballast.restore(isBusy || trigger === 'tight');
  if (damage !== undefined) throw damage;

  async function estimate(segment: IndexedSegment): Promise<number> {
    const usage = usageOf(segment);
    const liveBytes = await estimateLiveBytes(state, reader, segment, slice);
    [usage.previousLiveBytes, usage.liveBytes] = [usage.liveBytes, liveBytes];
    check();
    return liveBytes;
  }

  function isSparse(segment: IndexedSegment): boolean {
    return garbageBytes(segment) >= usageOf(segment).liveBytes / (isBusy ? 1 : 2);
  }

  async function rollIfSparse(): Promise<void> {
    const { open } = state;
    const least = ROLL_GARBAGE_BYTES[trigger];
    if (open.segment.size - SEGMENT_HEADER_BYTES < least) return;
    await estimate(open);
    // On a full disk, acknowledgements get a segment of their own, which the next checkpoint frees.
    const sparse = ballast.isShort || isSparse(open);
    if (sparse && garbageBytes(open) - SEGMENT_HEADER_BYTES >= least && open === state.open) await journal.roll();
  }

  async function dropDeadAndCheckpoint(segments: readonly IndexedSegment[]): Promise<void> {
    for (const segment of segments) if ((await estimate(segment)) === 0) checkpointer.replace([segment], undefined);
    // When space is short, free what can be freed before writing indexes.
    if (trigger === 'tight') await checkpointer.checkpointIfDue(true);
    await checkpointer.writeIndexes();
    // A pass that was asked for may be long, so traffic keeps its recycled files until the pass ends.
    await checkpointer.checkpointIfDue(!isBusy, isBusy || trigger === 'asked');
    check();
  }

  function pick(segments: readonly IndexedSegment[]): IndexedSegment[] {
    const excess = segments.reduce((sum, segment) => sum + garbageBytes(segment) - usageOf(segment).liveBytes, 0);
    if (isBusy && excess < segmentBytesOf(state)) return [];
    const room = ballast.isShort ? ballast.freeBytes() + ballast.bytes / 2 : Infinity;
    const worthIt = (segment: IndexedSegment): boolean => {
      const { liveBytes, previousLiveBytes } = usageOf(segment);
      const isBeingConsumed = isBusy && liveBytes < 0.9 * previousLiveBytes;
      return liveBytes < room && garbageBytes(segment) > 0 && !isBeingConsumed && isSparse(segment);
    };
    return pickSegments(segments, worthIt, Math.min(segmentBytesOf(state), room));
  }

  async function rewrite(sources: readonly IndexedSegment[]): Promise<void> {
    const liveBytes = sources.reduce((sum, source) => sum + usageOf(source).liveBytes, 0);
    const write = (): Promise<IndexedSegment> => rewriteSegments(platform, directory, state, sources, slice, check);
    try {
      const rewritten = await (liveBytes < ballast.bytes / 2 ? ballast.retryOnNoSpace(liveBytes, write) : write());
      // Messages that were acknowledged during the copy count as live until the next pass.
      usageOf(rewritten).liveBytes = rewritten.messageBytes;
      checkpointer.replace(sources, rewritten);
      // That step visits every log in the segments. It cannot yield, as topics are merged by the positions of their messages.
      if (slice.isOver()) await slice.next();
    } catch (error) {
      if (!hasCode(error, 'CORRUPT')) throw error;
      options.onDamage(error);
      damage ??= error;
    }
  }
}

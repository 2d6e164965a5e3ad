import { join } from 'node:path';
import type { Frame } from '../../journal/format/frame.js';
import { SALT_BYTES, newSegment } from '../../journal/format/segment.js';
import { visitFrames } from '../../journal/read/scan.js';
import { hasCode } from '../../model/errors.js';
import { writeFile } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import type { MessageRecord } from '../format/message-record.js';
import { forEachMessage } from '../format/record-decoder.js';
import type { IndexedSegment } from '../index/indexed-segment.js';
import type { StoreState } from '../state/store-state.js';
import { usageOf } from './compaction-picker.js';
import { SegmentBuilder } from './segment-builder.js';

/** A frame can hold thousands of messages, and a message of a topic may have to ask thousands of backlogs. */
const STEP_BYTES = 2048;

/**
 * Copies the messages of `sources` that are still needed into a new, synced file, in their order. A message that
 * no backlog holds is never needed again, so the copy stays complete however long it takes. `check` may throw to stop it.
 */
export async function rewriteSegments(
  platform: Platform,
  directory: string,
  state: StoreState,
  sources: readonly IndexedSegment[],
  slice: TimeSlice,
  check: () => void,
): Promise<IndexedSegment> {
  const generation = sources.reduce((highest, { segment }) => Math.max(highest, segment.generation), 0) + 1;
  const segment = newSegment(sources[0].segment.number, generation, platform.randomBytes(SALT_BYTES));
  let builder!: SegmentBuilder;
  await writeFile(platform.disk, join(directory, segment.name), async (file) => {
    builder = new SegmentBuilder(segment, file, state);
    for (const source of sources) {
      const steps = visitFrames(platform.disk, directory, source.segment, (frame) => copyLive(state, frame, builder));
      try {
        while (!steps.next().done) {
          if (builder.wantsFlush) await builder.flush();
          if (slice.isOver()) await slice.next();
          check();
        }
      } catch (error) {
        steps.return();
        if (hasCode(error, 'CORRUPT')) usageOf(source).isDamaged = true;
        throw error;
      }
    }
    await builder.finish();
  });
  return builder.indexed;
}

function* copyLive(state: StoreState, frame: Frame, builder: SegmentBuilder): Generator<Frame, void> {
  const copy = (record: MessageRecord): void => {
    const log = state.logs.get(record.log);
    if (log?.isLive(record.offset)) builder.add(log, record);
  };
  for (let at = frame.start; at < frame.end; yield frame) {
    at = forEachMessage(frame, copy, at, Math.min(at + STEP_BYTES, frame.end));
  }
}

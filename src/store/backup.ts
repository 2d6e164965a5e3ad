import { join } from 'node:path';
import { SEGMENT_HEADER_BYTES, STORE_ID_BYTES, type Segment, encodeSegmentHeader } from '../journal/format/segment.js';
import { openSegment, scanFrames } from '../journal/read/scan.js';
import type { Disk } from '../platform/disk.js';
import {
  closeAfter,
  copyRange,
  syncDirectory,
  toSpoolError,
  unlessMissing,
  writeAll,
  writeFile,
} from '../platform/files.js';
import type { Platform } from '../platform/platform.js';
import { TimeSlice } from '../platform/time-slice.js';
import { writeCheckpoint } from './checkpoint/checkpoint-files.js';
import { encodeCheckpointOfCopy, writeCopy } from './copy.js';
import { indexName } from './index/index-file.js';
import type { Snapshot, Snapshots } from './snapshot.js';

/** Copies the store as it is at one moment, under a new id. Traffic continues, and only deletions wait. */
export async function backUp(
  platform: Platform,
  directory: string,
  snapshots: Snapshots,
  target: string,
): Promise<void> {
  const { disk, clock } = platform;
  const storeId = platform.randomBytes(STORE_ID_BYTES).toString('hex');
  const copyFiles = async ({ segments, checkpoint }: Snapshot): Promise<void> => {
    for (const { segment, indexBytes } of segments) {
      await copySegment(platform, join(directory, segment.name), join(target, segment.name), segment, storeId);
      const index = indexName(segment);
      if (indexBytes > 0) await copyIndex(disk, join(directory, index), join(target, index), indexBytes);
    }
    // The checkpoint comes last. Without it the copy does not open, so an incomplete copy never passes for a whole one.
    await syncDirectory(disk, target);
    await writeCheckpoint(disk, target, checkpoint);
  };
  const fill = (): Promise<void> => snapshots.take((state) => encodeCheckpointOfCopy(state, storeId, clock), copyFiles);
  await writeCopy(platform, directory, target, fill).catch((error: unknown) => {
    throw toSpoolError(error, `back up to ${target}`);
  });
}

/** Checks every frame first, because a backup that does not open is worse than none. */
async function copySegment(platform: Platform, from: string, to: string, segment: Segment, id: string): Promise<void> {
  await closeAfter(openSegment(platform.disk, from), async (source) => {
    await new TimeSlice(platform.clock).run(scanFrames(source, from, segment));
    await writeFile(platform.disk, to, async (file) => {
      await writeAll(file, encodeSegmentHeader(segment, id), 0);
      await copyRange(source, SEGMENT_HEADER_BYTES, segment.size, file, SEGMENT_HEADER_BYTES);
    });
  });
}

/** An index that is damaged or missing here is rebuilt when the copy is opened. */
async function copyIndex(disk: Disk, from: string, to: string, bytes: number): Promise<void> {
  const source = unlessMissing(() => disk.openToRead(from));
  if (source === undefined) return;
  await writeFile(disk, to, (file) => copyRange(source, 0, bytes, file, 0)).finally(() => source.close());
}

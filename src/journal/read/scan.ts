import { join } from 'node:path';
import { describeThrown, hasCode } from '../../model/errors.js';
import type { Disk, DiskFile } from '../../platform/disk.js';
import { unlessMissing, useAndClose } from '../../platform/files.js';
import { type Corruption, corrupt } from '../format/corruption.js';
import { type Frame, positionAfter } from '../format/frame.js';
import { SEGMENT_HEADER_BYTES, type Segment } from '../format/segment.js';
import { FrameReader } from './frame-reader.js';

/** Every frame up to the segment's `size`, all of which must be intact. */
export function* scanFrames(file: DiskFile, path: string, segment: Segment): Generator<Frame, void> {
  const reader = new FrameReader(segment);
  for (let position = SEGMENT_HEADER_BYTES; position < segment.size;) {
    const frame = reader.read(file, position, segment.size);
    if (frame === undefined) throw badFrame(path, position);
    position = positionAfter(frame);
    yield frame;
  }
}

export function badFrame(path: string, position: number): Corruption {
  return corrupt(path, position, 'the frame there is cut short or fails its checksum');
}

/** Opens a segment that the store depends on. A missing file is reported as CORRUPT. */
export function openSegment(disk: Disk, path: string): DiskFile {
  const file = unlessMissing(() => disk.openToRead(path));
  if (file === undefined) throw corrupt(path, 0, 'the file is missing');
  return file;
}

export function withSegment<T>(disk: Disk, path: string, use: (file: DiskFile) => T): T {
  return useAndClose(openSegment(disk, path), use);
}

/**
 * Passes each frame of `segment` to `visit`, and yields after each. An error from `visit` becomes CORRUPT.
 * A `visit` that is a generator can yield within a frame too.
 */
export function* visitFrames(
  disk: Disk,
  directory: string,
  segment: Segment,
  visit: (frame: Frame) => Generator<Frame, void> | void,
): Generator<Frame, void> {
  const path = join(directory, segment.name);
  const file = openSegment(disk, path);
  try {
    for (const frame of scanFrames(file, path, segment)) {
      try {
        yield* visit(frame) ?? [];
      } catch (error) {
        throw hasCode(error, 'CORRUPT') ? error : corrupt(path, frame.position, describeThrown(error));
      }
      yield frame;
    }
  } finally {
    file.close();
  }
}

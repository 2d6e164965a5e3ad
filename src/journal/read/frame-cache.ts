import type { DiskFile } from '../../platform/disk.js';
import type { Frame } from '../format/frame.js';
import { FrameReader, WINDOW_BYTES } from './frame-reader.js';
import type { Segment } from '../format/segment.js';

const WINDOWS = 64;

interface Window {
  readonly buffer: Buffer;
  readonly reader: FrameReader;
  /** The frames whose checksums have been verified, by position. */
  readonly frames: Map<number, Frame>;
  readonly start: number;
  readonly end: number;
}

/** Lends the open file of a segment for the length of one call. */
export type FileLender = <T>(segment: Segment, use: (file: DiskFile) => T) => T;

/** Caches recently read ranges of the journal in a fixed number of buffers, which are reused in turn. */
export class FrameCache {
  readonly #lend: FileLender;
  readonly #windows: Window[] = [];
  #victim: number = 0;
  #lastSegment: Segment | undefined = undefined;
  #lastFrame: Frame | undefined = undefined;

  constructor(lend: FileLender) {
    this.#lend = lend;
  }

  /** Returns undefined if the frame is damaged. The frame is valid until the next call. */
  get(segment: Segment, position: number): Frame | undefined {
    if (segment === this.#lastSegment && position === this.#lastFrame?.position) return this.#lastFrame;
    this.#lastSegment = undefined;
    this.#lastFrame = this.#find(segment, position) ?? this.#load(segment, position);
    this.#lastSegment = segment;
    return this.#lastFrame;
  }

  #find(segment: Segment, position: number): Frame | undefined {
    for (const window of this.#windows) {
      if (position < window.start || position >= window.end || window.reader.segment !== segment) continue;
      const frame = window.frames.get(position) ?? window.reader.peek(position);
      if (frame === undefined) continue;
      window.frames.set(position, frame);
      return frame;
    }
    return undefined;
  }

  #load(segment: Segment, position: number): Frame | undefined {
    const slot = this.#victim;
    const buffer = this.#windows[slot]?.buffer ?? Buffer.allocUnsafeSlow(WINDOW_BYTES);
    const frames = new Map<number, Frame>();
    // The read overwrites the buffer and may fail, so invalidate the slot's old window first.
    this.#windows[slot] = { buffer, reader: new FrameReader(segment, buffer), frames, start: 0, end: 0 };
    const reader = new FrameReader(segment, buffer);
    const frame = this.#lend(segment, (file) => reader.read(file, position, segment.size));
    // A frame larger than a window has a buffer of its own, which is not worth keeping.
    if (frame?.buffer !== buffer) return frame;
    frames.set(position, frame);
    const end = Math.min(position + WINDOW_BYTES, segment.size);
    this.#windows[slot] = { buffer, reader, frames, start: position, end };
    this.#victim = (slot + 1) % WINDOWS;
    return frame;
  }
}

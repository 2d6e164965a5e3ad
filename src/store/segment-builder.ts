import { RECORD_HEADER_BYTES, sealFrame } from '../journal/frame.js';
import { FrameBuilder } from '../journal/frame-builder.js';
import { type Segment, encodeSegmentHeader } from '../journal/segment.js';
import type { DiskFile } from '../platform/disk.js';
import { writeAll } from '../platform/files.js';
import { IndexedSegment } from './indexed-segment.js';
import { FIRST_USER_LOG, type Log } from './log.js';
import { aloneBytes, copyMessage } from './message-record.js';
import { RecordType, packControl } from './records.js';
import type { State } from './state.js';
import { addRecord } from './writer.js';

const FLUSH_BYTES = 512 * 1024;

/** Fills a new segment with copies of messages. Each stands alone, without the transaction that it came in. */
export class SegmentBuilder {
  readonly indexed: IndexedSegment;
  readonly #file: DiskFile;
  readonly #state: State;
  #frames: FrameBuilder = new FrameBuilder(Buffer.allocUnsafeSlow(16 * 1024));
  readonly #declaredIn: Map<Log, number> = new Map();
  readonly #named: Set<number> = new Set();

  /** Requires: `segment` is new, and `file` empty. */
  constructor(segment: Segment, file: DiskFile, state: State) {
    this.indexed = new IndexedSegment(segment);
    this.#file = file;
    this.#state = state;
  }

  /** Adds the message whose record header is at `at`. Requires: a log's messages come in order. */
  add(log: Log, buffer: Buffer, at: number, end: number): void {
    const frames = this.#frames;
    if (log.queue === undefined && !this.#declaredIn.has(log)) this.#nameSubscriptions(log);
    frames.makeWayFor(aloneBytes(buffer, at + RECORD_HEADER_BYTES, end));
    if (log.id >= FIRST_USER_LOG && this.#declaredIn.get(log) !== frames.frameSerial) {
      addRecord(frames, log.declaration);
      this.#declaredIn.set(log, frames.frameSerial);
    }
    copyMessage(frames, buffer, at + RECORD_HEADER_BYTES, end);
    frames.endTransaction();
  }

  get wantsFlush(): boolean {
    return this.#frames.length >= FLUSH_BYTES;
  }

  async flush(): Promise<void> {
    const { segment } = this.indexed;
    const { buffer, length } = this.#frames;
    for (const frame of this.#frames.frames(segment.size)) {
      // Nothing is read from this file until all of it is synced.
      sealFrame(buffer, frame.at, segment, frame.position, frame.position);
      this.indexed.addFrame(frame);
    }
    await writeAll(this.#file, buffer.subarray(0, length), segment.size);
    segment.size += length;
    this.#frames = new FrameBuilder(buffer);
  }

  /** The caller then syncs the file. */
  async finish(): Promise<void> {
    await this.flush();
    await writeAll(this.#file, encodeSegmentHeader(this.indexed.segment, this.#state.storeId), 0);
    this.indexed.seal();
  }

  #nameSubscriptions(log: Log): void {
    for (const reader of log.backlogs.keys()) {
      const subscription = this.#state.subscriptions.get(reader)?.spec;
      if (subscription === undefined || this.#named.has(reader)) continue;
      this.#named.add(reader);
      addRecord(this.#frames, packControl(RecordType.command, { op: 'subscribe', subscription }));
      this.#frames.endTransaction();
    }
  }
}

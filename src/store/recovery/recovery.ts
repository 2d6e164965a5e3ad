import { join } from 'node:path';
import { corrupt } from '../../journal/format/corruption.js';
import { type Frame, positionAfter } from '../../journal/format/frame.js';
import {
  SEGMENT_HEADER_BYTES,
  Segment,
  checkSegmentFile,
  parseSegmentName,
  readSegmentHeader,
  segmentName,
} from '../../journal/format/segment.js';
import { openSegment, visitFrames, withSegment } from '../../journal/read/scan.js';
import { type Tail, findLogEnd } from '../../journal/read/tail-scan.js';
import type { Progress } from '../../model/options.js';
import { closeAfter, fileSize, unlessMissing, withFile } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { decodeFrame } from '../format/record-decoder.js';
import { indexName, readSummaries } from '../index/index-file.js';
import { IndexedSegment } from '../index/indexed-segment.js';
import { StateMachine } from '../state/state-machine.js';
import type { StoreState } from '../state/store-state.js';

/** A segment that recovery replays, and what was found at its end. */
export interface TailSegment {
  readonly segment: Segment;
  /** Where replay begins in it. */
  readonly start: number;
  readonly tail: Tail;
}

/** Brings a checkpoint's state up to the end of the journal. It reads, and changes no file. */
export class Recovery {
  readonly tails: TailSegment[] = [];
  /** The segments whose index file was missing or damaged. */
  readonly rebuilt: Segment[] = [];
  readonly #platform: Platform;
  readonly #directory: string;
  readonly #state: StoreState;
  readonly #slice: TimeSlice;
  readonly #onProgress: ((progress: Progress) => void) | undefined;
  readonly #progress: Progress = { done: 0, total: 0 };

  constructor(platform: Platform, directory: string, state: StoreState, onProgress?: (progress: Progress) => void) {
    this.#platform = platform;
    this.#directory = directory;
    this.#state = state;
    this.#slice = new TimeSlice(platform.clock);
    this.#onProgress = onProgress;
  }

  /** `names` lists the directory. Throws CORRUPT if anything that the checkpoint needs is damaged or missing. */
  async run(names: readonly string[]): Promise<void> {
    const state = this.#state;
    const unindexed: IndexedSegment[] = [];
    for (const indexed of state.segments) {
      const path = join(this.#directory, indexed.segment.name);
      indexed.segment.version = withSegment(this.#platform.disk, path, (file) =>
        checkSegmentFile(file, path, indexed.segment, state.storeId),
      );
      if (indexed !== state.open && !(await this.#loadIndex(indexed))) unindexed.push(indexed);
      if (this.#slice.isOver()) await this.#slice.next();
    }
    await this.findLogEnds();
    this.#checkNothingFollows(names);

    for (const { segment } of [...unindexed, ...this.tails]) this.#progress.total += segment.size;
    for (const indexed of unindexed) {
      await this.#visit(indexed.segment, (frame) => indexed.addFrame(frame));
      indexed.seal();
    }
    try {
      for (const { blocks } of state.segments.slice(0, -1)) {
        for (const block of blocks) {
          state.attach(block);
          if (this.#slice.isOver()) await this.#slice.next();
        }
      }
    } catch (error) {
      throw corrupt(this.#directory, 0, `its indexes disagree: ${(error as Error).message}`);
    }
    for (const tail of this.tails) await this.#replay(tail);
    if (unindexed.length > 0 || this.replayedBytes > 0) this.#onProgress?.({ ...this.#progress });
  }

  get replayedBytes(): number {
    return this.tails.reduce((sum, { start, tail }) => sum + tail.end - start, 0);
  }

  async #loadIndex(indexed: IndexedSegment): Promise<boolean> {
    if (indexed.indexBytes === 0) return false;
    const path = join(this.#directory, indexName(indexed.segment));
    const blocks = unlessMissing(() => withFile(this.#platform.disk, path, (file) => readSummaries(file, indexed)));
    for (const block of blocks ?? []) {
      indexed.blocks.push(block);
      if (this.#slice.isOver()) await this.#slice.next();
    }
    if (blocks !== undefined) return true;
    indexed.indexBytes = 0;
    this.rebuilt.push(indexed.segment);
    return false;
  }

  /** Follows the end frames from the checkpoint's last segment to the journal's. */
  async findLogEnds(): Promise<void> {
    for (let { segment } = this.#state.open; ; segment = this.#identify(segment.number + 1)) {
      const path = join(this.#directory, segment.name);
      const tail = await closeAfter(openSegment(this.#platform.disk, path), (file) =>
        this.#slice.run(findLogEnd(file, path, segment, segment.size)),
      );
      this.tails.push({ segment, start: segment.size, tail });
      segment.size = tail.end;
      if (!tail.ended) return;
    }
  }

  #identify(number: number): Segment {
    const path = join(this.#directory, segmentName(number));
    const header = withSegment(this.#platform.disk, path, (file) => readSegmentHeader(file, path));
    if (header === undefined) throw corrupt(path, 0, 'its header is damaged');
    if (header.number !== number || header.storeId !== this.#state.storeId) {
      throw corrupt(path, 0, 'it belongs to another store, or was renamed');
    }
    return Object.assign(new Segment(number, 0, header.salt), { version: header.version });
  }

  /** A segment is written to only once the one before it is whole and synced. */
  #checkNothingFollows(names: readonly string[]): void {
    const { segment: last } = this.tails[this.tails.length - 1];
    for (const name of names) {
      if ((parseSegmentName(name)?.number ?? 0) <= last.number) continue;
      if (fileSize(this.#platform.disk, join(this.#directory, name)) <= SEGMENT_HEADER_BYTES) continue;
      throw corrupt(join(this.#directory, last.name), last.size, `it breaks off there, though ${name} follows it`);
    }
  }

  async #replay({ segment, start }: TailSegment): Promise<void> {
    const state = this.#state;
    if (segment !== state.open.segment) {
      state.open.seal();
      state.segments.push(new IndexedSegment(segment));
    }
    const indexed = state.open;
    const machine = new StateMachine(state);
    // What lies before the checkpoint is in its state already, and only needs indexing.
    await this.#visit(segment, (frame) => {
      if (frame.position >= start) {
        decodeFrame(frame, machine);
        return void machine.finish();
      }
      indexed.addFrame(frame);
      if (positionAfter(frame) > start) throw new RangeError('the checkpoint was taken inside this frame');
      if (positionAfter(frame) === start) for (const block of indexed.blocks) state.attach(block);
    });
  }

  async #visit(segment: Segment, visit: (frame: Frame) => void): Promise<void> {
    const { done, total } = this.#progress;
    for (const frame of visitFrames(this.#platform.disk, this.#directory, segment, visit)) {
      if (!this.#slice.isOver()) continue;
      this.#onProgress?.({ done: done + frame.position, total });
      await this.#slice.next();
    }
    this.#progress.done += segment.size;
  }
}

import { join } from 'node:path';
import { SpoolError, describeThrown, hasCode, ignore } from '../model/errors.js';
import type { FsyncPolicy } from '../model/options.js';
import type { SyncStats } from '../model/stats.js';
import type { Timer } from '../platform/clock.js';
import type { DiskFile, Lock } from '../platform/disk.js';
import { SyncFailure, isNoRoom, toSpoolError } from '../platform/files.js';
import type { Platform } from '../platform/platform.js';
import { Deferred } from '../util/deferred.js';
import { type Frame, STOP_MARK_BYTES, sealFrame } from './format/frame.js';
import { addSaltCopy } from './format/salt-copy.js';
import { SEGMENT_HEADER_BYTES, type Segment, encodeSegmentHeader } from './format/segment.js';
import type { BallastFile } from './write/ballast.js';
import { type Batch, Durability, type RecordCopier } from './write/batch.js';
import { BatchAccumulator } from './write/batch-accumulator.js';
import { createSegment } from './write/create-segment.js';
import type { Mirror } from './write/mirror.js';
import { SegmentRecycler } from './write/segment-recycler.js';
import { SegmentWriter } from './write/segment-writer.js';
import { SyncScheduler } from './write/sync-scheduler.js';
import { TailCache } from './write/tail-cache.js';

/** Under every policy, no more than this is confirmed and unsynced. It bounds what a power cut can take. */
export const MAX_UNSYNCED_BYTES = 16 * 2 ** 20;
/** Positions are 32 bits, and one more transaction must always fit. */
const MAX_OVERRUN_BYTES = 2 * 2 ** 30;

/** The layer that gives records their meaning. */
export interface JournalHooks {
  /** What must happen before the batch is written, if anything. It never rejects. The journal then asks again. */
  beforeWrite(batch: Batch): Promise<void> | undefined;
  /** The batch is as durable as its callers asked. Their promises resolve right after this call. */
  onCommit(batch: Batch, frames: readonly Frame[]): void;
  /** None of the pending batches will be written. */
  onDiscard(): void;
  /** On a full disk, privileged transactions move to `batch`. Records refer to each other, so each is encoded again. */
  copierInto(batch: Batch): RecordCopier;
  /** The disk is full, and every pending transaction that was not privileged has been refused. */
  onRefusal(): void;
  /** `segment` is now the open one. */
  onRoll(segment: Segment): void;
  onWarning(warning: Error): void;
  /** The journal has failed. It confirms nothing more, and has no I/O in flight. */
  onFailure(error: SpoolError): void;
}

export interface JournalOptions {
  readonly platform: Platform;
  readonly directory: string;
  readonly storeId: string;
  readonly fsync: FsyncPolicy;
  readonly blockingSync: boolean;
  readonly ballast: BallastFile;
  readonly lock: Lock;
  readonly mirror?: Mirror | undefined;
}

/** Group commit: one write-and-sync is in flight, and what arrives meanwhile is the next batch. */
export class Journal {
  failure: SpoolError | undefined = undefined;
  readonly tailCache: TailCache = new TailCache();
  readonly accumulator: BatchAccumulator;
  readonly recycler: SegmentRecycler;

  readonly #options: JournalOptions;
  readonly #hooks: JournalHooks;
  readonly #syncScheduler: SyncScheduler;
  #writer: SegmentWriter;
  #maxFileBytes: number = Infinity;
  readonly #tasks: (() => Promise<void>)[] = [];
  #scheduled: boolean = false;
  #busy: boolean = false;
  /** The first write after opening is always synced, so that recovery can tell that the store was in use. */
  #hasSynced: boolean = false;
  #syncTimer: Timer | undefined = undefined;
  readonly #stopped: Deferred = new Deferred();

  /** Requires: `file` is synced, and ends at the segment's `size`. */
  constructor(options: JournalOptions, hooks: JournalHooks, segment: Segment, file: DiskFile) {
    this.#options = options;
    this.#hooks = hooks;
    this.#syncScheduler = new SyncScheduler(options.platform.clock, options.blockingSync);
    this.#writer = this.#writerFor(segment, file, segment.size);
    this.recycler = new SegmentRecycler(options.platform.disk, options.directory);
    this.accumulator = new BatchAccumulator(this.tailCache, segment.size);
  }

  get open(): Pick<SegmentWriter, 'segment' | 'file' | 'fileBytes'> {
    return this.#writer;
  }

  /** A new segment begins at `segmentBytes`. Preallocation never extends the open file past `maxFileBytes`. */
  setLimits(segmentBytes: number, maxFileBytes: number): void {
    this.accumulator.segmentBytes = segmentBytes;
    this.#maxFileBytes = maxFileBytes;
  }

  syncStats(): SyncStats {
    return this.#syncScheduler.times.summarize();
  }

  /** Resolves once the journal has failed or closed, and has no I/O in flight. */
  get stopped(): Promise<void> {
    return this.#stopped.promise;
  }

  /** Begins a transaction of about `bytes`. The caller adds its records and commits, without yielding or throwing. */
  begin(bytes: number): Batch {
    if (this.failure !== undefined) throw this.failure;
    return this.accumulator.begin(bytes);
  }

  /** A `privileged` transaction may use the ballast. On a full disk the others are refused with STORE_FULL. */
  commit(batch: Batch, durability: Durability, privileged: boolean): Promise<void> {
    this.#schedule();
    return this.accumulator.commit(batch, durability, privileged);
  }

  /** Resolves once every transaction accepted so far is confirmed or refused. */
  async drain(): Promise<void> {
    if (this.failure !== undefined) throw this.failure;
    if (this.accumulator.bytes === 0 && this.#options.mirror?.isLeased !== false) return;
    const batch = this.accumulator.batches.at(-1) ?? this.begin(0);
    this.#schedule();
    await batch.commit(Durability.written, true).catch(ignore);
    if (this.#options.mirror !== undefined && this.failure !== undefined) throw this.failure as SpoolError;
  }

  /** Syncs every confirmed write, then runs `task`. No write starts until `task` is done. */
  withWritesPaused<T>(task: () => Promise<T>): Promise<T> {
    return this.#exclusively(async () => {
      await this.#writer.sync();
      return task();
    });
  }

  /** Resolves once the mirror, if there is one, has every confirmed write. Other writes go on meanwhile. */
  syncMirror(): Promise<void> | undefined {
    return this.#options.mirror?.sync().catch((error: unknown) => {
      this.fail(error);
      throw this.failure as SpoolError;
    });
  }

  /** Runs other work that uses the disk. It can delay a sync, so all syncs go to the thread pool meanwhile. */
  runBackgroundIo<T>(work: () => Promise<T>): Promise<T> {
    return this.#syncScheduler.adjustBackgroundIo(1, work);
  }

  /** Call it within `runBackgroundIo`, for a wait during which that work leaves the disk alone. */
  pauseBackgroundIo(wait: () => Promise<void>): Promise<void> {
    return this.#syncScheduler.adjustBackgroundIo(-1, wait);
  }

  /** The event loop has other work, so the next sync must not block it. */
  keepLoopFree(): void {
    this.#syncScheduler.forceAsyncSync = true;
  }

  /** Begins a new segment now, so that the open one can be reclaimed. */
  roll(): Promise<void> {
    return this.#exclusively(async () => {
      await this.#roll();
      if (!this.accumulator.batches.some((batch) => batch.startsSegment))
        this.accumulator.reproject(this.#writer.segment.size);
    });
  }

  /** Syncs, and truncates the open file after its last frame. */
  trim(): Promise<void> {
    return this.#exclusively(async () => {
      const writer = this.#writer;
      await (writer.fileBytes > writer.segment.size ? writer.trim() : writer.sync());
    });
  }

  /** Frees the disk space that recycling holds. This also erases the old messages in those files. */
  async stopRecycling(): Promise<void> {
    await this.recycler.discard();
    const { segment, fileBytes } = this.#writer;
    if (segment.isRecycled && fileBytes > segment.size) await this.trim();
  }

  /** Stops the journal for good. Pending and later calls reject. */
  fail(cause: unknown): void {
    if (this.failure !== undefined) return;
    const message =
      `The store in ${this.#options.directory} has stopped: ${describeThrown(cause)}. ` +
      'Writes in progress may or may not be stored. Reopen the store to recover.';
    const isExplained = cause instanceof SyncFailure || hasCode(cause, 'FENCED');
    this.#end(isExplained ? cause : new SpoolError('IO_FAILED', message, { cause }));
  }

  /** Throws if the store has stopped. Call it before writing files by name: the path may now lead to another store. */
  assertDirectoryUnchanged(): void {
    if (this.failure === undefined && this.#options.lock.hasMoved?.()) {
      this.fail(new Error('its directory was moved, removed or replaced while it was open'));
    }
    if (this.failure !== undefined) throw this.failure;
  }

  /** Requires: nothing is pending. */
  close(): void {
    if (this.failure === undefined) this.#end(new SpoolError('CLOSED', 'The store is closed.'));
  }

  #end(failure: SpoolError): void {
    this.failure = failure;
    this.#options.mirror?.stop(failure);
    if (!this.#busy) this.#stop(failure);
  }

  #stop(failure: SpoolError): void {
    this.#syncTimer?.cancel();
    this.#writer.file.close();
    this.#stopped.resolve();
    this.accumulator.rejectAll(failure);
    for (const task of this.#tasks.splice(0)) void task();
    if (failure.code !== 'CLOSED') this.#hooks.onFailure(failure);
  }

  #exclusively<T>(task: () => Promise<T>): Promise<T> {
    if (this.failure !== undefined) return Promise.reject(this.failure);
    const result = new Deferred<T>();
    this.#tasks.push(async () => {
      try {
        if (this.failure !== undefined) throw this.failure;
        result.resolve(await task());
      } catch (error) {
        if (error instanceof SyncFailure) this.fail(error);
        result.reject(this.failure ?? error);
      }
    });
    this.#schedule();
    return result.promise;
  }

  /** Waits one turn of the event loop, so that callers who were just confirmed can join the next batch. */
  #schedule(): void {
    if (this.#scheduled || this.#busy) return;
    this.#scheduled = true;
    this.#options.platform.clock.defer(this.#step);
  }

  readonly #step = (): void => {
    this.#scheduled = false;
    if (this.#busy || this.failure !== undefined) return;
    const task = this.#tasks.shift();
    this.#busy = true;
    const work = task === undefined ? this.#flushNext() : task();
    if (work === undefined) this.#finishStep();
    else void work.then(this.#finishStep);
  };

  readonly #finishStep = (): void => {
    this.#busy = false;
    if (this.failure !== undefined) this.#stop(this.failure);
    else if (this.accumulator.batches.length > 0 || this.#tasks.length > 0) this.#schedule();
  };

  /** A batch that must wait stays in the queue, where later transactions can still join it. */
  #flushNext(): Promise<void> | undefined {
    const { batches } = this.accumulator;
    if (batches.length === 0) return undefined;
    return this.#hooks.beforeWrite(batches[0]) ?? this.#flush(batches.shift() as Batch);
  }

  /** Never throws or rejects. Returns undefined if it finished synchronously. */
  #flush(batch: Batch): Promise<void> | undefined {
    if (batch.startsSegment) return this.#rollAndFlush(batch);
    try {
      const writer = this.#writer;
      const { segment } = writer;
      const { length } = batch;
      addSaltCopy(batch, segment);
      this.accumulator.count(batch.length - length);
      batch.expect(STOP_MARK_BYTES);
      const frames = batch.frames(segment.size);
      for (const frame of frames) sealFrame(batch.buffer, frame.at, segment, frame.position, writer.synced);
      const unsynced = segment.size + batch.length - writer.synced;
      const sync = unsynced > 0 && (this.#needsSync(batch) || unsynced > MAX_UNSYNCED_BYTES);
      const limit = Math.min(this.accumulator.segmentBytes, this.#maxFileBytes);
      const { mirror } = this.#options;
      if (mirror !== undefined) return this.#flushMirrored(mirror, batch, frames, sync, limit);
      const writing = writer.append(batch.buffer, batch.length, sync, limit);
      if (writing === undefined) return void this.#confirm(batch, frames, sync);
      return writing.then(
        () => this.#confirm(batch, frames, sync),
        (error: unknown) => this.#writeFailed(batch, error),
      );
    } catch (error) {
      return this.#writeFailed(batch, error);
    }
  }

  /** The upload begins after the local write, which a full disk may refuse, and runs beside the local sync. */
  async #flushMirrored(mirror: Mirror, batch: Batch, frames: Frame[], sync: boolean, limit: number): Promise<void> {
    const writer = this.#writer;
    const { number, size } = writer.segment;
    try {
      await writer.append(batch.buffer, batch.length, false, limit);
    } catch (error) {
      return this.#writeFailed(batch, error);
    }
    try {
      if (batch.length > 0) mirror.append(number, size, batch.buffer.subarray(0, batch.length));
      const upload = this.#needsSync(batch) || mirror.lagBytes > MAX_UNSYNCED_BYTES ? this.syncMirror() : undefined;
      upload?.catch(ignore);
      if (sync) await writer.sync(size + batch.length);
      await upload;
      while (!mirror.isLeased) await mirror.renewLease();
      this.#confirm(batch, frames, sync && upload !== undefined);
    } catch (error) {
      this.#abandon(batch, error);
    }
  }

  #needsSync({ durability }: Batch): boolean {
    if (durability === Durability.synced || !this.#hasSynced) return true;
    return durability === Durability.policy && this.#options.fsync === 'always';
  }

  #confirm(batch: Batch, frames: readonly Frame[], synced: boolean): void {
    try {
      if (this.failure !== undefined) throw this.failure;
      this.#writer.segment.size += batch.length;
      this.accumulator.bytes -= batch.length;
      if (synced) this.#hasSynced = true;
      else this.#syncLater();
      this.#hooks.onCommit(batch, frames);
    } catch (error) {
      return this.#abandon(batch, error);
    }
    batch.resolve();
    this.tailCache.keep(this.#writer.segment, frames);
  }

  #abandon(batch: Batch, cause: unknown): void {
    this.accumulator.batches.unshift(batch);
    this.fail(cause);
  }

  #syncLater(): void {
    const { fsync, platform } = this.#options;
    if (typeof fsync !== 'object' || this.#syncTimer !== undefined) return;
    this.#syncTimer = platform.clock.timer(fsync.interval, () => {
      this.#syncTimer = undefined;
      this.#exclusively(() => this.#writer.sync()).catch(ignore);
      this.syncMirror()?.catch(ignore);
    });
  }

  /** On a full disk, erases the partial write and retries privileged transactions. Other errors stop the journal. */
  async #writeFailed(batch: Batch, error: unknown): Promise<void> {
    try {
      if (!isNoRoom(error)) throw error;
      await this.#writer.trim();
    } catch (cause) {
      return this.#abandon(batch, cause);
    }
    const { ballast, directory } = this.#options;
    const refusal = toSpoolError(error, `write to ${directory}, as the disk is full`);
    ballast.noteFull(error);
    this.#hooks.onDiscard();
    this.accumulator.retainPrivileged(batch, refusal, (retry) => this.#hooks.copierInto(retry));
    this.accumulator.reproject(this.#writer.segment.size);
    this.#hooks.onRefusal();
    try {
      // The privileged transactions may fit by themselves. Ballast is released only if their retry fails too.
      if (!batch.isRetry || (await ballast.release(batch.length))) return;
    } catch (cause) {
      return this.fail(cause);
    }
    this.accumulator.rejectAll(refusal);
    this.#hooks.onDiscard();
    this.accumulator.reproject(this.#writer.segment.size);
    this.#hooks.onRefusal();
  }

  async #rollAndFlush(batch: Batch): Promise<void> {
    batch.startsSegment = false;
    try {
      if (this.#writer.segment.size > SEGMENT_HEADER_BYTES) await this.#roll();
    } catch (error) {
      if (error instanceof SyncFailure || this.#writer.segment.size > MAX_OVERRUN_BYTES) this.fail(error);
      if (this.failure !== undefined) return this.#abandon(batch, error);
      // The open segment is still sound, so it overruns its size until the next attempt.
      this.#hooks.onWarning(toSpoolError(error, `begin a new segment in ${this.#options.directory}`));
    }
    await this.#flush(batch);
  }

  /** The order matters: create and sync the new segment, end and sync the old one, then write to the new one. */
  async #roll(): Promise<void> {
    const { platform, directory, storeId, ballast, mirror } = this.#options;
    const old = this.#writer;
    this.assertDirectoryUnchanged();
    const [segment, file] = await ballast.retryOnNoSpace(SEGMENT_HEADER_BYTES, () =>
      createSegment(platform, directory, storeId, old.segment.number + 1, this.recycler.isReady),
    );
    try {
      const endFrame = await ballast.retryOnNoSpace(0, () => old.end());
      await old.trim();
      mirror?.append(old.segment.number, old.segment.size - endFrame.length, endFrame);
      mirror?.append(segment.number, 0, encodeSegmentHeader(segment, storeId));
    } catch (error) {
      file.close();
      this.fail(error);
      throw error;
    }
    old.file.close();
    this.#writer = this.#writerFor(segment, file, segment.size);
    if (segment.isRecycled && this.recycler.isReady) await this.#recycle();
    this.#hooks.onRoll(segment);
  }

  /** Swaps in the recycled file. Until the old segment has its end frame, recovery requires an empty new file. */
  async #recycle(): Promise<void> {
    const { segment, file } = this.#writer;
    try {
      const [recycled, bytes] = await this.recycler.replace(segment, file, this.#options.storeId);
      this.#writer = this.#writerFor(segment, recycled, bytes);
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  #writerFor(segment: Segment, file: DiskFile, fileBytes: number): SegmentWriter {
    const path = join(this.#options.directory, segment.name);
    return new SegmentWriter(segment, file, fileBytes, path, this.#syncScheduler);
  }
}

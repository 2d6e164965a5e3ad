import { join } from 'node:path';
import type { Journal } from '../../journal/journal.js';
import type { BallastFile } from '../../journal/write/ballast.js';
import { syncDirectory, writeFile } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { encodeIndex, indexName } from '../index/index-file.js';
import type { IndexedSegment } from '../index/indexed-segment.js';
import type { MessageReader } from '../read/message-reader.js';
import type { StoreState } from '../state/store-state.js';
import { type DiskQuota, segmentBytesOf } from '../write/disk-quota.js';
import { type CheckpointInfo, type PendingCheckpoint, beginCheckpoint } from './checkpoint.js';
import { writeCheckpoint } from './checkpoint-files.js';
import type { ObsoleteFiles } from './obsolete-files.js';

/** A checkpoint is worth writing once this many times its size has been written to the journal, or can be reclaimed. */
const CHECKPOINT_SPACING = 8;

interface CheckpointerOptions {
  readonly platform: Platform;
  readonly directory: string;
  readonly state: StoreState;
  readonly journal: Pick<Journal, 'withWritesPaused' | 'syncMirror' | 'assertDirectoryUnchanged'>;
  readonly ballast: BallastFile;
  readonly quota: DiskQuota;
  readonly reader: Pick<MessageReader, 'forget' | 'release'>;
  readonly obsolete: ObsoleteFiles;
}

/** Writes indexes and checkpoints. Requires: one call at a time. */
export class Checkpointer {
  /** The checkpoint that is being made. */
  pending: PendingCheckpoint | undefined = undefined;
  readonly #options: CheckpointerOptions;
  #last: CheckpointInfo & { readonly bytes: number };
  /** What a recovery would have to replay: the bytes confirmed since the last checkpoint. */
  #tailBytes: number = 0;
  /** Whether segments or indexes have changed since the last checkpoint. The journal does not record that. */
  #isStale: boolean = false;

  constructor(options: CheckpointerOptions, { sequence, clean }: CheckpointInfo, bytes: number) {
    this.#options = options;
    this.#last = { sequence, clean, bytes };
  }

  noteConfirmed(bytes: number): void {
    this.#tailBytes += bytes;
  }

  /** Whether a recovery would have to replay well over one segment. */
  get isBehind(): boolean {
    return this.#tailBytes > 1.5 * segmentBytesOf(this.#options.state);
  }

  /** Puts `rewrite`, or nothing, in the place of `old`. The next checkpoint makes the change durable. */
  replace(old: readonly IndexedSegment[], rewrite: IndexedSegment | undefined): void {
    const { state, reader, obsolete, quota } = this.#options;
    state.replace(old, rewrite);
    for (const indexed of old) {
      reader.forget(indexed);
      obsolete.add(indexed);
    }
    this.#isStale = true;
    quota.recount();
  }

  /** On a full disk an index stays in memory, because it is not worth the ballast. */
  async writeIndexes(): Promise<void> {
    const { platform, directory, state, reader, ballast, quota } = this.#options;
    for (const indexed of state.segments.slice(0, -1)) {
      if (indexed.indexBytes > 0) continue;
      const bytes = await encodeIndex(indexed, new TimeSlice(platform.clock));
      if (ballast.isShort && !ballast.hasRoomFor(bytes.length)) return;
      await writeFile(platform.disk, join(directory, indexName(indexed.segment)), bytes);
      indexed.indexBytes = bytes.length;
      reader.release(indexed);
      this.#isStale = true;
      quota.recount();
    }
  }

  /** With `eager`, any changed segment or index is reason enough, however large the checkpoint is. */
  async checkpointIfDue(eager: boolean, recycles: boolean = false): Promise<void> {
    const { state, obsolete } = this.#options;
    const worth = CHECKPOINT_SPACING * this.#last.bytes;
    const reclaims = !obsolete.isHeld && obsolete.bytes > (eager ? 0 : worth);
    const shortensRecovery = this.#isStale
      ? eager || this.#tailBytes >= worth
      : this.#tailBytes >= Math.max(worth, segmentBytesOf(state));
    if (reclaims || shortensRecovery) await this.checkpoint(false, recycles);
  }

  /** Does nothing if the last checkpoint is clean and still current. */
  async checkpointForClose(): Promise<void> {
    if (this.#isStale || this.#tailBytes > 0 || !this.#last.clean) await this.checkpoint(true);
  }

  async checkpoint(closing: boolean, recycles: boolean = false): Promise<void> {
    const { platform, directory, state, journal, ballast, quota, obsolete } = this.#options;
    const info = { sequence: this.#last.sequence + 1, clean: closing && state.isAtRest };
    let covered = 0;
    const pending = await journal.withWritesPaused(async () => {
      covered = this.#tailBytes;
      return (this.pending = beginCheckpoint(state, info, platform.clock));
    });
    const bytes = await pending.encode().finally(() => (this.pending = undefined));
    // Even if this attempt fails, the next one needs a higher sequence number, and must not be skipped.
    this.#last = { ...this.#last, sequence: info.sequence, clean: false };
    // What the mirror lacks must stay in the journal's tail, from which the next open uploads it.
    await journal.syncMirror();
    journal.assertDirectoryUnchanged();
    // The files that the checkpoint lists must be durable before the checkpoint is.
    if (this.#isStale) await syncDirectory(platform.disk, directory);
    await ballast.retryOnNoSpace(bytes.length, () => writeCheckpoint(platform.disk, directory, bytes));
    this.#last = { ...info, bytes: bytes.length };
    this.#isStale = false;
    this.#tailBytes -= covered;
    quota.noteFiles({ checkpoint: bytes.length });
    await obsolete.delete(recycles);
    quota.recount();
  }
}

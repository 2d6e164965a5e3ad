import { type Frame, positionAfter } from '../journal/format/frame.js';
import { FORMAT_VERSION, type Segment } from '../journal/format/segment.js';
import { Journal, type JournalOptions } from '../journal/journal.js';
import type { BallastFile } from '../journal/write/ballast.js';
import { type Batch, Durability } from '../journal/write/batch.js';
import type { Destination } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { SpoolError, hasCode, ignore } from '../model/errors.js';
import type { FsyncPolicy } from '../model/options.js';
import type { Damage, DiskStats, RecoveryStats, SyncStats } from '../model/stats.js';
import type { Clock } from '../platform/clock.js';
import type { DiskFile, Lock } from '../platform/disk.js';
import { ignoreNoRoom } from '../platform/files.js';
import { TimeSlice } from '../platform/time-slice.js';
import { TaskGroup } from '../util/task-group.js';
import type { Catalog, ReadonlyAckState, ReadonlyLog } from './api/catalog.js';
import { CRASH_KEY } from './api/commands.js';
import type { IndexIterator } from './api/index-iterator.js';
import { MAX_DESTINATIONS, type MessageStore, type RetainedSize, type StoreListener } from './api/message-store.js';
import { type SubscriberSet, WriteBatch } from './api/write-batch.js';
import { backUp } from './backup.js';
import { type Checkpoint, encodeCheckpoint } from './checkpoint/checkpoint.js';
import { Checkpointer } from './checkpoint/checkpointer.js';
import { ObsoleteFiles } from './checkpoint/obsolete-files.js';
import { type CompactionTrigger, runCompactionPass } from './compaction/compaction-pass.js';
import { CompactionScheduler } from './compaction/compaction-scheduler.js';
import { CompactionThrottler } from './compaction/compaction-throttler.js';
import { IndexedSegment } from './index/indexed-segment.js';
import { measureLiveData } from './live-data.js';
import { measureRetained, unackedBytes } from './read/backlog-bytes.js';
import { BlockIterator } from './read/block-iterator.js';
import { DamageLog } from './read/damage-log.js';
import { DedupKeys } from './read/dedup-keys.js';
import { findById } from './read/id-lookup.js';
import { MessageKeys } from './read/message-keys.js';
import { MessageReader, indexWarning } from './read/message-reader.js';
import { measureTornFiles, removeLeftoverFiles } from './recovery/leftover-files.js';
import type { Replica } from './replication.js';
import { Snapshots } from './snapshot.js';
import type { DestinationLog } from './state/destination-log.js';
import type { RemovalListener } from './state/ack-state.js';
import { StateMachine } from './state/state-machine.js';
import type { StoreState } from './state/store-state.js';
import { DiskQuota } from './write/disk-quota.js';
import { JournalWriter } from './write/journal-writer.js';
import { SteadyClock } from './write/steady-clock.js';

export type StoreConfig = Pick<JournalOptions, 'platform' | 'directory' | 'fsync' | 'blockingSync'>;

/** What recovery hands over. */
interface Recovered {
  readonly lock: Lock;
  readonly replica: Replica | undefined;
  readonly file: DiskFile;
  readonly ballast: BallastFile;
  readonly checkpoint: Checkpoint;
  readonly checkpointBytes: number;
  readonly stats: RecoveryStats;
}

/** An open store. It wires together the journal, the state, the reader, checkpoints and compaction. */
export class Store implements MessageStore {
  readonly clock: Clock;
  readonly steadyClock: SteadyClock;
  readonly fsync: FsyncPolicy;
  readonly isReadOnly: boolean;
  readonly recovery: RecoveryStats;
  readonly replica: Replica | undefined;
  readonly keys: MessageKeys;
  isSyncedForClose: boolean = false;

  readonly #state: StoreState;
  readonly #machine: StateMachine;
  readonly #writer: JournalWriter;
  readonly #reader: MessageReader;
  readonly #quota: DiskQuota;
  readonly #damage: DamageLog;
  readonly #dedupKeys: DedupKeys;
  readonly #config: StoreConfig;
  readonly #ballast: BallastFile;
  readonly #checkpointer: Checkpointer;
  readonly #scheduler: CompactionScheduler;
  readonly #snapshots: Snapshots;
  readonly #journal: Journal;
  readonly #lock: Lock;
  #listener: StoreListener | undefined = undefined;
  readonly #earlyWarnings: Error[] = [];
  readonly #backups: TaskGroup = new TaskGroup();
  #isStarted: boolean = false;
  #released: Promise<void> | undefined = undefined;

  constructor(options: StoreConfig, { lock, replica, file, ballast, checkpoint, checkpointBytes, stats }: Recovered) {
    const { platform, directory } = options;
    const { state } = checkpoint;
    const warn = (warning: Error): void => this.warn(warning);
    const journal = new Journal(
      { ...options, storeId: state.storeId, ballast, lock, mirror: replica },
      {
        beforeWrite: (batch) => this.#checkpointer.pending?.capture.beforeChange(this.#writer.logsChangedBy(batch)),
        onCommit: (batch, frames) => this.#confirm(batch, frames),
        onDiscard: () => this.#writer.forgetPending(),
        copierInto: (batch) => this.#writer.copierInto(batch),
        onRefusal: () => this.#listener?.refused(),
        onRoll: (segment) => this.#rolled(segment),
        onWarning: warn,
        onFailure: (error) => this.#listener?.failed(error, this.#release()),
      },
      state.open.segment,
      file,
    );
    this.clock = platform.clock;
    this.steadyClock = new SteadyClock(platform.clock, state.metadata, (reading) => {
      const batch = new WriteBatch().command(reading);
      // A clock reading is not worth the ballast.
      batch.isRefusable = true;
      if (this.failure === undefined) this.commit(batch, Durability.written).catch(ignore);
    });
    this.fsync = options.fsync;
    this.isReadOnly = platform.isReadOnly === true;
    this.recovery = stats;
    this.replica = replica;
    this.#state = state;
    this.#journal = journal;
    this.#lock = lock;
    this.#config = options;
    this.#ballast = ballast;
    const damage = (this.#damage = new DamageLog(state));
    const reader = (this.#reader = new MessageReader(platform.disk, directory, journal, {
      indexedSegment: (segment) => state.segments.find((indexed) => indexed.segment === segment) as IndexedSegment,
      indexRebuilt: (segment) => this.#indexRebuilt(segment),
      failed: (error, log) => damage.note(error, log),
    }));
    const keys = (this.keys = new MessageKeys(state, reader));
    this.#writer = new JournalWriter(journal, state, keys);
    const onRemoved: RemovalListener = (ackState, from, to, reason) => {
      if (ackState.log === state.dedup) return this.#dedupKeys.onRemoved();
      if (ackState === ackState.log.queue) keys.onRemoved(ackState.log, from, to);
      this.#listener?.removed(ackState, from, to, reason);
    };
    this.#machine = new StateMachine(state, onRemoved, (log, offset, hash) => keys.onAdded(log, offset, hash));
    const quota = (this.#quota = new DiskQuota(directory, state, journal, ballast, () => this.noteFull()));
    const obsolete = new ObsoleteFiles(platform.disk, directory, journal, quota);
    const files = { platform, directory, state, journal, ballast, reader, obsolete };
    const checkpointer = (this.#checkpointer = new Checkpointer({ ...files, quota }, checkpoint, checkpointBytes));
    const runPass = (trigger: CompactionTrigger, check: () => void): Promise<void> =>
      runCompactionPass({
        ...files,
        checkpointer,
        slice: new CompactionThrottler(this.clock, journal, quota),
        trigger,
        check,
        onDamage: (error) => damage.note(error),
      }).finally(() => replica?.noteCompaction(state.compactions));
    this.#scheduler = new CompactionScheduler({ clock: this.clock, directory, journal, ballast, quota, runPass, warn });
    this.#snapshots = new Snapshots(state, journal, obsolete, this.#scheduler);
    this.#dedupKeys = new DedupKeys(state.dedup, reader);
    checkpointer.noteConfirmed(stats.replayedBytes);
    quota.noteFiles({ checkpoint: checkpointBytes });
    quota.recount();
    replica?.attach({
      storeId: state.storeId,
      withSnapshot: (onFreeze, use) =>
        this.#snapshots.take(() => {
          onFreeze();
          // It is never clean, so whoever restores it skips offsets as after a crash.
          return encodeCheckpoint(state, { sequence: 0, clean: false }, this.clock);
        }, use),
      warn,
      fail: (error) => journal.fail(error),
    });
  }

  /** The last step of opening. On a full disk it skips what can wait. */
  async start(needsCheckpoint: boolean): Promise<void> {
    const { platform, directory } = this.#config;
    this.#quota.noteFiles({ torn: await measureTornFiles(platform.disk, directory) });
    if (this.isReadOnly) {
      await this.#scheduler.stop();
      return this.#recordCrash();
    }
    // This is the whole upgrade. Old segments are read as they are, and an earlier release refuses the new segment.
    if (this.#state.open.segment.version < FORMAT_VERSION) await this.#journal.roll();
    const cleanUp = async (): Promise<void> => {
      if (needsCheckpoint) {
        await this.#checkpointer.writeIndexes();
        await this.#checkpointer.checkpoint(false);
      }
      await removeLeftoverFiles(platform.disk, directory, this.#state);
    };
    await this.#scheduler.runExclusively(cleanUp).catch(ignoreNoRoom);
    await this.#recordCrash();
    await this.#scheduler.runExclusively(() => this.#ballast.restore()).catch(ignoreNoRoom);
    await this.#dedupKeys.load(new TimeSlice(this.clock));
    await this.keys.load(new TimeSlice(this.clock));
    await this.replica?.start();
    this.#isStarted = true;
    this.#scheduler.noteConfirmed(0);
  }

  /** A write has met a full disk or `maxBytes`. */
  noteFull(): void {
    if (this.#isStarted) this.#scheduler.noteRefusal();
  }

  listen(listener: StoreListener): void {
    this.#listener = listener;
    for (const warning of this.#earlyWarnings.splice(0)) listener.warning(warning);
    if (this.failure !== undefined) listener.failed(this.failure, this.#release());
  }

  get catalog(): Catalog {
    return this.#state;
  }

  get failure(): SpoolError | undefined {
    return this.#journal.failure;
  }

  get pendingBytes(): number {
    return this.#journal.accumulator.bytes;
  }

  commit(batch: WriteBatch, durability: Durability): Promise<void> {
    if (batch.dedupKeys > 0 && batch.kind !== 'settle') this.#dedupKeys.checkRoom(batch.dedupKeys);
    const mayUseBallast = batch.appends === undefined || this.#quota.admit(batch.bytes, batch.kind);
    return this.#writer.commit(batch, durability, mayUseBallast && !batch.isRefusable);
  }

  createLog(destination: Destination, temporary: boolean): ReadonlyLog {
    const state = this.#state;
    if (state.queues.size + state.topics.size < MAX_DESTINATIONS) {
      return this.#writer.declare({ log: state.nextLog, destination, temporary });
    }
    throw new SpoolError(
      'INVALID_ARGUMENT',
      `A store holds at most ${MAX_DESTINATIONS} destinations, and this one is full. Delete an unused destination with deleteDestination.`,
    );
  }

  async deleteLog(given: ReadonlyLog, batch: WriteBatch): Promise<void> {
    const log = given as DestinationLog;
    const write = this.commit(batch.command({ op: 'drop', log: log.id }), Durability.synced);
    this.#state.releaseName(log, log.end + this.pendingMessages(log));
    try {
      await write;
    } catch (error) {
      this.#state.claimName(log);
      throw error;
    }
  }

  pendingMessages(log: ReadonlyLog): number {
    return this.#writer.pendingMessages(log);
  }

  encodeAhead(subscribers: SubscriberSet): void {
    this.#writer.encodingOf(subscribers);
  }

  neverAdmits(bytes: number, kind: 'send' | 'move'): boolean {
    return this.#quota.neverAdmits(bytes, kind);
  }

  read(log: ReadonlyLog, offset: number, withBody: boolean = true): Envelope {
    return this.#reader.read(log as DestinationLog, offset, withBody);
  }

  scan(log: ReadonlyLog): IndexIterator {
    return new BlockIterator(log as DestinationLog, this.#reader);
  }

  findKey(key: string, hash: number, now: number): string | undefined {
    return this.#dedupKeys.find(key, hash, now);
  }

  findById(ackState: ReadonlyAckState, id: string): number[] {
    return findById(ackState, id, this.#reader);
  }

  findPending(log: ReadonlyLog, id: string): number | undefined {
    return this.#writer.findPending(log, id);
  }

  roomBytes(): number {
    return this.#quota.roomBytes(this.#config.platform.disk);
  }

  unackedBytes(ackState: ReadonlyAckState, from: number): number {
    return unackedBytes(ackState, from, this.#reader);
  }

  measureRetained(retained: ReadonlyAckState, maxBytes: number): Promise<RetainedSize> {
    return measureRetained(retained, maxBytes, this.#reader, new TimeSlice(this.clock, this));
  }

  damage(): Damage[] {
    return this.#damage.list();
  }

  keepLoopFree(): void {
    this.#journal.keepLoopFree();
  }

  drain(): Promise<void> {
    return this.#journal.drain();
  }

  async trim(): Promise<void> {
    await this.#journal.trim();
    if (this.#journal.recycler.isWanted) return;
    await this.#scheduler.runExclusively(() => this.#journal.stopRecycling());
    this.#quota.recount();
  }

  async compact(): Promise<void> {
    await this.drain();
    // A snapshot that is being uploaded would keep compaction from deleting anything.
    await this.replica?.catchUp();
    await this.#scheduler.compact();
    await this.replica?.catchUp();
  }

  backUp(target: string): Promise<void> {
    const { platform, directory } = this.#config;
    return this.#backups.add(this.drain().then(() => backUp(platform, directory, this.#snapshots, target)));
  }

  async diskStats(): Promise<DiskStats> {
    const live = await measureLiveData(this.#state, this.#reader, new TimeSlice(this.clock));
    return this.#quota.stats(this.#config.platform.disk, live);
  }

  syncStats(): SyncStats {
    return this.#journal.syncStats();
  }

  warn(warning: Error): void {
    if (this.#listener === undefined) this.#earlyWarnings.push(warning);
    else this.#listener.warning(warning);
  }

  abandon(cause: unknown): Promise<void> {
    this.#journal.fail(cause);
    return this.#release();
  }

  /** Without a last checkpoint, the next open recovers. */
  async close(isHandedOver: boolean = false): Promise<void> {
    if (this.failure !== undefined) return this.#release();
    try {
      await this.#backups.idle();
      await this.#scheduler.stop();
      await this.drain();
      if (this.isReadOnly) return;
      await this.replica?.finishUpkeep();
      await this.#journal.trim();
      this.isSyncedForClose = true;
      const last = this.#scheduler.runExclusively(async () => {
        await this.#journal.recycler.discard().catch(ignore);
        await this.#checkpointer.writeIndexes().catch(ignoreNoRoom);
        await this.#checkpointer.checkpointForClose();
      });
      await last.catch((error: Error) => (hasCode(error, 'STORE_FULL') ? undefined : this.warn(error)));
      await this.replica?.close(isHandedOver);
    } catch (error) {
      this.#journal.fail(error);
      throw this.#journal.failure as SpoolError;
    } finally {
      this.#journal.close();
      await this.#release();
    }
  }

  async #recordCrash(): Promise<void> {
    if (this.recovery.clean) return;
    const batch = new WriteBatch().command({ op: 'recovered', time: this.steadyClock.now() });
    if (!this.isReadOnly) batch.command({ op: 'memo', key: CRASH_KEY, value: `${this.clock.now()}` });
    await this.commit(batch, Durability.synced);
  }

  #release(): Promise<void> {
    return (this.#released ??= (async () => {
      await Promise.all([this.#scheduler.stop(), this.#journal.stopped]);
      this.#lock.release();
    })());
  }

  #confirm(batch: Batch, frames: readonly Frame[]): void {
    const state = this.#state;
    const { settings, nextLog } = state;
    const logs = state.logs.size;
    this.#writer.confirm(batch, frames, this.#machine, this.#config.platform.isParanoid === true);
    const grown = this.#machine.finish();
    this.#writer.noteGrown(grown);
    if (state.logs.size < logs + state.nextLog - nextLog) this.keys.forgetDeleted();
    if (frames.length === 0) return;
    if (state.settings !== settings) this.#quota.recount();
    const bytes = positionAfter(frames[frames.length - 1]) - frames[0].position;
    this.#checkpointer.noteConfirmed(bytes);
    this.#scheduler.noteConfirmed(bytes);
    this.#listener?.confirmed(grown);
  }

  #rolled(segment: Segment): void {
    this.#state.open.seal();
    this.#state.segments.push(new IndexedSegment(segment));
    this.#quota.recount();
    this.#scheduler.noteRolled(this.#checkpointer.isBehind);
  }

  #indexRebuilt(indexed: IndexedSegment): void {
    indexed.indexBytes = 0;
    this.warn(indexWarning(this.#config.directory, indexed.segment));
    this.#scheduler.request('busy');
  }
}

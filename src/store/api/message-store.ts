import { Durability } from '../../journal/write/batch.js';
import type { Destination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import type { SpoolError } from '../../model/errors.js';
import type { FsyncPolicy } from '../../model/options.js';
import type { Damage, DiskStats, RecoveryStats, SyncStats } from '../../model/stats.js';
import type { Clock } from '../../platform/clock.js';
import type { Catalog, ReadonlyAckState, ReadonlyLog } from './catalog.js';
import type { Reason } from './commands.js';
import type { IndexIterator } from './index-iterator.js';
import type { KeyIndex } from './key-index.js';
import type { ReplicaStatus } from './replica-status.js';
import type { SubscriberSet, WriteBatch } from './write-batch.js';

export { Durability };

export const MAX_DESTINATIONS = 100_000;

export interface RetainedSize {
  readonly bytes: number;
  /** Without the messages below this offset, the rest are within the limit. It follows the last of those, or is 0. */
  readonly excessEnd: number;
}

export interface StoreListener {
  /** Records have taken effect, and these logs have gained messages. */
  confirmed(grown: readonly ReadonlyLog[]): void;
  /** The offsets from `from` up to, but not including, `to` have been removed from `ackState`. */
  removed(ackState: ReadonlyAckState, from: number, to: number, reason: Reason): void;
  /** The disk is full, and every pending transaction that was not privileged has been refused. */
  refused(): void;
  warning(warning: Error): void;
  /** The store has stopped. Its lock is free once `released` resolves. */
  failed(error: SpoolError, released: Promise<void>): void;
}

/** A clock that does not follow when the wall clock is set, and goes on across restarts. */
export interface DurableClock {
  now(): number;
  /** Call it before storing a time of this clock. */
  save(now?: number): void;
  /** Saves a reading if the wall clock was set, so that the next run does not count the jump as elapsed time. */
  saveIfWallClockSet(): void;
}

/** All that the broker may see of a store. Every change is a record in the log. */
export interface MessageStore {
  readonly catalog: Catalog;
  readonly clock: Clock;
  /** The time of back-offs and dedup windows. */
  readonly steadyClock: DurableClock;
  readonly fsync: FsyncPolicy;
  /** Whether changes stay in memory only. The broker must then expire no messages. */
  readonly isReadOnly: boolean;
  /** Set once the store has failed or closed. */
  readonly failure: SpoolError | undefined;
  /** Set once `close` has synced every write. A later failure loses nothing. */
  readonly isSyncedForClose: boolean;
  listen(listener: StoreListener): void;

  /**
   * Applies all of `batch` or none of it, in the order of the calls. It takes effect just before the promise resolves.
   * Throws BUSY or STORE_FULL if it is refused at once. Commits that share a write may share their promise.
   */
  commit(batch: WriteBatch, durability: Durability): Promise<void>;
  /** Commits the declaration of a new log, which can be used at once. Requires: the destination has none. */
  createLog(destination: Destination, temporary: boolean): ReadonlyLog;
  /**
   * Commits `batch` together with the deletion of a log, and syncs. The name is free at once, and a new log of that name
   * begins above all offsets of this one. Requires: no message is added to the log from now on.
   */
  deleteLog(log: ReadonlyLog, batch: WriteBatch): Promise<void>;
  /** Resolves once every commit accepted so far has taken effect or been refused. */
  drain(): Promise<void>;
  /** The size of the commits that are accepted and not yet confirmed. */
  readonly pendingBytes: number;
  pendingMessages(log: ReadonlyLog): number;
  /** Encodes the set now, so that a later commit need not. */
  encodeAhead(subscribers: SubscriberSet): void;
  /** Whether `maxBytes` may refuse `bytes` even after every message has been consumed. */
  neverAdmits(bytes: number, kind: 'send' | 'move'): boolean;
  /** The most that the store could take: its `maxBytes`, or what it takes now and what is free on its disk. */
  roomBytes(): number;
  /** The size of the messages that wait in `ackState`, from the offset `from` on. May throw CORRUPT. */
  unackedBytes(ackState: ReadonlyAckState, from: number): number;
  measureRetained(retained: ReadonlyAckState, maxBytes: number): Promise<RetainedSize>;
  /** Has the next sync run on the thread pool, because the event loop has other work. */
  keepLoopFree(): void;

  /** Requires: some backlog of `log` holds the message. Without `withBody`, the envelope's body is empty. */
  read(log: ReadonlyLog, offset: number, withBody?: boolean): Envelope;
  scan(log: ReadonlyLog): IndexIterator;
  /** The id of the confirmed message that `key` stands for, if its window is still open at `now`. */
  findKey(key: string, hash: number, now: number): string | undefined;
  /** The offsets at which a backlog of a queue's log holds this id, oldest first. May throw CORRUPT. */
  findById(ackState: ReadonlyAckState, id: string): number[];
  /** The offset that a message with this id will have, if its commit is accepted and not yet confirmed. */
  findPending(log: ReadonlyLog, id: string): number | undefined;
  readonly keys: KeyIndex;

  compact(): Promise<void>;
  /** Frees preallocated and recycled space, which could by itself exceed a `maxBytes` that was just lowered. */
  trim(): Promise<void>;
  backUp(target: string): Promise<void>;
  readonly recovery: RecoveryStats;
  readonly replica: ReplicaStatus | undefined;
  diskStats(): Promise<DiskStats>;
  syncStats(): SyncStats;
  /** What reads have met, in the files that are still needed. */
  damage(): Damage[];
  /** Stops the store after an internal error. Resolves once its lock is free. */
  abandon(cause: unknown): Promise<void>;
  /** Rejects only if what was accepted could not be synced. With `isHandedOver`, another process opens it next. */
  close(isHandedOver?: boolean): Promise<void>;
}

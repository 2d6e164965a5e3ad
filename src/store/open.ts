import { join } from 'node:path';
import { SEGMENT_HEADER_BYTES, STORE_ID_BYTES } from '../journal/format/segment.js';
import { BallastFile } from '../journal/write/ballast.js';
import { createSegment } from '../journal/write/create-segment.js';
import { SpoolError } from '../model/errors.js';
import type { Progress } from '../model/options.js';
import type { RecoveryStats } from '../model/stats.js';
import { LOCK_NAME } from '../platform/access.js';
import type { Lock } from '../platform/disk.js';
import { toSpoolError } from '../platform/files.js';
import { encodeCheckpoint } from './checkpoint/checkpoint.js';
import { readCheckpoints, writeCheckpoint } from './checkpoint/checkpoint-files.js';
import { checkHoldsStore, explainPath, holdsNothing, lockDirectory, noStore, syncAncestors } from './directory.js';
import { REPLICA_NAME, kindOfFile } from './format/file-names.js';
import { IndexedSegment } from './index/indexed-segment.js';
import { indexWarning } from './read/message-reader.js';
import { Recovery } from './recovery/recovery.js';
import { truncateTornTail } from './recovery/truncate-tail.js';
import type { Replica } from './replication.js';
import { StoreState } from './state/store-state.js';
import { Store, type StoreConfig } from './store.js';

/** `directory` must be an absolute path. */
export interface StoreOptions extends StoreConfig {
  readonly lockTimeout: number;
  readonly create: boolean;
  readonly onProgress?: (progress: Progress) => void;
  /** Called as soon as the lock is taken, and just before it is released. */
  readonly onLock?: () => Promise<void> | undefined;
  readonly onUnlock?: () => void;
  /** Called under the lock, before the store is read. It may put another state of the store into the directory. */
  readonly openReplica?: (() => Promise<Replica | undefined>) | undefined;
}

/** Creates the directory if that is allowed. Resolves with an id that is the same for every path to it. */
export async function findDirectory({ platform, directory, create }: StoreOptions): Promise<string> {
  try {
    if (create) await platform.disk.makeDirectory(directory);
    await platform.disk.list(directory);
    return await platform.disk.identify(directory);
  } catch (error) {
    throw toSpoolError(explainPath(error, directory), `open the store in ${directory}`);
  }
}

/** Locks the directory, and creates or recovers the store in it. Requires: the directory exists. */
export async function openStore(options: StoreOptions): Promise<Store> {
  const { platform, directory } = options;
  let lock: Lock | undefined;
  let replica: Replica | undefined;
  try {
    await platform.disk.checkWritable(directory).catch((error: unknown) => {
      throw toSpoolError(error, `open the store in ${directory}, which is read-only for this process`);
    });
    await checkMayLock(options);
    const held = await lockDirectory(platform.disk, platform.clock, directory, options.lockTimeout);
    lock = {
      ...held,
      release() {
        options.onUnlock?.();
        held.release();
      },
    };
    await options.onLock?.();
    replica = await options.openReplica?.();
    if (await holdsNothing(platform.disk, directory)) await createStore(options);
    return await recoverStore(options, lock, replica);
  } catch (cause) {
    const error = toSpoolError(cause, `open the store in ${directory}`);
    await replica?.release(error);
    lock?.release();
    throw error;
  }
}

/** Locking creates a file, so refuse a directory that holds no store before locking it. */
async function checkMayLock({ platform, directory, create }: StoreOptions): Promise<void> {
  const names = await platform.disk.list(directory);
  if (names.some((name) => name === LOCK_NAME || name === REPLICA_NAME || kindOfFile(name) === 'checkpoint')) return;
  if (await holdsNothing(platform.disk, directory)) {
    if (create) return;
    throw noStore(directory);
  }
  checkHoldsStore(directory, await platform.disk.list(directory));
  const { checkpoint, damage } = await readCheckpoints(platform, directory);
  if (checkpoint === undefined) throw damage[0];
}

async function createStore({ platform, directory, create }: StoreOptions): Promise<void> {
  if (!create) throw noStore(directory);
  await syncAncestors(platform.disk, directory);
  const state = new StoreState(platform.randomBytes(STORE_ID_BYTES).toString('hex'));
  const [segment, file] = await createSegment(platform, directory, state.storeId, 1);
  file.close();
  state.segments.push(new IndexedSegment(segment));
  const bytes = await encodeCheckpoint(state, { sequence: 0, clean: true }, platform.clock);
  await writeCheckpoint(platform.disk, directory, bytes);
}

async function recoverStore(options: StoreOptions, lock: Lock, replica: Replica | undefined): Promise<Store> {
  const { platform, directory } = options;
  const started = platform.clock.monotonic();
  const names = await platform.disk.list(directory);
  checkHoldsStore(directory, names);
  const copies = await readCheckpoints(platform, directory);
  const { checkpoint } = copies;
  if (checkpoint === undefined) throw copies.damage[0];
  const recovery = new Recovery(platform, directory, checkpoint.state, options.onProgress);
  await recovery.run(names);

  // Recovery found no fatal damage. No file has been changed before this point.
  let store: Store | undefined = undefined;
  const ballast = new BallastFile(platform, directory, () => store?.noteFull());
  const { file, cutFile } = await truncateTornTail(platform.disk, directory, ballast, recovery.tails);
  const { segment, tail } = recovery.tails[recovery.tails.length - 1];
  const { replayedBytes } = recovery;
  const clean = checkpoint.clean && replayedBytes === 0;
  const rebuiltIndexes = recovery.rebuilt.length;
  const stats: RecoveryStats = { clean, duration: 0, replayedBytes, cutBytes: tail.tornBytes, rebuiltIndexes };
  if (cutFile !== undefined && !platform.isReadOnly) stats.cutFile = cutFile;
  const keptAside = replica?.keptAside;
  if (keptAside !== undefined) [stats.cutBytes, stats.cutFile] = [keptAside.bytes, keptAside.file];
  store = new Store(options, { lock, replica, file, ballast, checkpoint, checkpointBytes: copies.bytes, stats });
  try {
    for (const rebuilt of recovery.rebuilt) store.warn(indexWarning(directory, rebuilt));
    // A crash while the store was being created leaves only one checkpoint, which needs no warning.
    const isUnused = segment.number === 1 && segment.size === SEGMENT_HEADER_BYTES;
    for (const { path, finding } of isUnused ? [] : copies.damage) {
      store.warn(
        new SpoolError('CORRUPT', `${path} was replaced from the other checkpoint: ${finding}. Nothing was lost.`),
      );
    }
    if (tail.tornBytes > 0 && !platform.isReadOnly) {
      const kept =
        cutFile === undefined ? 'There was no room to keep those bytes' : `Those bytes are kept in ${cutFile}`;
      const where = `${join(directory, segment.name)} at byte ${tail.end}`;
      store.warn(new Error(`A torn tail of ${tail.tornBytes} bytes was cut from ${where}. ${kept}.`));
    }
    if (keptAside !== undefined) {
      const what = `${directory} was restored from its replica, which lacks ${keptAside.bytes} bytes that the directory had`;
      store.warn(new Error(`${what}. They are kept in ${keptAside.file}.`));
    }
    await store.start(!copies.agree || rebuiltIndexes > 0);
  } catch (error) {
    await store.abandon(error);
    throw error;
  }
  stats.duration = platform.clock.monotonic() - started;
  return store;
}

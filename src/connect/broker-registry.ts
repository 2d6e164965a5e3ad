import { type Broker, type RefCount, createBroker } from '../broker/broker.js';
import { DONE } from '../util/deferred.js';
import { ignore } from '../model/errors.js';
import type { ConnectOptions, ReplicaOptions } from '../model/options.js';
import type { Provider } from '../model/provider.js';
import type { Platform } from '../platform/platform.js';
import { checkSameReplica, openReplica } from '../replica/open/open-replica.js';
import { type StoreOptions, findDirectory, openStore } from '../store/open.js';
import type { IpcServer } from './ipc-server.js';
import { explainLocked, noteClosed, noteOpen } from './module-copies.js';
import { livenessIn, removeDeadLocks } from './member-lock.js';

/** Other processes do not keep a store open: one of them takes it over. */
const UNCOUNTED: RefCount = { enter: ignore, beginLeave: ignore, leave: () => DONE, areAllLeaving: false };

/** The open stores of this thread, by the identity of their directories. */
const registry = new WeakMap<Platform, Map<string, BrokerHandle>>();

/** One open store, and the count of the connections in this thread that share it. */
class BrokerHandle implements RefCount {
  readonly broker: Promise<Broker>;
  /** Set once the store takes no more connections. Resolves when its lock is free and it has left the registry. */
  ending: Promise<void> | undefined = undefined;
  #refCount: number = 0;
  #leaving: number = 0;
  #server: IpcServer | undefined;
  #shared: Promise<void> | undefined = undefined;
  readonly #delist: () => void;
  readonly #options: StoreOptions;

  constructor(options: StoreOptions, server: IpcServer | undefined, delist: () => void) {
    this.#delist = delist;
    this.#options = options;
    this.#server = server;
    const opening = openStore({ ...options, onLock: () => server?.listen(), onUnlock: () => this.#server?.close() });
    this.broker = opening.then(async (store) => {
      try {
        const liveness = livenessIn(options.platform.disk, options.directory);
        return await createBroker(store, options.platform, liveness, (released) => this.#end(released));
      } catch (error) {
        await store.abandon(error);
        throw error;
      }
    });
    this.broker.catch(() => this.#end(Promise.resolve()));
  }

  /** Serves the store through the first server that was offered. Requires: `broker` is this handle's. */
  share(broker: Broker, offered: IpcServer): Promise<void> {
    const server = (this.#server ??= offered);
    return (this.#shared ??= server.listen().then(async () => {
      await removeDeadLocks(this.#options.platform.disk, this.#options.directory);
      server.accept(broker.connect({}, UNCOUNTED));
    }));
  }

  enter(): void {
    this.#refCount++;
  }

  beginLeave(): void {
    this.#leaving++;
  }

  get areAllLeaving(): boolean {
    return this.#leaving === this.#refCount;
  }

  async leave(): Promise<void> {
    this.#leaving--;
    if (--this.#refCount > 0 || this.ending !== undefined) return this.ending;
    const closing = this.broker.then(async (broker) => {
      await this.#server?.drain();
      await broker.close();
    });
    this.#end(closing);
    await closing;
  }

  #end(released: Promise<void>): void {
    this.ending ??= released.catch(ignore).then(this.#delist);
  }
}

/**
 * Opens the store in `directory`, or joins it if this thread has it open. With a `server`, the store is shared from then
 * on. It waits for a replica's holder on another machine until `standbyUntil`, on the monotonic clock.
 */
export async function openEmbedded(
  platform: Platform,
  directory: string,
  options: ConnectOptions,
  server?: IpcServer,
  standbyUntil: number = platform.clock.monotonic() + (options.lockTimeout ?? 0),
): Promise<Provider> {
  const { fsync = 'always', blockingSync = true, lockTimeout = 0, create = true, onProgress } = options;
  const replica = options.replica as ReplicaOptions | null | undefined;
  const storeOptions: StoreOptions = {
    ...{ platform, directory, fsync, blockingSync, lockTimeout, onProgress },
    // With a replica the store may be in the bucket, and `openReplica` finds out.
    create: create || Boolean(replica),
    openReplica: platform.isReadOnly
      ? undefined
      : () => openReplica({ platform, directory, replica, create, deadline: standbyUntil, onProgress }),
  };
  const identity = await findDirectory(storeOptions);
  const open = registry.get(platform) ?? new Map<string, BrokerHandle>();
  registry.set(platform, open);
  while (open.get(identity)?.ending !== undefined) await open.get(identity)?.ending;
  const handle =
    open.get(identity) ??
    new BrokerHandle(storeOptions, server, () => {
      open.delete(identity);
      noteClosed(identity);
    });
  open.set(identity, handle);

  handle.enter();
  try {
    const broker = await handle.broker.catch((error: unknown) =>
      Promise.reject(explainLocked(error, directory, identity)),
    );
    checkSameReplica(platform.disk, directory, replica);
    noteOpen(identity);
    if (options.clientId !== undefined) await broker.releaseDead();
    const provider = broker.connect({ clientId: options.clientId }, handle);
    try {
      await provider.configure(options, options.fsync);
      if (server !== undefined) await handle.share(broker, server);
    } catch (error) {
      await provider.close();
      throw error;
    }
    return provider;
  } finally {
    handle.beginLeave();
    await handle.leave().catch(ignore);
  }
}

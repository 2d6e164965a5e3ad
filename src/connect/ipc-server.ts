import type { Socket } from 'node:net';
import { HEAP_LIMIT_BYTES } from '../util/heap.js';
import { DONE } from '../util/deferred.js';
import { SpoolError, describeThrown, ignore } from '../model/errors.js';
import { MAX_TRANSACTION_BYTES, type Provider } from '../model/provider.js';
import type { Disk } from '../platform/disk.js';
import type { LocalIpc } from '../platform/local-ipc.js';
import { Channel } from '../server/channel.js';
import { ConnectionManager } from '../server/connection-manager.js';
import { resolveLimits } from '../server/limits.js';
import { stompWithRpc } from '../protocols/rpc/server/handshake.js';
import { answerFileOf, asMember } from './member-lock.js';

/** A process that can reach the socket could also open the store, so only the store's own limits apply. */
const UNLIMITED = 2 ** 30;
const SETTINGS = {
  users: undefined,
  maxMessageBytes: MAX_TRANSACTION_BYTES,
  limits: {
    ...resolveLimits(0, { frameBytes: UNLIMITED, subscriptions: UNLIMITED, connectTimeout: UNLIMITED }),
    heldBytes: Infinity,
    // The next holder keeps what the clients hold, so there is nothing to wait for.
    drainTimeout: 0,
    // Other processes may fill half of the heap, and not only an eighth.
    memoryBytes: 4 * HEAP_LIMIT_BYTES,
  },
};

/** Listens for the other processes that share the store. It does so only while the lock is held, and keeps no process alive. */
export class IpcServer {
  readonly #ipc: LocalIpc;
  readonly #disk: Disk;
  readonly #directory: string;
  /** Clients that connected while the store was being opened or closed. */
  readonly #waiting: Set<Socket> = new Set();
  #opened: Promise<void> | undefined = undefined;
  #stopListening: (() => void) | undefined = undefined;
  #connections: ConnectionManager | undefined = undefined;

  constructor(ipc: LocalIpc, disk: Disk, directory: string) {
    this.#ipc = ipc;
    this.#disk = disk;
    this.#directory = directory;
  }

  /** Shows that the store is shared. Clients wait until `accept`. A second call does nothing. */
  listen(): Promise<void> {
    return (this.#opened ??= this.#bind());
  }

  /** Serves each client with a sibling of `provider`. Requires: `listen` has resolved. */
  accept(provider: Provider): void {
    const forMembers: Provider = { ...provider, sibling: (identity) => provider.sibling(asMember(identity)) };
    const protocol = stompWithRpc((resumeKey) => answerFileOf(this.#disk, this.#directory, resumeKey));
    this.#connections = new ConnectionManager(forMembers, SETTINGS, protocol);
    for (const socket of this.#waiting) this.#admit(this.#connections, socket);
    this.#waiting.clear();
  }

  /** Disconnects all clients gracefully. Never rejects. */
  drain(): Promise<void> {
    return this.#connections?.close() ?? DONE;
  }

  /** Called just before the lock is released. */
  close(): void {
    if (this.#stopListening === undefined) return;
    this.#stopListening();
    this.#stopListening = undefined;
    this.#connections?.abort(new SpoolError('CLOSED', 'The shared store has stopped.'));
    for (const socket of this.#waiting) socket.destroy();
  }

  async #bind(): Promise<void> {
    try {
      this.#stopListening = await this.#ipc.listen(this.#directory, (socket) => this.#arrive(socket));
    } catch (cause) {
      const message = `Cannot share ${this.#directory}, which needs a Unix socket or a named pipe: ${describeThrown(cause)}.`;
      throw new SpoolError('IO_FAILED', message, { cause });
    }
  }

  #arrive(socket: Socket): void {
    socket.on('error', ignore).unref();
    if (this.#connections !== undefined && !this.#connections.isClosing) return this.#admit(this.#connections, socket);
    this.#waiting.add(socket.on('close', () => this.#waiting.delete(socket)));
  }

  #admit(connections: ConnectionManager, socket: Socket): void {
    if (socket.readable) connections.accept(new Channel(socket), UNLIMITED);
    else socket.destroy();
  }
}

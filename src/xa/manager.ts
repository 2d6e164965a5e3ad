import { HandlerTransaction } from '../client/consume/transaction.js';
import { HandlerMarker, SharedWait, awaitUnlessDeadlocked } from '../client/deadlock.js';
import type {
  BatchOptions,
  Claim,
  Connection,
  Listener,
  ListenOptions,
  Message,
  Transaction,
} from '../client/types.js';
import { checkSignal, checkWait, onWaitEnd } from '../client/wait.js';
import { checkInteger, checkOptions, invalid } from '../model/checks.js';
import type { Target } from '../model/destination.js';
import { ignore, SpoolError } from '../model/errors.js';
import type { Wait } from '../model/options.js';
import { nodeClock } from '../platform/node-clock.js';
import { TaskGroup } from '../util/task-group.js';
import { nextTick } from '../util/timers.js';
import { Coordinator, type ManagerContext, type Work } from './coordinator.js';
import { wrapError } from './errors.js';
import { checkResources, ResourceSet } from './resource-set.js';
import { bindDatabases, claimName, reportInherited, unbindDatabases } from './ownership.js';
import { reconcile } from './reconcile.js';
import { RecoveryScheduler } from './recovery-scheduler.js';
import type { Handles, Resource } from './resource.js';
import type { GlobalTransaction, SignalSource, StoreBranch } from './handler-scope.js';
import { checkManagerName, Xids } from './xid.js';

/** The options of `TransactionManager.open`. */
export interface ManagerOptions {
  /**
   * Identifies the manager across restarts. Default `'default'`. Only one manager with a name may be open on a store,
   * so give each process its own name.
   */
  name?: string;
  /**
   * Milliseconds between background passes that delete commit markers and look for leftover prepared transactions.
   * Default 1,000.
   */
  recoveryInterval?: number;
  /** Aborts `open` while it waits for a database session that is still committing. */
  signal?: AbortSignal;
}

/** The databases of a manager, by name, such as `{ db: postgres(pool) }`. */
export type Resources = Record<string, Resource>;

const OPTIONS = new Set(['name', 'recoveryInterval', 'signal']);
const DEFAULT_NAME = 'default';
/** setTimeout takes any longer delay for 1 ms. */
const MAX_INTERVAL_MS = 2 ** 31 - 1;

/** Commits messages and database updates together, or not at all. Create one with `TransactionManager.open`. */
export class TransactionManager<R extends Resources = Resources> implements AsyncDisposable {
  /** The `name` from the options. */
  readonly name: string;
  readonly #connection: Connection;
  readonly #claim: Claim;
  readonly #context: ManagerContext;
  readonly #xids: Xids;
  readonly #recovery: RecoveryScheduler;
  readonly #listeners = new Set<Promise<Listener>>();
  readonly #runs = new Set<(reason: unknown) => void>();
  readonly #active = new TaskGroup();
  readonly #marker = new HandlerMarker();
  #closing: Promise<void> | undefined;

  private constructor(connection: Connection, name: string, claim: Claim, resourceSet: ResourceSet, interval: number) {
    this.name = name;
    this.#connection = connection;
    this.#claim = claim;
    this.#context = { resourceSet, xa: connection.xa, warn: warningEmitter(connection) };
    this.#xids = new Xids(connection.storeId, name);
    this.#recovery = new RecoveryScheduler(() => reconcile(connection.xa, resourceSet.participants, this.#xids), {
      interval,
      always: resourceSet.twoPhase,
      warn: this.#context.warn,
    });
  }

  /**
   * Opens a manager. It first finishes every transaction that an earlier manager with this name left in doubt.
   *
   * Rejects with `CONFLICT` if the name is in use, or was last used with another database. Rejects with `UNSUPPORTED`
   * or `UNAUTHORIZED` if a database lacks a setting or privilege.
   */
  static async open<R extends Resources>(
    connection: Connection,
    resources: R,
    options: ManagerOptions = {},
  ): Promise<TransactionManager<R>> {
    checkConnection(connection);
    checkResources(resources);
    checkOptions("a transaction manager's options", options, OPTIONS);
    const { name = DEFAULT_NAME, recoveryInterval = 1000, signal } = options;
    checkManagerName(name);
    checkInteger('recoveryInterval', recoveryInterval, 1, MAX_INTERVAL_MS);
    checkSignal(signal);

    const claim = await claimName(connection, name);
    const warn = warningEmitter(connection);
    let resourceSet: ResourceSet | undefined;
    try {
      resourceSet = await ResourceSet.open(resources, warn);
      await bindDatabases(connection, name, resourceSet);
      await reportInherited(connection, name, warn);
      const manager = new TransactionManager<R>(connection, name, claim, resourceSet, recoveryInterval);
      await manager.#recovery.start(signal);
      return manager;
    } catch (error) {
      resourceSet?.close();
      await claim.release().catch(ignore);
      throw error;
    }
  }

  /**
   * Lets the next manager with this name use other databases. No manager with the name may be open, and none of its
   * transactions may be in doubt.
   */
  static async forget(connection: Connection, name: string = DEFAULT_NAME): Promise<void> {
    checkConnection(connection);
    await unbindDatabases(connection, name);
  }

  /**
   * Runs `handler` in a transaction, commits its sends and database updates, and resolves with its result.
   *
   * After `IN_DOUBT`, recovery decides the outcome, so do not repeat the work without checking. After any other error,
   * nothing was committed.
   */
  async run<T>(
    handler: (tx: GlobalTransaction, handles: Handles<R>) => T | PromiseLike<T>,
    wait: Wait = {},
  ): Promise<T> {
    this.#checkUsable(handler);
    checkWait(wait);
    wait.signal?.throwIfAborted();
    const session = this.#connection.createSession('transacted');
    const controller = new AbortController();
    const coordinator = this.#begin(session, controller);
    const abort = (reason: unknown): void => {
      coordinator.abort(reason);
      controller.abort(reason);
    };
    const stopWaiting = onWaitEnd(nodeClock, 'The transaction', wait, abort);
    this.#runs.add(abort);
    try {
      const result = await this.#marker.mark(coordinator.run(handler as Work<T>, 0));
      await coordinator.commitStore();
      return result;
    } finally {
      this.#retire(coordinator);
      this.#runs.delete(abort);
      stopWaiting();
      await session.close().catch(ignore);
    }
  }

  /**
   * Like `Connection.listen`. The handler's database updates commit together with the acknowledgement and the sends.
   */
  listen<Body>(
    from: Target<Body>,
    handler: (message: Message<Body>, tx: GlobalTransaction, handles: Handles<R>) => unknown,
    options?: ListenOptions,
  ): Promise<Listener> {
    return this.#listen(handler, options, (managed) => this.#connection.listen(from, managed, options));
  }

  /** Like `Connection.listenBatch`, with the database updates in each batch's transaction. */
  listenBatch<Body>(
    from: Target<Body>,
    handler: (messages: Message<Body>[], tx: GlobalTransaction, handles: Handles<R>) => unknown,
    options: BatchOptions,
  ): Promise<Listener> {
    return this.#listen(handler, options, (managed) => this.#connection.listenBatch(from, managed, options));
  }

  /**
   * Closes the manager's listeners, waits for running transactions, and frees the name. When `timeout` or `signal` ends
   * the wait, handlers are aborted and rolled back. The connection and the databases stay open.
   */
  close(wait: Wait = {}): Promise<void> {
    return awaitUnlessDeadlocked(nodeClock, this.#closeWithin(wait), () => [this.#marker]);
  }

  /** Calls `close`, for `await using`. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #listen<Input>(
    handler: (input: Input, tx: GlobalTransaction, handles: Handles<R>) => unknown,
    options: Pick<ListenOptions, 'concurrency' | 'pipeline'> | undefined,
    listen: (managed: (input: Input, tx: Transaction) => unknown) => Promise<Listener>,
  ): Promise<Listener> {
    this.#checkUsable(handler);
    if (options?.pipeline)
      throw invalid('pipeline', 'left out, because a transaction manager does not support it', options.pipeline);
    // Concurrent handlers keep no order, so a handler's slot need not wait for the store's commit.
    const pendingCommits =
      options?.concurrency === undefined || options.concurrency === 1 ? undefined : new TaskGroup();
    const starting = listen((input, tx) => {
      const work: Work<unknown> = (scope, handles) => handler(input, scope, handles as Handles<R>);
      return this.#marker.mark(this.#handle(tx, work, Array.isArray(input) ? input.length : 1, pendingCommits));
    });
    this.#listeners.add(starting);
    const leave = (): boolean => this.#listeners.delete(starting);
    starting.catch(leave);
    const listener = await starting;
    const close = (wait?: Wait): Promise<void> => {
      const closing = listener.close(wait);
      return new SharedWait(async () => {
        await closing;
        await pendingCommits?.idle();
        leave();
      });
    };
    return { close, [Symbol.asyncDispose]: () => close() };
  }

  async #closeWithin(wait: Wait): Promise<void> {
    checkWait(wait);
    const stopWaiting = onWaitEnd(nodeClock, 'Closing the transaction manager', wait, (reason) => {
      for (const abort of this.#runs) abort(reason);
    });
    const listeners = [...this.#listeners].map(async (listener) => (await listener).close(wait));
    const listenersClosed = Promise.allSettled(listeners);
    this.#closing ??= listenersClosed.then(() => this.#shutDown());
    await this.#closing.finally(stopWaiting);
    wait.signal?.throwIfAborted();
  }

  async #shutDown(): Promise<void> {
    await this.#active.idle();
    await this.#recovery.stop();
    this.#context.resourceSet.close();
    await this.#claim.release();
  }

  async #handle(
    tx: Transaction,
    work: Work<unknown>,
    received: number,
    pendingCommits: TaskGroup | undefined,
  ): Promise<void> {
    const coordinator = this.#begin(tx, tx);
    HandlerTransaction.onAbort(tx, (reason) => coordinator.abort(reason));
    try {
      await coordinator.run(work, received);
    } catch (error) {
      this.#retire(coordinator);
      // The message's group stays held for as long as a handler that timed out goes on.
      await Promise.resolve(coordinator.handling).catch(ignore);
      if (coordinator.started || coordinator.isAborted) throw error;
      // BUSY pauses the listener and counts no delivery, so an outage does not dead-letter the queue.
      throw wrapError('BUSY', 'The listener is waiting for its database', error);
    }
    const committing = coordinator.commitStore();
    if (pendingCommits === undefined) return committing.finally(() => this.#retire(coordinator));
    void pendingCommits.add(committing.catch(this.#context.warn).then(() => this.#retire(coordinator)));
  }

  /** Requires: `#retire` follows. */
  #begin(store: StoreBranch, signalSource: SignalSource): Coordinator {
    this.#active.enter();
    return new Coordinator(this.#xids.issue(), this.#context, store, signalSource);
  }

  #retire(coordinator: Coordinator): void {
    this.#xids.retire(coordinator.xid);
    if (coordinator.unfinished) this.#recovery.soon();
    else if (coordinator.started) this.#recovery.later();
    this.#active.leave();
  }

  #checkUsable(handler: unknown): void {
    if (this.#closing) throw new SpoolError('CLOSED', 'The transaction manager is closed.');
    if (typeof handler !== 'function') throw invalid('handler', 'a function', handler);
  }
}

function checkConnection(connection: Connection): void {
  if (typeof connection?.createSession !== 'function') {
    throw invalid('connection', 'the result of `await connect(url)`', connection);
  }
  if (!connection.capabilities.prepare) {
    throw new SpoolError(
      'UNSUPPORTED',
      'Global transactions need a broker that can prepare transactions, and this broker cannot.',
    );
  }
}

/** On the next tick, so that a listener that throws cannot derail a commit or recovery. */
function warningEmitter(connection: Connection): (warning: Error) => void {
  return (warning) => nextTick(() => connection.emit('warning', warning));
}

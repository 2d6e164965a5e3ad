import type { PreparedTransactions } from '../client/types.js';
import { Deferred } from '../util/deferred.js';
import { hasCode, ignore, isOutcomeUnknown, type SpoolError } from '../model/errors.js';
import { runAll, wrapError, toSpoolError } from './errors.js';
import type { OpenBranches, ResourceSet } from './resource-set.js';
import type { Branch, Warn } from './resource.js';
import { HandlerScope, type GlobalTransaction, type SignalSource, type StoreBranch } from './handler-scope.js';

export type Work<T> = (tx: GlobalTransaction, handles: Record<string, unknown>) => T | PromiseLike<T>;

/** What all the transactions of a manager share. */
export interface ManagerContext {
  readonly resourceSet: ResourceSet;
  readonly xa: PreparedTransactions;
  readonly warn: Warn;
}

const prepare = (branch: Branch): Promise<void> => branch.prepare();
const commit = (branch: Branch): Promise<void> => branch.commit();
const rollback = (branch: Branch): Promise<void> => branch.rollback();

/**
 * One global transaction. Both ways take the same four steps:
 *
 *                        with a marker           in two phases
 *   prepare databases    write the marker        PREPARE TRANSACTION
 *   prepare the store                            the decision
 *   commit databases     the decision            COMMIT PREPARED
 *   commit the store     last, so that no consumer sees a message before its rows
 *
 * A transaction that neither takes nor sends a message skips the store and the marker, if its one database offers that.
 */
export class Coordinator {
  readonly xid: string;
  /** Whether the handler was called. If not, a failure does not count against the message. */
  started = false;
  /** Whether something may have been left prepared, for recovery to settle. */
  unfinished = false;
  /** What the handler returned. After an abort it may still be at work. */
  handling: unknown = undefined;

  readonly #resourceSet: ResourceSet;
  readonly #xa: PreparedTransactions;
  readonly #store: StoreBranch;
  readonly #scope: HandlerScope;
  /** The handler's result, or the reason to stop waiting for it. */
  readonly #handled = new Deferred<unknown>();
  #branches: Branch[] = [];
  #aborted: { reason: unknown } | undefined;
  #isDatabaseOnly = false;
  #rollingBack: Promise<void> | undefined;

  constructor(xid: string, { resourceSet, xa, warn }: ManagerContext, store: StoreBranch, signalSource: SignalSource) {
    this.xid = xid;
    this.#resourceSet = resourceSet;
    this.#xa = xa;
    this.#store = store;
    this.#scope = new HandlerScope(store, signalSource, warn);
  }

  get isAborted(): boolean {
    return this.#aborted !== undefined;
  }

  /**
   * Has no effect after the store's prepare. Before it, this frees the locks and connections of a handler that hangs.
   */
  abort(reason: unknown): void {
    this.#aborted ??= { reason };
    if (this.#scope.hasEnded) return this.#branches.forEach((branch) => branch.interrupt?.());
    void this.#rollBackDatabases();
    this.#handled.reject(reason);
  }

  /** All but the last step. If it resolves, `commitStore` must follow. `received` counts its messages. */
  async run<T>(work: Work<T>, received: number): Promise<T> {
    const scope = this.#scope;
    let result: T;
    try {
      this.#resourceSet.begin(this.xid).then((begun) => this.#call(work, begun), this.#handled.reject);
      result = (await this.#handled.promise) as T;
      this.#checkNotAborted();
      scope.hasEnded = true;
      const [first] = this.#branches;
      this.#isDatabaseOnly =
        received === 0 && !scope.hasSent && !this.#resourceSet.twoPhase && first.prepareAlone !== undefined;
      try {
        await (this.#isDatabaseOnly ? first.prepareAlone?.() : runAll(this.#branches, prepare));
      } catch (error) {
        this.#checkNotAborted();
        throw toSpoolError('ROLLED_BACK', 'The transaction was rolled back', error);
      }
      if (scope.sending.size > 0) await scope.sending.idle();
      scope.checkSent();
      this.#checkNotAborted();
    } catch (error) {
      await this.#rollBackDatabases();
      throw error;
    }
    try {
      if (!this.#isDatabaseOnly) await this.#store.prepare(this.xid);
    } catch (error) {
      await this.#storeFailed(error);
    }
    try {
      await runAll(this.#branches, commit);
    } catch (error) {
      await this.#commitFailed(error, received);
    }
    return result;
  }

  async commitStore(): Promise<void> {
    if (this.#isDatabaseOnly) return;
    await this.#xa.commit(this.xid).catch((error: unknown) => {
      throw this.#inDoubt('the database has committed, but the store did not confirm', error);
    });
  }

  #call(work: Work<unknown>, { branches, handles }: OpenBranches): void {
    if (this.#aborted) return void runAll(branches, rollback).catch(ignore);
    const { resolve, reject } = this.#handled;
    this.#branches = branches;
    this.started = true;
    try {
      const call = branches.reduce<() => unknown>(
        (inner, branch) => (branch.enter ? () => branch.enter?.(inner) : inner),
        () => work(this.#scope.tx, handles),
      );
      this.handling = call();
      Promise.resolve(this.handling).then(resolve, reject);
    } catch (error) {
      reject(error);
    }
  }

  #checkNotAborted(): void {
    if (this.#aborted) throw this.#aborted.reason;
  }

  async #storeFailed(error: unknown): Promise<never> {
    this.unfinished = isOutcomeUnknown(error);
    if (this.unfinished && this.#resourceSet.twoPhase) {
      for (const branch of this.#branches) branch.abandon?.();
      throw this.#inDoubt('the store did not confirm the decision', error);
    }
    await this.#rollBackDatabases();
    // With a marker the database decides. It has rolled back, so recovery will roll back whatever the store prepared.
    throw hasCode(error, 'IN_DOUBT') ? wrapError('ROLLED_BACK', 'The transaction was rolled back', error) : error;
  }

  async #commitFailed(error: unknown, received: number): Promise<never> {
    if (this.#isDatabaseOnly) throw toSpoolError('IN_DOUBT', 'The database did not confirm its commit', error);
    if (this.#resourceSet.twoPhase || !hasCode(error, 'ROLLED_BACK')) {
      throw this.#inDoubt('the database did not confirm its commit', error);
    }
    // A batch that fails is halved, and only a failure alone counts as a delivery.
    await this.#xa.rollback(this.xid, { reason: error, counted: received <= 1 }).catch(() => (this.unfinished = true));
    throw error;
  }

  #rollBackDatabases(): Promise<void> {
    this.#scope.hasEnded = true;
    this.#rollingBack ??= runAll(this.#branches, rollback).catch(() => {
      this.unfinished = true;
    });
    return this.#rollingBack;
  }

  #inDoubt(why: string, cause: unknown): SpoolError {
    this.unfinished = true;
    return wrapError(
      'IN_DOUBT',
      `Transaction ${this.xid} is in doubt. Do not repeat it: recovery will settle it. Cause: ${why}`,
      cause,
    );
  }
}

import type { Transaction } from '../client/types.js';
import { SpoolError } from '../model/errors.js';
import { TaskGroup } from '../util/task-group.js';
import type { Warn } from './resource.js';

/** The `tx` argument of a manager's handler. It has no `prepare`, because the manager prepares and commits. */
export type GlobalTransaction = Pick<Transaction, 'send' | 'sendBatch' | 'cancel' | 'signal'>;

/** The store's part in a global transaction: a listener's transaction, or a transacted session. */
export type StoreBranch = Pick<Transaction, 'send' | 'sendBatch' | 'cancel' | 'prepare'>;

/** `signal` is read only if the handler reads it, because creating an AbortSignal is slow. */
export type SignalSource = { readonly signal: AbortSignal };

/** A class, because an object literal with a getter is slow to make and to collect. */
class LazySignal implements SignalSource {
  readonly #source: SignalSource;

  constructor(source: SignalSource) {
    this.#source = source;
  }

  get signal(): AbortSignal {
    return this.#source.signal;
  }
}

/** Gives a handler its `tx`, and tracks the outcome of its sends, awaited or not. */
export class HandlerScope {
  readonly tx: GlobalTransaction;
  readonly sending = new TaskGroup();
  hasSent = false;
  /** Once set, `tx` refuses all calls. */
  hasEnded = false;
  readonly #warn: Warn;
  #failure: { error: unknown } | undefined;
  readonly #onFailure = (error: unknown): void => void (this.#failure ??= { error });

  constructor(store: StoreBranch, signalSource: SignalSource, warn: Warn) {
    this.#warn = warn;
    this.tx = Object.assign<LazySignal, Omit<GlobalTransaction, 'signal'>>(new LazySignal(signalSource), {
      send: (to, body, options) => this.#track(() => store.send(to, body, options)),
      sendBatch: (to, messages) => this.#track(() => store.sendBatch(to, messages)),
      cancel: (from, ref) => this.#cancel(() => store.cancel(from, ref)),
    });
  }

  /** Throws the error of the first send that failed. Requires: no send is in flight. */
  checkSent(): void {
    if (this.#failure) throw this.#failure.error;
  }

  #cancel(cancel: () => void): void {
    if (this.hasEnded) throw tooLate();
    this.hasSent = true;
    try {
      cancel();
    } catch (error) {
      this.#onFailure(error);
      throw error;
    }
  }

  #track<T>(send: () => Promise<T>): Promise<T> {
    if (this.hasEnded) {
      const late = Promise.reject(tooLate());
      // If it is not awaited, it must neither end the process nor vanish unseen.
      late.catch(this.#warn);
      return late;
    }
    this.hasSent = true;
    const result = send();
    result.catch(this.#onFailure);
    return this.sending.add(result);
  }
}

function tooLate(): SpoolError {
  return new SpoolError('ILLEGAL_STATE', "This transaction's handler has ended or timed out.");
}

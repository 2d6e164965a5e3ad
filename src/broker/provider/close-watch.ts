import { type SpoolError, hasCode, ignore } from '../../model/errors.js';
import type { Wait } from '../../model/options.js';
import type { MessageStore } from '../../store/api/message-store.js';
import { Deferred } from '../../util/deferred.js';

/** Keeps the close of one connection from waiting for ever on a replica that is away. */
export class CloseWatch {
  readonly #store: MessageStore;
  readonly #isLast: () => boolean;
  readonly #hadFailed: boolean;
  readonly #gaveUp: Deferred<never> = new Deferred();
  readonly #ends: (() => void)[] = [];
  #error: SpoolError | undefined = undefined;
  #isOver: boolean = false;

  /** `isLast` says whether every connection that keeps the store open is closing. */
  constructor(store: MessageStore, isLast: () => boolean) {
    this.#store = store;
    this.#isLast = isLast;
    this.#hadFailed = store.failure !== undefined;
    this.limit({}).catch(ignore);
  }

  /** Rejects once the close gives up. If it was the last connection, the store is then closed. Never resolves. */
  limit(wait: Wait): Promise<never> {
    const end = this.#isOver ? undefined : this.#store.replica?.watchClose(wait, (error) => void this.#giveUp(error));
    if (end !== undefined) this.#ends.push(end);
    return this.#gaveUp.promise;
  }

  /** Settles as `closing` does, but rejects if the disk or the replica may lack what the store had accepted. */
  async run(closing: Promise<void>): Promise<void> {
    try {
      await Promise.race([closing, this.#gaveUp.promise]);
    } catch (error) {
      throw this.#error ?? error;
    } finally {
      this.#isOver = true;
      for (const end of this.#ends.splice(0)) end();
    }
    const { failure, isSyncedForClose } = this.#store;
    if (this.#error !== undefined) throw this.#error;
    const mayHaveLost = hasCode(failure, 'FENCED') || (hasCode(failure, 'IO_FAILED') && !isSyncedForClose);
    if (mayHaveLost && !this.#hadFailed) throw failure;
  }

  async #giveUp(error: SpoolError): Promise<void> {
    this.#error ??= error;
    if (this.#isLast()) await this.#store.abandon(error);
    this.#gaveUp.reject(error);
  }
}

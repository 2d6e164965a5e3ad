import type { ReadonlyLog } from '../../store/api/catalog.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { ExpiryReaper } from './expiry-reaper.js';
import type { Overflow } from './overflow.js';
import type { RetentionKeeper } from './retention-keeper.js';

/** Applies the policies that remove stored messages: expiry, retention and `overflow: 'drop-oldest'`. */
export class PolicyEnforcer {
  readonly #store: MessageStore;
  readonly #reaper: ExpiryReaper;
  readonly #overflow: Overflow;
  readonly #keeper: RetentionKeeper;

  constructor(store: MessageStore, reaper: ExpiryReaper, overflow: Overflow, keeper: RetentionKeeper) {
    this.#keeper = keeper;
    this.#store = store;
    this.#reaper = reaper;
    this.#overflow = overflow;
  }

  /** Call it when a log has grown, or its policy may have changed. */
  enforce(log: ReadonlyLog): void {
    if (this.#store.isReadOnly) return;
    this.#reaper.sweeper.watch(log);
    this.#keeper.watch(log);
    this.#overflow.dropOldest(log);
  }

  /** Resolves once all accepted commits have taken effect, and so have the removals that are due by now. */
  async drain(): Promise<void> {
    await this.#store.drain();
    await this.#reaper.catchUp();
    await this.#keeper.catchUp();
    await this.#overflow.backgroundTasks.idle();
    await this.#store.drain();
  }
}

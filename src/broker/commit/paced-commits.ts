import type { Envelope } from '../../model/envelope.js';
import { SpoolError } from '../../model/errors.js';
import { MESSAGE_OVERHEAD_BYTES } from '../../model/provider.js';
import { yieldTurn } from '../../platform/clock.js';
import { TimeSlice } from '../../platform/time-slice.js';
import type { MessageStore } from '../../store/api/message-store.js';
import { Mutex } from '../../util/mutex.js';
import type { SubscriptionMatcher } from '../routing/subscription-matcher.js';
import type { Router } from '../routing/router.js';

/** With fewer filters than this, a send costs about what encoding it did, and never waits. */
const MIN_FILTERS = 32;
/** A commit that needs more tests of filters than this does them in time slices. */
const MAX_TESTS_AT_ONCE = 4096;
const MANY_SENDS = 256;
const MAX_WAITING_BYTES = 64 * 2 ** 20;
/** What a waiting message costs in memory besides its bytes. */
const WAITING_OVERHEAD_BYTES = 8 * MESSAGE_OVERHEAD_BYTES;

/**
 * Keeps one connection's work on many subscriptions from blocking the event loop. Past a budget, a commit tests the
 * selectors in time slices and is written afterwards. Later calls wait behind it, so their order stays the same.
 */
export class PacedCommits {
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #clientId: string | undefined;
  #waiting: number = 0;
  #waitingBytes: number = 0;
  /** A commit holds it until it has been passed to the store. */
  readonly #mutex: Mutex = new Mutex();
  /** Counts the time from the first costly call of this turn of the event loop. */
  #slice: TimeSlice | undefined = undefined;

  constructor(store: MessageStore, router: Router, clientId: string | undefined) {
    this.#store = store;
    this.#router = router;
    this.#clientId = clientId;
  }

  /** Whether a commit of `sends` must go through `later`. */
  mustWait(sends: readonly Envelope[]): boolean {
    if (this.#waiting > 0) return true;
    if (this.#router.subscriptions.size < MIN_FILTERS) return false;
    let tests = 0;
    for (let i = 0; i < sends.length && tests <= MAX_TESTS_AT_ONCE; i++) {
      tests += this.#costlyMatcher(sends[i])?.filters ?? 0;
    }
    return tests > 0 && (this.#sliceOfTurn().isOver() || tests > MAX_TESTS_AT_ONCE);
  }

  /** Calls `commit` once the filters are tested. Rejects with BUSY if too much is waiting already. */
  async later(sends: readonly Envelope[], commit: () => Promise<void>): Promise<void> {
    if (sends.length > 0 && this.#waitingBytes > MAX_WAITING_BYTES) {
      const message =
        "Too many sends are waiting to be matched against their topic's selectors. Await earlier sends before making more.";
      throw new SpoolError('BUSY', message);
    }
    const bytes = sends.reduce((sum, envelope) => sum + envelope.bytes + WAITING_OVERHEAD_BYTES, 0);
    for (const envelope of sends) envelope.content = envelope.content.detach();
    this.#waitingBytes += bytes;
    const { write } = await this.#inOrder(async (slice) => {
      await this.#matchAhead(sends, slice).finally(() => (this.#waitingBytes -= bytes));
      return { write: commit() };
    });
    await write;
    // Applying a large commit has taken most of this turn, and the caller may now encode another. The first yield may
    // end before timers and I/O have had a turn.
    if (sends.length >= MANY_SENDS) await yieldTurn(this.#store.clock).then(() => yieldTurn(this.#store.clock));
  }

  /** Calls `subscribe` at once, unless this turn has spent its time. Later sends then wait for it. */
  subscribe<T>(subscribe: () => T): T | Promise<T> {
    const isBusy = this.#router.subscriptions.size >= MIN_FILTERS && this.#sliceOfTurn().isOver();
    if (this.#waiting === 0 && !isBusy) return subscribe();
    return this.#inOrder(async (slice) => {
      if (slice.isOver()) await slice.next();
      return subscribe();
    });
  }

  /** Starts `call` once the earlier calls have been passed to the store. */
  afterWaiting<T>(call: () => Promise<T>): Promise<T> {
    return this.#waiting === 0 ? call() : this.#inOrder(async () => ({ result: call() })).then(({ result }) => result);
  }

  #inOrder<T>(task: (slice: TimeSlice) => Promise<T>): Promise<T> {
    const slice = this.#sliceOfTurn();
    this.#waiting++;
    return this.#mutex.run(() => task(slice).finally(() => this.#waiting--));
  }

  #sliceOfTurn(): TimeSlice {
    if (this.#slice === undefined) this.#store.clock.defer(() => (this.#slice = undefined));
    return (this.#slice ??= new TimeSlice(this.#store.clock));
  }

  async #matchAhead(sends: readonly Envelope[], slice: TimeSlice): Promise<void> {
    for (const envelope of sends) {
      if (slice.isOver()) await slice.next();
      const subscribers = this.#costlyMatcher(envelope)?.matchAhead(envelope, this.#clientId);
      if (subscribers !== undefined) this.#store.encodeAhead(subscribers);
    }
  }

  #costlyMatcher({ destination }: Envelope): SubscriptionMatcher | undefined {
    const matcher = destination.kind === 'topic' ? this.#router.to(destination).matcher : undefined;
    return matcher !== undefined && matcher.filters >= MIN_FILTERS ? matcher : undefined;
  }
}

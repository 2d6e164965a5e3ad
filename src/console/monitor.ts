import type { Connection } from '../client/types.js';
import { DONE } from '../model/deferred.js';
import { ignore } from '../model/errors.js';
import type { Stats } from '../model/stats.js';
import { within } from './deadline.js';

const STATS_DEADLINE_MS = 8000;
const HEALTH_DEADLINE_MS = 5000;

/** Asks the store how it is, on behalf of any number of callers. */
export class Monitor {
  readonly #stats: () => Promise<Stats>;
  readonly #probe: () => Promise<unknown>;

  constructor(connection: Connection) {
    this.#stats = shared(() => connection.admin.stats());
    // Listing what is prepared is the cheapest call that reaches the broker.
    this.#probe = connection.capabilities.prepare ? shared(() => connection.xa.recover()) : this.#stats;
  }

  stats(): Promise<Stats> {
    return within(STATS_DEADLINE_MS, this.#stats());
  }

  /** Rejects if the store has failed, is closed, or cannot be reached. */
  async checkHealth(): Promise<void> {
    await within(HEALTH_DEADLINE_MS, this.#probe());
  }
}

/** Runs one call at a time. Those who ask during it share the next, so no answer is older than its question. */
function shared<T>(call: () => Promise<T>): () => Promise<T> {
  let running: Promise<unknown> = DONE;
  let next: Promise<T> | undefined;
  return () => {
    if (next !== undefined) return next;
    next = running.then(() => {
      next = undefined;
      return call();
    });
    running = next.catch(ignore);
    return next;
  };
}

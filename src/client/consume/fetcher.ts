import { type Target, schemaOf, toDestination } from '../../model/destination.js';
import { ignore } from '../../model/errors.js';
import { DELIVER } from '../../model/events.js';
import type { ConsumerOptions } from '../../model/options.js';
import type { Delivery, Feed, FeedOptions, PollMode } from '../../model/provider.js';
import type { Schema } from '../../model/schema.js';
import { resolveWhere } from '../../selector/where.js';
import { observePoll } from '../diagnostics.js';
import type { ConnectionContext } from '../connection-context.js';

/** Polls a provider's feed. It runs one poll at a time, and does not lose a wake-up that arrives during a poll. */
export class Fetcher {
  /** Called when a poll is worth trying. */
  onWake: () => void = () => undefined;
  /** Called when a seek has taken back all that was polled. */
  onSeek: () => void = ignore;
  /** Whether the last poll came up short, with no wake-up since. */
  isDrained: boolean = false;
  /** The schema of the destination, as the application gave it. */
  schema: Schema | undefined = undefined;
  #connection!: ConnectionContext;
  #feed!: Feed;
  #polling: Promise<unknown> | undefined = undefined;
  #wakeUps: number = 0;

  static async open(
    connection: ConnectionContext,
    target: Target,
    options: ConsumerOptions & Pick<FeedOptions, 'ordered'>,
    sequential: boolean,
  ): Promise<Fetcher> {
    const fetcher = new Fetcher();
    const from = toDestination(target);
    fetcher.#connection = connection;
    fetcher.schema = schemaOf(target);
    connection.encoder.mistakes.checkName(from);
    const { selector, subscription, startAt, noLocal, ordered } = resolveWhere(options);
    // Messages that were fetched ahead would keep the turn from other ordered listeners.
    const prefetch = ordered ? 0 : options.prefetch;
    const wake = (): void => fetcher.#wake();
    const onSeek = (): void => fetcher.onSeek();
    const wanted = { selector, subscription, startAt, noLocal, prefetch, ordered };
    fetcher.#feed = await connection.provider.subscribe(from, { ...wanted, sequential, wake, onSeek });
    return fetcher;
  }

  get isPolling(): boolean {
    return this.#polling !== undefined;
  }

  /** Requires: `isPolling` is false. It stays true until `take` or `fail` has been called. */
  poll(
    max: number,
    mode: PollMode,
    take: (found: Delivery[]) => void,
    fail: (error: unknown) => void,
  ): Delivery[] | undefined {
    const wakeUps = this.#wakeUps;
    const result = this.#feed.poll(max, mode);
    if (DELIVER.hasSubscribers) observePoll(this.#connection, result);
    if (Array.isArray(result)) {
      this.isDrained = result.length < max && wakeUps === this.#wakeUps;
      return result;
    }
    this.#await(result, max, wakeUps, take, fail);
    return undefined;
  }

  #await(
    result: Promise<Delivery[]>,
    max: number,
    wakeUps: number,
    take: (found: Delivery[]) => void,
    fail: (error: unknown) => void,
  ): void {
    this.#polling = result.then(
      (found) => {
        this.#polling = undefined;
        this.isDrained = found.length < max && wakeUps === this.#wakeUps;
        take(found);
      },
      (error: unknown) => {
        this.#polling = undefined;
        this.isDrained = false;
        fail(error);
      },
    );
  }

  /** `poll`, for a caller that awaits its result. */
  next(max: number, mode: PollMode): Promise<Delivery[]> {
    return new Promise((resolve, reject) => {
      const found = this.poll(max, mode, resolve, reject);
      if (found !== undefined) resolve(found);
    });
  }

  /** See `Feed`. After a lost connection the batch is not booked: the broker has taken it back, or has a new window. */
  async bookBatch(): Promise<number> {
    return (await this.#feed.bookBatch?.()?.catch(ignore)) ?? 0;
  }

  async polled(): Promise<void> {
    await this.#polling;
  }

  /** Requires: no poll is started from now on. */
  async close(): Promise<void> {
    await this.#polling;
    await this.#feed.close().catch(ignore);
  }

  #wake(): void {
    this.#wakeUps++;
    this.isDrained = false;
    this.onWake();
  }
}

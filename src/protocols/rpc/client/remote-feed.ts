import type { Envelope } from '../../../model/envelope.js';
import { ignore } from '../../../model/errors.js';
import type { Delivery, Feed, FeedOptions, PollMode } from '../../../model/provider.js';
import type { Timer } from '../../../platform/clock.js';
import { readDeliveries } from '../wire.js';
import type { RpcConnection } from './rpc-connection.js';

/** How often the window is fitted to the pace of the consumer. */
const REVIEW_MS = 100;

export interface RemoteDelivery extends Delivery {
  readonly envelope: Envelope;
  /** Valid only on `connection`. */
  readonly tag: number;
  readonly connection: RpcConnection;
  /** Undefined if its feed was closed before a handover. */
  readonly feed: RemoteFeed | undefined;
}

/**
 * A feed on another process's broker. With `prefetch`, it keeps a window of messages fetched ahead. The broker counts
 * such a message as delivered only once this feed has reported that the application is about to see it.
 */
export class RemoteFeed implements Feed {
  readonly connection: RpcConnection;
  readonly options: FeedOptions;
  readonly #id: number;
  readonly #onClose: () => void;
  /** Fetched ahead, in the order of delivery. */
  #ahead: RemoteDelivery[] = [];
  /** The fetch that is under way. It never rejects. */
  #fetching: Promise<void> | undefined = undefined;
  #isFetchStale: boolean = false;
  /** How many messages to keep ahead. It grows with each message that is taken, up to `prefetch`. */
  #window: number = 0;
  #takenSinceReview: number = 0;
  #review: Timer | undefined = undefined;
  /** The broker's clock, less the monotonic clock. */
  #clockOffsetMs: number = 0;

  constructor(connection: RpcConnection, id: number, options: FeedOptions, onClose: () => void) {
    this.connection = connection;
    this.options = options;
    this.#id = id;
    this.#onClose = onClose;
  }

  async poll(max: number, mode: PollMode): Promise<Delivery[]> {
    let found = this.#takeAhead(max);
    if (found.length < max && this.#fetching !== undefined) {
      this.#ahead = found;
      await this.#fetching;
      found = this.#takeAhead(max);
    }
    const prefetched = found;
    try {
      if (found.length < max) {
        const more = this.#read(await this.connection.call('poll', this.#id, max - found.length, mode));
        found = found.length === 0 ? more : found.concat(more).sort(byPriority);
      }
      if (prefetched.length > 0 && mode !== 'ack-first')
        this.connection.call('markSeen', tagsOf(prefetched)).catch(ignore);
      if (found.length === max) this.#refill(max);
      // A handler may kill this process, and the broker must then count the delivery.
      if (prefetched.length > 0) await this.connection.flush();
      return found;
    } catch (error) {
      await this.#release(prefetched);
      throw error;
    }
  }

  bookBatch(): Promise<number> {
    return this.connection.call('bookBatch', this.#id);
  }

  /** Hands back all that was fetched ahead, and the result of a fetch that is under way. Never rejects. */
  async releasePrefetched(): Promise<void> {
    this.#window = 0;
    this.#isFetchStale = true;
    await Promise.all([this.#release(this.#ahead.splice(0)), this.#fetching]);
  }

  async close(): Promise<void> {
    this.#onClose();
    await this.releasePrefetched();
    await this.connection.call('closeFeed', this.#id);
  }

  #takeAhead(max: number): RemoteDelivery[] {
    const taken = this.#ahead.splice(0, max);
    const now = this.connection.clock.monotonic() + this.#clockOffsetMs;
    if (!taken.some(({ envelope }) => envelope.isExpired(now))) return taken;
    const all = taken.concat(this.#ahead);
    void this.#release(all.filter(({ envelope }) => envelope.isExpired(now)));
    this.#ahead = all.filter(({ envelope }) => !envelope.isExpired(now));
    return this.#ahead.splice(0, max);
  }

  #refill(taken: number): void {
    // One poll does not show that more will follow.
    const isFirst = this.#window === 0;
    this.#window = Math.min(this.#window + taken, this.options.prefetch ?? 0);
    this.#takenSinceReview += taken;
    if (isFirst || this.#ahead.length >= this.#window || this.#fetching !== undefined) return;
    this.#reviewLater();
    this.#isFetchStale = false;
    this.#fetching = this.connection
      .call('fetchAhead', this.#id, this.#window - this.#ahead.length)
      .then((reply) => this.#addAhead(this.#read(reply)))
      .catch(ignore)
      .finally(() => (this.#fetching = undefined));
  }

  #addAhead(more: RemoteDelivery[]): Promise<void> | void {
    if (this.#isFetchStale) return this.#release(more);
    const last = this.#ahead.at(-1);
    for (const delivery of more) this.#ahead.push(delivery);
    if (last !== undefined && more.some((delivery) => byPriority(delivery, last) < 0)) this.#ahead.sort(byPriority);
  }

  /** A slow or idle consumer must not keep messages from others. Time spent waiting for the broker is not slowness. */
  #reviewWindow(): void {
    this.#review = undefined;
    if (this.#fetching !== undefined) return this.#reviewLater();
    const taken = this.#takenSinceReview;
    this.#takenSinceReview = 0;
    this.#window = Math.min(this.#window, taken);
    if (this.#ahead.length > 2 * taken) void this.releasePrefetched();
    if (taken > 0) this.#reviewLater();
  }

  #reviewLater(): void {
    if (this.#review !== undefined) return;
    this.#review = this.connection.clock.timer(REVIEW_MS, () => this.#reviewWindow());
  }

  #read(reply: Buffer): RemoteDelivery[] {
    const { time, firstTag, deliveries } = readDeliveries(reply);
    this.#clockOffsetMs = time - this.connection.clock.monotonic();
    return deliveries.map(({ envelope, deliveryCount, redelivered }, i) => {
      return { envelope, deliveryCount, redelivered, tag: firstTag + i, connection: this.connection, feed: this };
    });
  }

  async #release(unseen: readonly RemoteDelivery[]): Promise<void> {
    if (unseen.length > 0) await this.connection.call('release', tagsOf(unseen), { outcome: 'unseen' }).catch(ignore);
  }
}

export function tagsOf(deliveries: readonly Delivery[]): number[] {
  return deliveries.map((delivery) => (delivery as RemoteDelivery).tag);
}

function byPriority(a: Delivery, b: Delivery): number {
  return b.envelope.priority - a.envelope.priority;
}

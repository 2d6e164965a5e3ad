import type { Destination } from '../../model/destination.js';
import { ignore } from '../../model/errors.js';
import { backOff, largestBatch } from '../../model/policies.js';
import type { Delivery, PollMode, Release } from '../../model/provider.js';
import type { Timer } from '../../platform/clock.js';
import type { ConnectionContext } from '../connection-context.js';
import { Batch } from './batch.js';
import type { Fetcher } from './fetcher.js';
import { Pause } from './pause.js';

/** Beyond this many, the oldest size limit is forgotten. Its message is then found by halving again. */
const MAX_LIMITS = 100_000;

export interface BatchSettings {
  readonly size: number;
  readonly maxWait?: number | undefined;
}

/** Collects the messages of a `listenBatch` into batches, and keeps those that wait for their next part to run. */
export class Batcher {
  readonly #connection: ConnectionContext;
  readonly #fetcher: Fetcher;
  readonly #size: number;
  readonly #maxWait: number;
  readonly #wake: () => void;
  #collected: Delivery[] = [];
  /** Set until `maxWait` has passed since the first message was collected. */
  #waitTimer: Timer | undefined = undefined;
  /** The largest batch that the policy allowed when it was last asked. The broker enforces it. */
  #largest: number = Infinity;
  /** Whether the latest batch has waited under a rate limit, and is not booked yet. */
  #needsBooking: boolean = false;
  /** Lasts until the time that was booked for the next batch. */
  readonly #booking: Pause;
  readonly #ready: Batch[] = [];
  /** By id, for messages that failed and went back to the broker: the largest part in which each may run next. */
  readonly #limits: Map<string, number> = new Map();
  #epoch: number = 0;
  /** Failures since the last success, and the back-off after the latest. */
  #failures: number = 0;
  readonly #backoff: Pause;
  #isClosed: boolean = false;

  constructor(connection: ConnectionContext, fetcher: Fetcher, { size, maxWait = 0 }: BatchSettings, wake: () => void) {
    this.#connection = connection;
    this.#fetcher = fetcher;
    this.#size = size;
    this.#maxWait = maxWait;
    this.#wake = wake;
    this.#booking = new Pause(connection.clock, wake);
    this.#backoff = new Pause(connection.clock, wake);
  }

  get isPaused(): boolean {
    return this.#backoff.isWaiting || this.#booking.isWaiting;
  }

  get room(): number {
    return this.#size - this.#collected.length;
  }

  get pollMode(): PollMode {
    return this.#collected.length === 0 ? 'batch' : 'normal';
  }

  collect(found: readonly Delivery[]): void {
    if (this.#collected.length === 0 && found.length > 0 && this.#maxWait > 0) {
      this.#waitTimer = this.#connection.clock.timer(this.#maxWait, () => {
        this.#waitTimer = undefined;
        this.#wake();
      });
      if (found.length < this.#size) this.#askForLimit(found[0].envelope.destination);
    }
    for (const delivery of found) this.#collected.push(delivery);
    if (this.#collected.length >= this.#largest) this.#endWait();
    // A message that comes again has waited once already.
    if (found.some(({ redelivered }) => redelivered)) this.#endWait();
    if (this.room === 0) this.seal();
    else if (found.length === 0) this.sealIfDue();
  }

  /** Call it when no more messages are available. Requires: no poll is under way. */
  sealIfDue(): void {
    if (this.#waitTimer === undefined) this.seal();
  }

  /** Makes a batch of what is collected. Returns false if that is nothing. Requires: no poll is under way. */
  seal(): boolean {
    if (this.#collected.length === 0) return false;
    this.#endWait();
    this.#ready.push(new Batch(this.#cut(this.#collected), this.#epoch));
    this.#collected = [];
    return true;
  }

  /** The caller runs the first part of the batch, and then passes the batch to `resume` or `handBack`. */
  next(): Batch | undefined {
    if (!this.#needsBooking || this.#ready.length === 0) return this.#ready.shift();
    this.#needsBooking = false;
    void this.#booking.start(this.#fetcher.bookBatch());
    return undefined;
  }

  resume(batch: Batch): void {
    if (batch.parts.length === 0) return;
    if (this.#isClosed || this.isLost(batch)) return void this.handBack(batch);
    this.#ready.unshift(batch);
    this.#wake();
  }

  /**
   * Like `resume`, after a part has failed. The rest goes back to the broker, to come again in the same parts, if only
   * the broker can tell whether it may run: a message with a key may have been replaced, and a rate may be used up.
   */
  async retry(batch: Batch): Promise<void> {
    const rest = batch.parts.flat();
    if (rest.length === 0) return;
    const needsBroker = rest.some(({ envelope }) => envelope.holdsKey) || (await this.#hasRateLimit(rest[0]));
    if (!needsBroker) return this.resume(batch);
    for (const part of batch.parts) this.limit(part, part.length);
    await this.handBack(batch);
  }

  /** Whether the broker has taken back the messages of the batch. */
  isLost(batch: Batch): boolean {
    return batch.epoch !== this.#epoch;
  }

  /** Releases the parts that are still to run. No delivery is counted. Never rejects. */
  async handBack({ parts, seen }: Batch): Promise<void> {
    const deliveries = parts.splice(0).flat();
    const release = (wasSeen: boolean, outcome: Release['outcome']): Promise<void> =>
      this.#connection.handBack(
        deliveries.filter((delivery) => seen.has(delivery) === wasSeen),
        { outcome },
      );
    await Promise.all([release(true, 'refused'), release(false, 'unseen')]);
  }

  /** Hands back every message that is not in a handler. */
  async clear(): Promise<void> {
    this.seal();
    this.#needsBooking = false;
    this.#booking.cancel();
    await Promise.all(this.#ready.splice(0).map((batch) => this.handBack(batch)));
  }

  interrupt(): void {
    void this.clear();
    this.#epoch++;
  }

  /** When these messages come again, they run in parts of at most `size`. */
  limit(deliveries: readonly Delivery[], size: number): void {
    for (const { envelope } of deliveries) this.#limits.set(envelope.id, size);
    if (this.#limits.size > MAX_LIMITS)
      for (const id of [...this.#limits.keys()].slice(0, MAX_LIMITS / 2)) this.#limits.delete(id);
  }

  noteSuccess(): void {
    this.#failures = 0;
    this.#backoff.cancel();
  }

  /** Pauses the listener for the back-off that the policy of `from` gives after this many failures in a row. */
  noteFailure(from: Destination): void {
    const { provider, ended } = this.#connection;
    if (this.#isClosed || ended !== undefined) return;
    const failures = ++this.#failures;
    const policy = provider.policyOf(from).catch(() => ({}));
    void this.#backoff.start(policy.then((found) => backOff(found, failures)));
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#backoff.cancel();
    return this.clear();
  }

  /** A batch that has reached a delivery limit cannot grow, so it need not wait for `maxWait`. */
  #askForLimit(from: Destination): void {
    const { provider } = this.#connection;
    if (!provider.capabilities.deliveryLimits) return;
    provider.policyOf(from).then((policy) => {
      this.#largest = largestBatch(policy);
      this.#needsBooking ||= policy.rateLimit !== undefined && this.#collected.length > 0;
      if (this.#collected.length < this.#largest) return;
      this.#endWait();
      this.#wake();
    }, ignore);
  }

  async #hasRateLimit({ envelope }: Delivery): Promise<boolean> {
    const { provider, ended } = this.#connection;
    if (!provider.capabilities.deliveryLimits || ended !== undefined) return false;
    return (await provider.policyOf(envelope.destination).catch(ignore))?.rateLimit !== undefined;
  }

  #endWait(): void {
    this.#waitTimer?.cancel();
    this.#waitTimer = undefined;
  }

  /** Cuts the messages into parts that keep their limits, so that a message known to fail does not fail others again. */
  #cut(deliveries: Delivery[]): Delivery[][] {
    if (this.#limits.size === 0) return [deliveries];
    const parts: Delivery[][] = [];
    let partLimit = 0;
    for (const delivery of deliveries) {
      const limit = this.#limits.get(delivery.envelope.id) ?? Infinity;
      this.#limits.delete(delivery.envelope.id);
      if (limit !== partLimit || parts[parts.length - 1].length >= limit) parts.push([]);
      parts[parts.length - 1].push(delivery);
      partLimit = limit;
    }
    return parts;
  }
}

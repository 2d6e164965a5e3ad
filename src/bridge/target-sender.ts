import type { Connection } from '../client/types.js';
import type { Destination } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { ignore } from '../model/errors.js';
import { FIRST_HAND, type Origin } from '../model/headers.js';
import type { BatchEntry } from '../model/options.js';
import type { Delivery } from '../model/provider.js';
import type { Clock } from '../platform/clock.js';
import { getOrCreate } from '../util/maps.js';
import type { SettledReporter } from './settled-reporter.js';

export interface SendResult {
  readonly confirmed: Delivery[];
  /** The error of the first batch that failed. */
  readonly failure?: { readonly error: unknown };
}

type Source = Pick<Origin, 'store' | 'subscription'>;

/** Sends deliveries on to the target, with their headers and their origin. */
export class TargetSender {
  readonly #target: Connection;
  readonly #to: Destination | undefined;
  readonly #source: Source;
  readonly #clock: Clock;
  readonly #reporter: SettledReporter | undefined;

  constructor(
    target: Connection,
    to: Destination | undefined,
    source: Source,
    clock: Clock,
    reporter: SettledReporter | undefined,
  ) {
    this.#target = target;
    this.#to = to;
    this.#source = source;
    this.#clock = clock;
    this.#reporter = reporter;
  }

  /** Call it once the source has acknowledged all that was sent. Never rejects. */
  async close(): Promise<void> {
    await this.#reporter?.close();
  }

  /** Tries once. Never rejects. */
  async send(deliveries: readonly Delivery[]): Promise<SendResult> {
    const report = this.#reporter?.beforeSend(deliveries);
    const failure = report && (await report.then(ignore, (error: unknown) => ({ error })));
    if (failure) return { confirmed: [], failure };
    const batches = this.#split(deliveries);
    const outcomes = await Promise.allSettled(batches.map((batch) => this.#sendBatch(batch)));
    const confirmed = batches.filter((_, i) => outcomes[i].status === 'fulfilled').flat();
    const rejected = outcomes.find((outcome) => outcome.status === 'rejected');
    return rejected === undefined ? { confirmed } : { confirmed, failure: { error: rejected.reason } };
  }

  /** One batch for each destination. A target without atomic batches confirms each message by itself. */
  #split(deliveries: readonly Delivery[]): (readonly Delivery[])[] {
    if (!this.#target.capabilities.atomicTransactions) return deliveries.map((delivery) => [delivery]);
    if (this.#to !== undefined) return [deliveries];
    const byName = new Map<string, Delivery[]>();
    for (const delivery of deliveries) getOrCreate(byName, delivery.envelope.destination.name, () => []).push(delivery);
    return [...byName.values()];
  }

  async #sendBatch(batch: readonly Delivery[]): Promise<unknown> {
    const now = this.#clock.now();
    const entries = batch.map(({ envelope }) => this.#entryFor(envelope, now));
    return this.#target.sendBatch(this.#to ?? batch[0].envelope.destination, entries);
  }

  /**
   * Adds this source to the message's path. A dead letter starts a new path. Otherwise the target could drop it as a
   * duplicate, either of the original message or of another copy's dead letter.
   */
  #originOf({ destination, offset, headers: { origin: first, failure } }: Envelope): Origin | undefined {
    // RabbitMQ has no offsets. Without an origin, the target detects duplicates by the message id.
    if (offset === 0) return failure !== undefined && this.#target.capabilities.dedup ? undefined : first;
    const here = { ...this.#source, destination, offset };
    if (first === undefined || failure !== undefined) return here;
    return { ...first, via: [...(first.via ?? []), here] };
  }

  #entryFor(envelope: Envelope, now: number): BatchEntry & { [FIRST_HAND]: boolean } {
    const { expiration, headers } = envelope;
    const origin = this.#originOf(envelope);
    return {
      body: envelope.decodeBody(),
      properties: headers.properties,
      untyped: headers.untyped,
      priority: envelope.priority,
      ttl: expiration === 0 ? undefined : Math.max(expiration - now, 1),
      // Without an origin, only a persistent send is synced before it is confirmed.
      persistent: envelope.persistent || origin === undefined,
      type: headers.type,
      correlationId: headers.correlationId,
      replyTo: headers.replyTo,
      group: headers.group,
      origin,
      [FIRST_HAND]: this.#reporter !== undefined && origin?.via === undefined,
      dedupId: origin === undefined && this.#target.capabilities.dedup ? envelope.id : undefined,
    };
  }
}

import { DONE } from '../../util/deferred.js';
import { isFailure } from '../../model/dead-letter.js';
import { hasCode, isCutOff } from '../../model/errors.js';
import type { Delivery, Release } from '../../model/provider.js';
import { type Batch, halfOf } from './batch.js';
import type { Batcher } from './batcher.js';
import { HandlerInvocation, type InvocationHost } from './handler-invocation.js';
import { NO_ACKNOWLEDGER, ReceivedMessage, applySchema, rejectionFor } from './message.js';
import type { Message } from '../types.js';

/** One call of a `listenBatch` handler, with the next part of a batch. Its outcome decides what becomes of the rest. */
export class BatchInvocation extends HandlerInvocation {
  readonly #batcher: Batcher;
  readonly #batch: Batch;
  #messages: Message[] = [];
  /** Whether its commit failed because the broker has taken the messages back. */
  #isCutOff: boolean = false;

  constructor(host: InvocationHost, batcher: Batcher, batch: Batch) {
    super(host, batch.parts.shift() as Delivery[]);
    this.#batcher = batcher;
    this.#batch = batch;
  }

  override get keepsSlot(): boolean {
    return this.#batch.parts.length > 0 || this.deliveries.some(({ redelivered }) => redelivered);
  }

  override confirm(): void {
    this.#batcher.noteSuccess();
    this.#batcher.resume(this.#batch);
    super.confirm();
  }

  override failCommit(error: unknown): void {
    this.#isCutOff = isCutOff(error);
    super.failCommit(error);
  }

  /** Dead-letters the messages that fail the schema, and leaves them out. */
  protected override open(): Message[] | undefined {
    const { host, state } = this;
    const kept: Delivery[] = [];
    const invalid: [Delivery, Message, unknown][] = [];
    for (const delivery of this.deliveries) {
      const message = this.#toMessage(delivery);
      try {
        this.#messages.push(applySchema(message, host.schema));
        kept.push(delivery);
      } catch (error) {
        if (!hasCode(error, 'INVALID_MESSAGE')) throw error;
        invalid.push([delivery, message, error]);
      }
    }
    for (const [delivery, message, error] of invalid) {
      host.report(error, message, [message]);
      void host.connection.handBack([delivery], rejectionFor(error));
    }
    state.deliveries = kept;
    for (const delivery of kept) host.runningGroups.add(delivery);
    return kept.length === 0 ? undefined : [...this.#messages];
  }

  protected override skip(): void {
    this.#batcher.resume(this.#batch);
    this.host.finished(this, false);
  }

  protected override report(error: unknown): void {
    this.host.report(error, this.#messages.at(0), this.#messages);
  }

  protected override handBack(release: Release): Promise<void> {
    if (!this.#isCutOff) this.#noteOutcome(release);
    return this.#conclude(this.#batch, this.deliveries, release);
  }

  protected override handBackUngrouped(release: Release): () => void {
    const { runningGroups } = this.host;
    const isGrouped = (delivery: Delivery): boolean => runningGroups.groupOf(delivery) !== 0;
    const followers = this.#extractFollowers(this.#batch, this.deliveries);
    this.#noteOutcome(release);
    void this.#conclude(
      this.#batch,
      this.deliveries.filter((delivery) => !isGrouped(delivery)),
      release,
    );
    return () => void this.#conclude(followers, this.deliveries.filter(isGrouped), release);
  }

  /** The broker has the messages now. If the handler threw they may come again, and are halved then. */
  protected override prepared(thrown: boolean): void {
    const batcher = this.#batcher;
    if (thrown) {
      batcher.limit(this.deliveries, halfOf(this.deliveries));
      batcher.noteFailure(this.deliveries[0].envelope.destination);
    } else {
      batcher.noteSuccess();
    }
    // Only a transaction manager is sure to have settled what it prepared.
    if (thrown || !this.state.isManaged) void batcher.handBack(this.#extractFollowers(this.#batch, this.deliveries));
    batcher.resume(this.#batch);
    super.prepared(thrown);
  }

  /** A PermanentError is about one message, and is no sign of an outage. */
  #noteOutcome({ outcome }: Release): void {
    if (outcome !== 'failed' || this.#batcher.isLost(this.#batch)) return;
    this.#batcher.noteFailure(this.deliveries[0].envelope.destination);
  }

  /** Requires: `part` is all or some of this invocation's messages. */
  async #conclude(batch: Batch, part: readonly Delivery[], release: Release): Promise<void> {
    const batcher = this.#batcher;
    const { connection } = this.host;
    const isAlone = this.deliveries.length === 1;
    if (release.outcome === 'postponed') return connection.handBack([...part, ...batch.parts.flat()], release);
    if (!isFailure(release.outcome) || this.#isCutOff) {
      const own: Release = isAlone || !isFailure(release.outcome) ? release : { outcome: 'refused' };
      return void (await Promise.all([connection.handBack(part, own), batcher.handBack(batch)]));
    }
    let released: Promise<unknown> = DONE;
    if (isAlone) {
      if (release.outcome === 'failed') batcher.limit(part, 1);
      released = Promise.all([
        connection.handBack(part, release),
        batcher.handBack(this.#extractFollowers(batch, part)),
      ]);
    } else {
      batch.retryInHalves(part);
    }
    await Promise.all([batcher.retry(batch), released]);
  }

  /** Takes out of `batch` the messages that must wait until those of `part` are settled. */
  #extractFollowers(batch: Batch, part: readonly Delivery[]): Batch {
    const { runningGroups } = this.host;
    const groups = new Set(part.map((delivery) => runningGroups.groupOf(delivery)));
    groups.delete(0);
    return batch.extract((delivery) => groups.has(runningGroups.groupOf(delivery)));
  }

  #toMessage(delivery: Delivery): Message {
    const { envelope, deliveryCount } = delivery;
    const shown = this.#batch.seen.has(delivery) ? { envelope, deliveryCount, redelivered: true } : delivery;
    const message = new ReceivedMessage(shown, NO_ACKNOWLEDGER);
    // A half is made from the same bytes, so it must not see what this call does to them.
    if (this.deliveries.length > 1 && Buffer.isBuffer(message.body)) message.body = Buffer.from(message.body);
    return message;
  }
}

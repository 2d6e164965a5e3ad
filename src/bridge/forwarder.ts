import type { ConnectionChild } from '../client/connection-context.js';
import { Backoff } from '../client/consume/backoff.js';
import type { RawConsumer } from '../client/consume/raw-consumer.js';
import { awaitClosing, checkWait } from '../client/wait.js';
import { type ErrorCode, SpoolError, describeThrown, hasCode, ignore, isRefusal } from '../model/errors.js';
import type { Wait } from '../model/options.js';
import type { Delivery } from '../model/provider.js';
import { yieldTurn } from '../platform/clock.js';
import { BatchLimit } from '../util/batch-limit.js';
import { DONE, Deferred } from '../util/deferred.js';
import type { SendResult, TargetSender } from './target-sender.js';
import type { Bridge } from './types.js';

const FIRST_BATCH = 16;
const MAX_BATCH = 1024;
/** The intended size of a batch. The message count is estimated from the previous batch. */
const BATCH_BYTES = 4 * 2 ** 20;
const FIRST_RETRY_MS = 20;

/** The target will never take this message. */
const REJECTION_CODES: readonly ErrorCode[] = [
  'INVALID_MESSAGE',
  'INVALID_ARGUMENT',
  'MESSAGE_TOO_LARGE',
  'UNSUPPORTED',
];
/** The target's connection will never take anything again. */
const FATAL_CODES: readonly ErrorCode[] = ['CLOSED', 'IO_FAILED', 'FENCED', 'CORRUPT', 'UNAUTHORIZED', 'NOT_FOUND'];

/** Receives a batch, holds it until the target confirms it, and then acknowledges it. Retries count no delivery. */
export class Forwarder implements Bridge, ConnectionChild {
  forwarded: number = 0;
  readonly stopped: Promise<Error | undefined>;
  readonly #source: RawConsumer;
  readonly #sender: TargetSender;
  readonly #limit: BatchLimit = new BatchLimit(FIRST_BATCH);
  readonly #backoff: Backoff;
  #held: Delivery[] = [];
  #hasWarned: boolean = false;
  #sending: Deferred<SendResult> | undefined = undefined;
  #acking: Promise<unknown> = DONE;
  #isClosing: boolean = false;
  #error: Error | undefined = undefined;
  /** Wakes the loop while it waits for the end of a back-off, or for `connection.start()`. */
  #wake: () => void = ignore;

  constructor(source: RawConsumer, sender: TargetSender) {
    this.#source = source;
    this.#sender = sender;
    this.#backoff = new Backoff(source.clock, () => this.#wake(), FIRST_RETRY_MS);
    this.stopped = source.run(this, () => this.#run()).then(() => this.#error);
  }

  resume(): void {
    this.#source.resume();
    this.#wake();
  }

  async idle(): Promise<void> {
    await this.#sending?.promise;
  }

  fail(error: Error): void {
    this.#error ??= error;
    this.#stop();
    this.abandon();
  }

  abandon(): void {
    this.#sending?.resolve({ confirmed: [] });
  }

  async close(options: Wait = {}): Promise<void> {
    checkWait(options);
    this.#stop();
    await awaitClosing(this.#source.clock, this.stopped, options, () => this.abandon());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #stop(): void {
    this.#isClosing = true;
    this.#backoff.cancel();
    this.#source.cancelReceive();
    this.#wake();
  }

  async #run(): Promise<void> {
    await yieldTurn(this.#source.clock);
    while (!this.#isClosing) {
      if (this.#backoff.isWaiting || !this.#source.isStarted) await new Promise<void>((wake) => (this.#wake = wake));
      else await (this.#held.length === 0 ? this.#receive() : this.#forward());
    }
    await Promise.all([this.#source.release(this.#held.splice(0), { outcome: 'unseen' }), this.#acking]);
    await this.#sender.close();
  }

  async #receive(): Promise<void> {
    try {
      this.#held = await this.#source.receive(this.#limit.size);
    } catch (error) {
      this.#retryLater(error);
    }
  }

  async #forward(): Promise<void> {
    const batch = this.#held.slice(0, this.#limit.size);
    const now = this.#source.clock.now();
    const expired = batch.filter(({ envelope }) => envelope.isExpired(now));
    // The source's expiry policy decides what happens to them.
    if (expired.length > 0) return this.#source.release(this.#remove(expired), { outcome: 'unseen' });

    const sending = (this.#sending = new Deferred<SendResult>());
    void this.#sender.send(batch).then(sending.resolve);
    const { confirmed, failure } = await sending.promise;
    if (confirmed.length > 0) await this.#acknowledge(this.#remove(confirmed));
    if (failure !== undefined) return this.#recover(batch, failure.error);
    const meanBytes = batch.reduce((sum, { envelope }) => sum + envelope.bytes + 1, 0) / batch.length;
    this.#limit.grow(Math.min(MAX_BATCH, Math.ceil(BATCH_BYTES / meanBytes)));
    this.#backoff.reset();
    // A target that takes only a few messages at a time has not recovered, and needs no new warning.
    if (this.#held.length === 0 && this.#limit.size > 2 * batch.length) this.#hasWarned = false;
  }

  /** The next batch is sent while this one is acknowledged. If the ack fails, this batch is sent again as a repeat. */
  async #acknowledge(deliveries: Delivery[]): Promise<void> {
    const previous = this.#acking;
    this.forwarded += deliveries.length;
    this.#acking = this.#source.acknowledge(deliveries);
    await Promise.all([previous, yieldTurn(this.#source.clock)]);
  }

  async #recover(batch: Delivery[], error: unknown): Promise<void> {
    if (FATAL_CODES.some((code) => hasCode(error, code))) {
      const fatal = explain('The bridge has stopped, and its messages stay at the source', error);
      this.#source.warn(fatal);
      return this.fail(fatal);
    }
    if (this.#limit.halve(batch.length)) return;
    if (!isRejection(error)) return this.#retryLater(error);
    const rejection = explain(`The bridge's target cannot take the message ${batch[0].envelope.id}`, error);
    this.#source.warn(rejection);
    const failing = this.#source.release(this.#remove(batch), { outcome: 'failed', reason: rejection.message });
    // Later messages of the same group must wait for the retry of this one.
    const { groupHash } = batch[0].envelope;
    const followers = groupHash === 0 ? [] : this.#held.filter(({ envelope }) => envelope.groupHash === groupHash);
    await Promise.all([failing, this.#source.release(this.#remove(followers), { outcome: 'unseen' })]);
  }

  #retryLater(error: unknown): void {
    if (this.#isClosing) return;
    if (!this.#hasWarned) this.#source.warn(explain('The bridge is waiting, and will try again', error));
    this.#hasWarned = true;
    this.#backoff.start();
  }

  #remove(deliveries: Delivery[]): Delivery[] {
    const gone = new Set(deliveries);
    this.#held = this.#held.filter((delivery) => !gone.has(delivery));
    return deliveries;
  }
}

function isRejection(error: unknown): boolean {
  return isRefusal(error) ? error.permanent === true : REJECTION_CODES.some((code) => hasCode(error, code));
}

function explain(what: string, cause: unknown): Error {
  const message = `${what}: ${describeThrown(cause)}`;
  return cause instanceof SpoolError ? new SpoolError(cause.code, message, { cause }) : new Error(message, { cause });
}

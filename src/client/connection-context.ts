import { type Target, toDestination } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { SpoolError, describeThrown, hasCode, isError, isRefusal } from '../model/errors.js';
import { ACK, RELEASE, SEND } from '../model/events.js';
import { releaseFor } from '../model/handler-errors.js';
import type { MessageRef } from '../model/headers.js';
import type { BatchEntry, SendOptions } from '../model/options.js';
import type { Delivery, Provider, Release } from '../model/provider.js';
import { checkNoOptions, checkRef } from './arguments.js';
import { type Clock, type Timer, timeoutClock } from '../platform/clock.js';
import { MessageEncoder, heapBytesOf } from './send/message-encoder.js';
import type { HandlerMarker } from './deadlock.js';
import { Mistakes } from './mistakes.js';
import { observeCommit, observeRelease } from './diagnostics.js';
import { SendFutures } from './send/send-futures.js';

export const NO_SENDS: readonly Envelope[] = [];
const NO_ACKS: readonly Delivery[] = [];

/** An application's handler. `input` is a message, or a batch of messages. */
export type Callback<Input, Rest extends unknown[]> = (input: Input, ...rest: Rest) => unknown;

/** A session, a listener or a bridge. It stops, starts, fails and closes with its connection. */
export interface ConnectionChild {
  /** Delivery has started again. */
  resume(): void;
  /** Resolves once none of its handlers is running. */
  idle(): Promise<void>;
  /** The transport was lost, and the broker has taken back all unacknowledged messages. */
  interrupt?(error: SpoolError): void;
  /** One for each of its handlers that `idle` and `close` would wait for. */
  markers?(): readonly HandlerMarker[];
  fail(error: SpoolError): void;
  close(): Promise<void>;
  /** Makes `close` stop waiting for handlers, and hands their messages back. */
  abandon(): void;
}

/** The state that a connection shares with its sessions, consumers and listeners. */
export class ConnectionContext {
  readonly provider: Provider;
  readonly clock: Clock;
  readonly encoder: MessageEncoder;
  readonly children: Set<ConnectionChild> = new Set();
  /** One function for each abandoned handler that is still running. It releases the handler's message. */
  readonly abandoned: Set<() => void> = new Set();
  protected readonly futures: SendFutures;
  readonly #onWarning: (warning: Error) => void;
  isStarted: boolean = true;
  isClosing: boolean = false;
  /** Set once the connection has closed or failed. Later calls throw this error. */
  ended: SpoolError | undefined = undefined;
  #waiting: number = 0;
  #keepAlive: Timer | undefined = undefined;

  constructor(provider: Provider, clock: Clock, maxMessageBytes: number, onWarning: (warning: Error) => void) {
    this.provider = provider;
    this.clock = clock;
    this.encoder = new MessageEncoder(provider.idPrefix, clock, maxMessageBytes, new Mistakes(onWarning));
    this.futures = new SendFutures(provider.idPrefix, clock);
    this.#onWarning = onWarning;
  }

  check(): void {
    if (this.ended !== undefined) throw this.ended;
  }

  send(to: Target, body: unknown, options: SendOptions | undefined): Promise<string> {
    try {
      this.check();
      const { futures } = this;
      const { refusal } = futures;
      if (refusal !== undefined) return refusal;
      const envelope = this.encoder.one(to, body, options, false);
      const write = this.commit([envelope], NO_ACKS);
      return envelope.dedupId === undefined && !envelope.holdsKey
        ? futures.after(write, envelope.serial)
        : this.#firstIdAfter(write, envelope);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  sendBatch(to: Target, messages: Iterable<BatchEntry>, options: unknown): Promise<string[]> {
    try {
      checkNoOptions('sendBatch', options);
      this.check();
      const { refusal } = this.futures;
      if (refusal !== undefined) return refusal;
      const envelopes = this.encoder.many(to, messages, false);
      this.check();
      const write = this.commit(envelopes, NO_ACKS);
      const heapBytes = envelopes.reduce((sum, envelope) => sum + heapBytesOf(envelope), 0);
      return this.futures.afterKeeping(write, heapBytes, () => envelopes.map(firstId));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** What a transaction adds to its sends to cancel a message. */
  encodeCancel(target: Target, ref: MessageRef): Envelope {
    const from = toDestination(target);
    const cancel = this.encoder.cancel(from, checkRef(from, ref));
    if (this.provider.capabilities.keys) return cancel;
    throw new SpoolError(
      'UNSUPPORTED',
      'This broker cannot cancel a message, because it lacks the capability keys. Use a spoolmq store.',
    );
  }

  commit(sends: readonly Envelope[], acks: readonly Delivery[], lazy: boolean = false): Promise<void> {
    return this.observe(this.provider.commit(sends, acks, lazy), sends, acks);
  }

  /** Returns `write` itself, which commits may share. */
  observe(write: Promise<void>, sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void> {
    const isObserved = (sends.length > 0 && SEND.hasSubscribers) || (acks.length > 0 && ACK.hasSubscribers);
    if (isObserved) observeCommit(this, write, sends, acks);
    return write;
  }

  release(deliveries: readonly Delivery[], release: Release): Promise<void> {
    if (RELEASE.hasSubscribers) observeRelease(this, deliveries, release);
    return this.provider.release(deliveries, release);
  }

  /** Returns the function to call for an application's handler. With tracing on, that is a wrapper. */
  instrument<Input, Rest extends unknown[]>(handler: Callback<Input, Rest>): Callback<Input, Rest> {
    return handler;
  }

  /** How to hand back a message whose handler, or whose commit, has failed with `error`. */
  releaseAfter(error: unknown): Release {
    if (isRefusal(error) && !error.permanent) return { outcome: 'refused' };
    // A close ends the requests and sessions that a running handler uses, which is no fault of its message.
    if (this.isClosing && hasCode(error, 'CLOSED')) return { outcome: 'closed' };
    return releaseFor(error);
  }

  /** Hands deliveries back where no caller could act on a failure. Never rejects. */
  async handBack(deliveries: readonly Delivery[], release: Release): Promise<void> {
    if (deliveries.length === 0 || this.ended !== undefined) return;
    await this.release(deliveries, release).catch((error: unknown) => this.warn(error));
  }

  /** Counts the receives and listeners that wait for messages. While there are any, the process stays alive. */
  addWaiting(change: 1 | -1): void {
    this.#waiting += change;
    if (this.ended !== undefined || this.#waiting > (change === 1 ? 1 : 0)) return;
    (this.#keepAlive ??= timeoutClock(this.clock).timer(Infinity, () => undefined)).keepAlive(change === 1);
  }

  /**
   * Takes any thrown value. After the connection has ended, warnings are dropped: its 'error' event gives the cause.
   */
  warn(thrown: unknown): void {
    if (this.ended !== undefined) return;
    this.#onWarning(isError(thrown) ? thrown : new Error(describeThrown(thrown), { cause: thrown }));
  }

  end(reason: SpoolError): void {
    this.ended = reason;
    this.#keepAlive?.cancel();
  }

  #firstIdAfter(write: Promise<void>, envelope: Envelope): Promise<string> {
    return this.futures.afterKeeping(write, heapBytesOf(envelope), () => firstId(envelope));
  }
}

/** For a duplicate, the id of the message that was stored. */
function firstId(envelope: Envelope): string {
  return envelope.duplicateOf ?? envelope.id;
}

export function closed(what: string): SpoolError {
  return new SpoolError('CLOSED', `The ${what} is closed.`);
}

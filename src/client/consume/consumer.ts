import { checkInteger, invalid } from '../../model/checks.js';
import { SpoolError } from '../../model/errors.js';
import { releaseFor } from '../../model/handler-errors.js';
import type { Wait } from '../../model/options.js';
import type { Delivery } from '../../model/provider.js';
import { checkNoOptions } from '../arguments.js';
import { checkWait } from '../wait.js';
import { UnackedMessage, type UnackedMessages } from './unacked-messages.js';
import type { Fetcher } from './fetcher.js';
import { type ConnectionContext, closed } from '../connection-context.js';
import { applySchema } from './message.js';
import { type ReceiveRequest, ReceiveQueue } from './receive-queue.js';
import type { SessionListeners } from './session-listeners.js';
import type { Consumer, Message } from '../types.js';

/** What a consumer needs of its session. */
interface ConsumerHost {
  readonly connection: ConnectionContext;
  readonly unacked: UnackedMessages;
  readonly listeners: SessionListeners;
  forget(): void;
}

export class SessionConsumer<Body> implements Consumer<Body> {
  readonly #host: ConsumerHost;
  readonly #fetcher: Fetcher;
  readonly #receives: ReceiveQueue;
  readonly #single: ReceiveRequest<Message<Body> | null>;
  #isListening: boolean = false;
  #closed: Promise<void> | undefined = undefined;

  constructor(host: ConsumerHost, fetcher: Fetcher) {
    const { connection, unacked } = host;
    this.#host = host;
    this.#fetcher = fetcher;
    this.#receives = new ReceiveQueue(connection, fetcher, unacked);
    this.#single = {
      max: 1,
      acksFirst: unacked.mode === 'auto',
      accept: (deliveries) => {
        if (deliveries.length === 0) return null;
        return unacked.isAutomatic
          ? this.#acceptAcknowledged(deliveries).then(first)
          : this.#open([unacked.hold(deliveries[0])])[0];
      },
    };
    fetcher.onWake = () => this.resume();
  }

  receive(options?: Wait): Promise<Message<Body> | null> {
    try {
      this.#checkReceivable(options);
      return this.#receives.receive(this.#single, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async receiveBatch(max: number, options?: Wait): Promise<Message<Body>[]> {
    const { unacked } = this.#host;
    checkInteger('max', max ?? null, 1);
    this.#checkReceivable(options);
    const accept = (deliveries: Delivery[]): Message<Body>[] | Promise<Message<Body>[]> =>
      unacked.isAutomatic && deliveries.length > 0
        ? this.#acceptAcknowledged(deliveries)
        : this.#open(deliveries.map((delivery) => unacked.hold(delivery)));
    return this.#receives.receive({ max, acksFirst: unacked.mode === 'auto', accept }, options);
  }

  /** A throw may be what ended a loop early, so the automatic modes then release the loop's last message. */
  [Symbol.asyncIterator](): AsyncIterator<Message<Body>, undefined> {
    const { unacked } = this.#host;
    const done = { done: true, value: undefined } as const;
    let last: UnackedMessage | undefined;
    let isLeft = false;
    const left = new AbortController();
    const request: ReceiveRequest<IteratorResult<Message<Body>, undefined>> = {
      max: 1,
      acksFirst: false,
      accept: (deliveries) =>
        deliveries.length === 0 ? done : { done: false, value: this.#open([(last = unacked.hold(deliveries[0]))])[0] },
    };
    return {
      next: async () => {
        const isFirst = last === undefined;
        if (last !== undefined && unacked.isAutomatic) await unacked.finish(last);
        if (isLeft || (!isFirst && this.#closed !== undefined)) return done;
        this.#checkReceivable(undefined);
        try {
          return await this.#receives.receive(request, { signal: left.signal });
        } catch (error) {
          if (isLeft) return done;
          throw error;
        }
      },
      return: async () => {
        isLeft = true;
        left.abort();
        if (last !== undefined)
          await unacked.finish(last, { outcome: 'rolled-back', reason: 'The loop was left early' });
        return done;
      },
    };
  }

  setListener(listener: (message: Message<Body>) => unknown, options?: never): void {
    checkNoOptions('setListener', options);
    if (typeof listener !== 'function') throw invalid('A listener', 'a function', listener);
    this.#checkOpen();
    if (this.#receives.isWaiting) {
      throw new SpoolError(
        'ILLEGAL_STATE',
        'A receive is waiting on this consumer. Use another consumer for the listener.',
      );
    }
    this.#isListening = true;
    this.#host.listeners.set(this.#fetcher, listener as (message: Message) => unknown);
  }

  async close(options?: never): Promise<void> {
    checkNoOptions('consumer.close', options);
    if (this.#closed !== undefined) return this.#closed;
    this.#host.listeners.delete(this.#fetcher);
    this.#receives.end();
    return (this.#closed = this.#fetcher.close().then(() => this.#host.forget()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  resume(): void {
    if (this.#isListening) this.#host.listeners.wake(this.#fetcher);
    else this.#receives.dispatch();
  }

  fail(error: SpoolError): void {
    this.#receives.end(error);
  }

  /** After the ack has started, the messages are returned even if the call aborts or the consumer closes. */
  async #acceptAcknowledged(deliveries: Delivery[]): Promise<Message<Body>[]> {
    const { unacked } = this.#host;
    const taken = deliveries.map((delivery) => new UnackedMessage(unacked, delivery));
    const messages = this.#open(taken, false);
    const write = unacked.acknowledge(taken);
    if (unacked.mode === 'auto') await write.catch(unacked.forgiveCutOff);
    return messages;
  }

  /**
   * If one of the messages does not match the schema, the application sees none. That one is released as failed, so
   * that it is dead-lettered in the end, and the others are released uncounted.
   */
  #open(taken: readonly UnackedMessage[], areHeld: boolean = true): Message<Body>[] {
    let current = taken[0];
    try {
      return taken.map((message) => applySchema((current = message).toMessage<Body>(), this.#fetcher.schema));
    } catch (error) {
      const { unacked } = this.#host;
      const all = areHeld ? taken : taken.map(({ delivery }) => unacked.hold(delivery));
      const failed = all[taken.indexOf(current)];
      void unacked.withdraw([failed], releaseFor(error));
      void unacked.withdraw(all, { outcome: 'unseen' });
      throw error;
    }
  }

  #checkOpen(): void {
    if (this.#closed !== undefined) throw closed('consumer');
    this.#host.connection.check();
  }

  #checkReceivable(options: Wait | undefined): void {
    if (options !== undefined) checkWait(options);
    this.#checkOpen();
    if (this.#isListening)
      throw new SpoolError('ILLEGAL_STATE', 'This consumer has a listener, so it cannot also receive.');
    if (options?.signal?.aborted) throw options.signal.reason;
  }
}

function first<T>(items: readonly T[]): T {
  return items[0];
}

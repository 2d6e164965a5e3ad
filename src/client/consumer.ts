import { checkInteger, invalid } from '../model/checks.js';
import { SpoolError } from '../model/errors.js';
import type { Wait } from '../model/options.js';
import type { Delivery } from '../model/provider.js';
import { checkWait } from './arguments.js';
import { Holding, type Holdings } from './holdings.js';
import type { Intake } from './intake.js';
import { type Link, closed } from './link.js';
import { type Demand, Receiver } from './receiver.js';
import type { SessionListeners } from './session-listeners.js';
import type { Consumer, Message } from './types.js';

/** What a consumer needs of its session. */
export interface ConsumerHost {
  readonly link: Link;
  readonly holdings: Holdings;
  readonly listeners: SessionListeners;
  forget(): void;
}

export class SessionConsumer<Body> implements Consumer<Body> {
  readonly #host: ConsumerHost;
  readonly #intake: Intake;
  readonly #receiver: Receiver;
  readonly #single: Demand<Message<Body> | null>;
  #isListening: boolean = false;
  #closed: Promise<void> | undefined = undefined;

  constructor(host: ConsumerHost, intake: Intake) {
    const { link, holdings } = host;
    this.#host = host;
    this.#intake = intake;
    this.#receiver = new Receiver(link, intake, holdings);
    this.#single = {
      max: 1,
      acksFirst: holdings.mode === 'auto',
      accept: (deliveries) => {
        if (deliveries.length === 0) return null;
        return holdings.isAutomatic
          ? this.#acceptAcknowledged(deliveries).then(first)
          : holdings.hold(deliveries[0]).toMessage<Body>();
      },
    };
    intake.onWake = () => this.resume();
  }

  receive(options?: Wait): Promise<Message<Body> | null> {
    try {
      this.#checkReceivable(options);
      return this.#receiver.receive(this.#single, options);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async receiveBatch(max: number, options?: Wait): Promise<Message<Body>[]> {
    const { holdings } = this.#host;
    checkInteger('max', max ?? null, 1);
    this.#checkReceivable(options);
    const accept = (deliveries: Delivery[]): Message<Body>[] | Promise<Message<Body>[]> =>
      holdings.isAutomatic && deliveries.length > 0
        ? this.#acceptAcknowledged(deliveries)
        : deliveries.map((delivery) => holdings.hold(delivery).toMessage<Body>());
    return this.#receiver.receive({ max, acksFirst: holdings.mode === 'auto', accept }, options);
  }

  /** A loop that is left early may have been left by a throw, so in the automatic modes its last message goes back. */
  [Symbol.asyncIterator](): AsyncIterator<Message<Body>, undefined> {
    const { holdings } = this.#host;
    const done = { done: true, value: undefined } as const;
    let last: Holding | undefined;
    let isLeft = false;
    const left = new AbortController();
    const demand: Demand<IteratorResult<Message<Body>, undefined>> = {
      max: 1,
      acksFirst: false,
      accept: (deliveries) =>
        deliveries.length === 0
          ? done
          : { done: false, value: (last = holdings.hold(deliveries[0])).toMessage<Body>() },
    };
    return {
      next: async () => {
        const isFirst = last === undefined;
        if (last !== undefined && holdings.isAutomatic) await holdings.finish(last);
        if (isLeft || (!isFirst && this.#closed !== undefined)) return done;
        this.#checkReceivable(undefined);
        try {
          return await this.#receiver.receive(demand, { signal: left.signal });
        } catch (error) {
          if (isLeft) return done;
          throw error;
        }
      },
      return: async () => {
        isLeft = true;
        left.abort();
        if (last !== undefined)
          await holdings.finish(last, { outcome: 'rolled-back', reason: 'The loop was left early' });
        return done;
      },
    };
  }

  setListener(listener: (message: Message<Body>) => unknown): void {
    if (typeof listener !== 'function') throw invalid('A listener', 'a function', listener);
    this.#checkOpen();
    if (this.#receiver.isWaiting) {
      throw new SpoolError(
        'ILLEGAL_STATE',
        'A receive is waiting on this consumer. Use another consumer for the listener.',
      );
    }
    this.#isListening = true;
    this.#host.listeners.set(this.#intake, listener as (message: Message) => unknown);
  }

  close(): Promise<void> {
    if (this.#closed !== undefined) return this.#closed;
    this.#host.listeners.delete(this.#intake);
    this.#receiver.end();
    return (this.#closed = this.#intake.close().then(() => this.#host.forget()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  resume(): void {
    if (this.#isListening) this.#host.listeners.wake(this.#intake);
    else this.#receiver.pump();
  }

  fail(error: SpoolError): void {
    this.#receiver.end(error);
  }

  /** Once the acknowledgement is under way, neither an abort nor a close stops the messages from arriving. */
  async #acceptAcknowledged(deliveries: Delivery[]): Promise<Message<Body>[]> {
    const { holdings } = this.#host;
    const taken = deliveries.map((delivery) => new Holding(holdings, delivery));
    const messages = taken.map((holding) => holding.toMessage<Body>());
    const write = holdings.acknowledge(taken);
    if (holdings.mode === 'auto') await write.catch(holdings.forgiveCutOff);
    return messages;
  }

  #checkOpen(): void {
    if (this.#closed !== undefined) throw closed('consumer');
    this.#host.link.check();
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

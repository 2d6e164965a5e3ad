import { checkName, invalid } from '../model/checks.js';
import { Deferred } from '../util/deferred.js';
import { type Destination, type Target, formatDestination, toDestination } from '../model/destination.js';
import { SpoolError, ignore, show } from '../model/errors.js';
import type { SendOptions, Wait } from '../model/options.js';
import { MAX_KEY_BYTES } from './arguments.js';
import { type ConnectionContext, closed } from './connection-context.js';
import { ClientSession } from './session.js';
import type { Consumer, Message } from './types.js';
import { checkWait, onWaitEnd } from './wait.js';

interface Inbox {
  readonly queue: Destination;
  readonly consumer: Consumer<unknown>;
}

const REPLIES_PER_POLL = 256;

/** Matches replies to requests by correlation id. All requests of a connection share one temporary queue. */
export class Requester {
  readonly #connection: ConnectionContext;
  readonly #pending: Map<string, Deferred<Message>> = new Map();
  #inbox: Promise<Inbox> | undefined = undefined;
  /** Set while replies are being received. Aborting it lets the process exit. */
  #receiving: AbortController | undefined = undefined;

  constructor(connection: ConnectionContext) {
    this.#connection = connection;
  }

  async request(to: Target, body: unknown, options: SendOptions & Wait): Promise<Message> {
    const connection = this.#connection;
    if (typeof options !== 'object' || options === null) throw invalid('the request options', 'an object', options);
    const { timeout = Infinity, signal, correlationId = connection.encoder.uniqueText(), ...rest } = options;
    checkWait({ timeout, signal });
    checkName('correlationId', correlationId, MAX_KEY_BYTES);
    if (rest.replyTo !== undefined)
      throw new SpoolError('INVALID_ARGUMENT', 'request sets replyTo itself. Leave it out.');
    if (this.#pending.has(correlationId)) {
      throw new SpoolError('CONFLICT', `A request with the correlationId ${show(correlationId)} is still waiting.`);
    }
    signal?.throwIfAborted();
    const destination = toDestination(to);
    const envelope = connection.encoder.one(to, body, { ...rest, correlationId }, true);

    const reply = new Deferred<Message>();
    const what = `Waiting for a reply from ${formatDestination(destination)}`;
    const stopWaiting = onWaitEnd(connection.clock, what, { timeout, signal }, reply.reject);
    this.#pending.set(correlationId, reply);
    this.#open()
      .then(({ queue, consumer }) => {
        if (this.#pending.get(correlationId) !== reply) return undefined;
        connection.check();
        envelope.setHeaders({ ...envelope.headers, replyTo: queue });
        if (this.#receiving === undefined) void this.#receive(consumer, (this.#receiving = new AbortController()));
        return connection.commit([envelope], []);
      })
      .catch(reply.reject);
    try {
      return await reply.promise;
    } finally {
      stopWaiting();
      this.#pending.delete(correlationId);
      if (this.#pending.size === 0) this.#stopReceiving();
    }
  }

  #open(): Promise<Inbox> {
    return (this.#inbox ??= (async () => {
      const session = new ClientSession(this.#connection, 'dups-ok');
      try {
        const queue = await session.createTemporaryQueue();
        return { queue, consumer: await session.createConsumer(queue) };
      } catch (error) {
        this.#inbox = undefined;
        await session.close().catch(ignore);
        throw error;
      }
    })());
  }

  async #receive(consumer: Consumer<unknown>, { signal }: AbortController): Promise<void> {
    try {
      for (;;) {
        const replies = await consumer.receiveBatch(REPLIES_PER_POLL, { signal });
        if (replies.length === 0) throw closed('connection');
        for (const reply of replies) this.#route(reply);
      }
    } catch (error) {
      if (signal.aborted) return;
      this.#stopReceiving();
      for (const reply of this.#pending.values()) reply.reject(error);
    }
  }

  /** A reply to a request that has timed out or aborted is dropped. */
  #route(reply: Message): void {
    if (reply.correlationId !== undefined) return this.#pending.get(reply.correlationId)?.resolve(reply);
    this.#connection.warn(
      new Error("A reply without a correlationId was dropped. Reply with the request's correlationId."),
    );
  }

  #stopReceiving(): void {
    this.#receiving?.abort(STOPPED);
    this.#receiving = undefined;
  }
}

/** Without a reason, `abort` would create an exception, and capturing its stack is slow. */
const STOPPED = Symbol('no request is waiting');

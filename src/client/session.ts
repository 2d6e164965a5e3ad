import { checkDuration, checkName, checkOptions, isRecord } from '../model/checks.js';
import { withoutUndefined } from '../util/objects.js';
import { TaskGroup } from '../util/task-group.js';
import { type Destination, type Target, schemaOf, toDestination, withSchema } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { SpoolError, ignore, isRefusal } from '../model/errors.js';
import { releaseAfterRollback, releaseFor } from '../model/handler-errors.js';
import type { MessageRef } from '../model/headers.js';
import type { AckMode, BatchEntry, ConsumerOptions, Selection, SendOptions } from '../model/options.js';
import type { Delivery, Release } from '../model/provider.js';
import { resolveWhere } from '../selector/where.js';
import { checkConsumerOptions, checkNoOptions, checkSelection, checkXid } from './arguments.js';
import { type HandlerMarker, awaitUnlessDeadlocked } from './deadlock.js';
import { checkSendOptions } from './send/message-encoder.js';
import { SessionConsumer } from './consume/consumer.js';
import { UnackedMessages, deliveriesOf } from './consume/unacked-messages.js';
import { Fetcher } from './consume/fetcher.js';
import { type ConnectionContext, type ConnectionChild, closed } from './connection-context.js';
import { NO_ACKNOWLEDGER, ReceivedMessage, applySchema } from './consume/message.js';
import { PendingSends } from './send/pending-sends.js';
import { SessionListeners } from './consume/session-listeners.js';
import type { Consumer, Message, Producer, Session } from './types.js';

const ROLLBACK_OPTIONS = new Set(['delay', 'reason']);

export class ClientSession implements Session, ConnectionChild {
  readonly #connection: ConnectionContext;
  readonly #unacked: UnackedMessages;
  readonly #listeners: SessionListeners;
  /** Only a transacted session has one. */
  readonly #pendingSends: PendingSends | undefined;
  readonly #consumers: Set<SessionConsumer<unknown>> = new Set();
  /** Consumers that are opening, and commits in flight. `close` waits for them. */
  readonly #calls: TaskGroup = new TaskGroup();
  #closed: Promise<void> | undefined = undefined;

  constructor(connection: ConnectionContext, mode: AckMode) {
    this.#connection = connection;
    this.#unacked = new UnackedMessages(connection, mode);
    this.#listeners = new SessionListeners(connection, this.#unacked);
    this.#pendingSends = mode === 'transacted' ? new PendingSends() : undefined;
    connection.children.add(this);
  }

  send(to: Target, body: unknown, options?: SendOptions): Promise<string> {
    try {
      this.#check();
      if (this.#pendingSends === undefined) return this.#connection.send(to, body, options);
      return Promise.resolve(this.#pendingSends.add(this.#connection.encoder.one(to, body, options, true)));
    } catch (error) {
      return this.#pendingSends?.reject(error) ?? Promise.reject(error);
    }
  }

  async sendBatch(to: Target, messages: Iterable<BatchEntry>, options?: never): Promise<string[]> {
    checkNoOptions('sendBatch', options);
    this.#check();
    if (this.#pendingSends === undefined) return this.#connection.sendBatch(to, messages, options);
    return this.#pendingSends.addAll(this.#connection.encoder.many(to, messages, true));
  }

  cancel(from: Target, ref: MessageRef): void {
    this.#transaction('cancel').addCancel(this.#connection.encodeCancel(from, ref));
  }

  createProducer<Body>(to: Target, defaults?: SendOptions): Producer<Body> {
    this.#check();
    const destination = withSchema(toDestination(to), schemaOf(to));
    if (defaults !== undefined) checkSendOptions(defaults);
    const fixed = defaults && { ...defaults, properties: defaults.properties && { ...defaults.properties } };
    return { send: (body, options) => this.send(destination, body, withDefaults(fixed, options)) };
  }

  async createConsumer<Body>(from: Target, options: ConsumerOptions = {}): Promise<Consumer<Body>> {
    if (this.#closed !== undefined) throw closed('session');
    this.#check();
    const destination = toDestination(from);
    checkConsumerOptions(destination, options);
    return this.#calls.add(this.#openConsumer<Body>(from, options));
  }

  async createTemporaryQueue(): Promise<Destination> {
    this.#check();
    return this.#connection.provider.createTemporaryQueue();
  }

  async *browse<Body>(from: Target, options: Selection = {}): AsyncIterable<Message<Body>> {
    this.#check();
    const destination = toDestination(from);
    checkSelection(destination, options);
    for await (const delivery of this.#connection.provider.browse(destination, resolveWhere(options))) {
      this.#check();
      yield applySchema(new ReceivedMessage<Body>(delivery, NO_ACKNOWLEDGER), schemaOf(from));
      this.#check();
    }
  }

  async unsubscribe(subscription: string, options?: never): Promise<void> {
    checkNoOptions('unsubscribe', options);
    this.#check();
    checkName('A subscription name', subscription);
    await this.#connection.provider.unsubscribe(subscription);
  }

  commit(options?: never): Promise<void> {
    const { provider } = this.#connection;
    return this.#conclude('commit', options, (sends, acks) =>
      this.#connection.observe(provider.commitTransaction(sends, acks), sends, acks),
    );
  }

  async prepare(xid: string): Promise<void> {
    checkXid(xid);
    await this.#conclude('prepare', undefined, (sends, acks) => this.#connection.provider.prepare(xid, sends, acks));
  }

  async rollback(options: { delay?: number; reason?: unknown } = {}): Promise<void> {
    checkOptions('the rollback options', options, ROLLBACK_OPTIONS);
    checkDuration('delay', options.delay);
    this.#transaction('rollback').take();
    await this.#unacked.release(this.#unacked.takeAll(), releaseAfterRollback(options));
  }

  async recover(options?: never): Promise<void> {
    checkNoOptions('recover', options);
    this.#check();
    if (this.#pendingSends !== undefined)
      throw new SpoolError('ILLEGAL_STATE', 'recover cannot be used in a transacted session. Call rollback instead.');
    await this.#unacked.release(this.#unacked.takeAll(), { outcome: 'rolled-back' });
  }

  close(options?: never): Promise<void> {
    const closed = this.#closeOnce(options);
    return this.#listeners.isRunning
      ? awaitUnlessDeadlocked(this.#connection.clock, closed, () => this.markers())
      : closed;
  }

  abandon(): void {
    this.#listeners.stopWaiting();
  }

  markers(): HandlerMarker[] {
    return this.#listeners.markers();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  resume(): void {
    for (const consumer of this.#consumers) consumer.resume();
  }

  idle(): Promise<void> {
    return this.#listeners.idle();
  }

  fail(error: SpoolError): void {
    for (const consumer of this.#consumers) consumer.fail(error);
  }

  async #closeOnce(options: unknown): Promise<void> {
    checkNoOptions('session.close', options);
    await (this.#closed ??= this.#close());
  }

  /** A listener that is running may still use the session, so the session ends only after it. */
  async #close(): Promise<void> {
    const closing = [...this.#consumers].map((consumer) => consumer.close());
    if (this.#listeners.isRunning) await this.#listeners.idle();
    this.#pendingSends?.take();
    await Promise.all([this.#unacked.close(), this.#calls.idle(), ...closing]);
    this.#connection.children.delete(this);
  }

  async #openConsumer<Body>(from: Target, options: ConsumerOptions): Promise<Consumer<Body>> {
    const [connection, unacked, listeners] = [this.#connection, this.#unacked, this.#listeners];
    // Individually acknowledged messages are typically worked on side by side.
    const fetcher = await Fetcher.open(connection, from, options, unacked.mode !== 'individual');
    if (this.#closed !== undefined) {
      await fetcher.close();
      throw closed('session');
    }
    const forget = (): unknown => this.#consumers.delete(consumer);
    const consumer = new SessionConsumer<unknown>({ connection, unacked, listeners, forget }, fetcher);
    this.#consumers.add(consumer);
    return consumer as Consumer<Body>;
  }

  /** Ends the transaction through `write`. If that fails, the transaction is rolled back. */
  #conclude(
    what: string,
    options: unknown,
    write: (sends: Envelope[], acks: Delivery[]) => Promise<void>,
  ): Promise<void> {
    try {
      checkNoOptions(what, options);
      const sends = this.#transaction(what).take();
      const acks = this.#unacked.takeAll();
      const outcome = write(sends, deliveriesOf(acks)).catch(async (error: unknown) => {
        const how: Release = isRefusal(error)
          ? this.#connection.releaseAfter(error)
          : { ...releaseFor(error), outcome: 'rolled-back' };
        await this.#unacked.release(acks, how).catch(ignore);
        throw error;
      });
      return this.#calls.add(outcome);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #transaction(what: string): PendingSends {
    this.#check();
    if (this.#pendingSends !== undefined) return this.#pendingSends;
    throw new SpoolError(
      'ILLEGAL_STATE',
      `${what} needs a 'transacted' session, and this one is '${this.#unacked.mode}'.`,
    );
  }

  #check(): void {
    if (this.#unacked.isClosed) throw closed('session');
    this.#connection.check();
  }
}

/** A send's own options win, and its properties are added to the default ones. */
function withDefaults(defaults: SendOptions | undefined, options: SendOptions | undefined): SendOptions | undefined {
  if (options === undefined) return defaults;
  // The send reports options that are no object.
  if (defaults === undefined || typeof options !== 'object' || options === null) return options;
  const merged = { ...defaults, ...withoutUndefined(options) };
  const isMergeable = defaults.properties && isRecord(options.properties);
  return isMergeable ? { ...merged, properties: { ...defaults.properties, ...options.properties } } : merged;
}

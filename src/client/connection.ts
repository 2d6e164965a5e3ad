import type { EventEmitter } from 'node:events';
import { checkName, invalid } from '../model/checks.js';
import { DONE } from '../util/deferred.js';
import { TaskGroup } from '../util/task-group.js';
import { type Destination, type Target, schemaOf, toDestination } from '../model/destination.js';
import { type SpoolError, describeThrown, ignore } from '../model/errors.js';
import type { MessageRef } from '../model/headers.js';
import type { AckMode, BatchEntry, ConsumerOptions, SendOptions, Wait } from '../model/options.js';
import type { BridgeProvider, Capabilities, Provider } from '../model/provider.js';
import type { Schedule } from '../model/schedule/spec.js';
import type { Clock } from '../platform/clock.js';
import { Turnstile } from '../platform/turnstile.js';
import { queueMicrotask } from '../util/timers.js';
import { createAdmin, createPreparedTransactions } from './admin.js';
import { MAX_KEY_BYTES, checkBatchOptions, checkListenOptions, checkNoOptions, checkRef } from './arguments.js';
import { ListenerContainer, type ListenerSetup, mayHoldSeveralOfGroup } from './consume/listener-container.js';
import { AsyncContext } from './async-context.js';
import { type HandlerMarker, awaitUnlessDeadlocked } from './deadlock.js';
import { awaitClosing, checkWait } from './wait.js';
import { ContextEmitter } from './emitter.js';
import { Fetcher } from './consume/fetcher.js';
import { ConnectionContext, closed } from './connection-context.js';
import { NO_ACKNOWLEDGER, ReceivedMessage, applySchema } from './consume/message.js';
import { RawConsumer } from './consume/raw-consumer.js';
import { Requester } from './requester.js';
import { toScheduleSpec } from './send/schedule.js';
import { ClientSession } from './session.js';
import type * as api from './types.js';

const CLOSES_PER_TURN = 256;
const ACK_MODES: readonly AckMode[] = ['transacted', 'individual', 'client', 'auto', 'dups-ok'];
/** At most this many events without a listener become process warnings. */
const MAX_UNHEARD = 10;

const Emitter = ContextEmitter as unknown as new () => EventEmitter<api.ConnectionEvents>;

export class ClientConnection extends Emitter implements api.Connection {
  readonly storeId: string;
  readonly capabilities: Capabilities;
  readonly admin: api.Admin;
  readonly xa: api.PreparedTransactions;
  readonly #context: ConnectionContext;
  /** The `release` of each claim. */
  readonly #claims: Set<() => Promise<void>> = new Set();
  readonly #requester: Requester;
  readonly #opening: TaskGroup = new TaskGroup();
  #unheard: number = 0;
  #closed: Promise<void> | undefined = undefined;

  constructor(
    provider: Provider,
    clock: Clock,
    maxMessageBytes: number,
    ContextClass: typeof ConnectionContext = ConnectionContext,
  ) {
    super();
    this.#context = new ContextClass(provider, clock, maxMessageBytes, (warning) => this.#warn(warning));
    this.#requester = new Requester(this.#context);
    this.storeId = provider.storeId;
    this.capabilities = provider.capabilities;
    this.admin = createAdmin(this.#context);
    this.xa = createPreparedTransactions(this.#context);

    // Warnings from opening the store are held, because the application cannot have added a listener yet.
    let early: Error[] | undefined = [];
    const found = early;
    provider.watch({
      warning: (warning) => (early === undefined ? this.#warn(warning) : early.push(warning)),
      interrupted: (error) => this.#context.children.forEach((child) => child.interrupt?.(error)),
      error: (error) => this.#fail(error),
    });
    early = undefined;
    if (found.length > 0) this.#holdWarnings(found);
  }

  /** For a server: `open` makes another connection to the same broker, which the caller owns and closes. */
  static siblingFactory(connection: api.Connection): { maxMessageBytes: number; open(): Promise<Provider> } {
    const { provider, encoder } = ClientConnection.#cast(connection).#checkNotClosing();
    return { maxMessageBytes: encoder.maxBytes, open: () => provider.sibling({}) };
  }

  /** For a bridge: opens a `RawConsumer`. `start` must give it an owner, and its result is returned. */
  static consumeRaw<T>(
    connection: api.Connection,
    from: Destination,
    options: ConsumerOptions,
    start: (consumer: RawConsumer) => T,
  ): Promise<T> {
    const self = ClientConnection.#cast(connection);
    const context = self.#checkNotClosing();
    return self.#subscribe(from, options, true, (fetcher) => start(new RawConsumer(context, fetcher)));
  }

  /** For a bridge between two stores. Undefined if this is another kind of broker, or of connection. */
  static bridgeProvider(connection: api.Connection): BridgeProvider | undefined {
    return connection instanceof ClientConnection && connection.capabilities.dedup
      ? connection.#context.provider
      : undefined;
  }

  /** For a health check: resolves once the broker has answered, and rejects if its store has stopped. */
  static async ping(connection: api.Connection): Promise<void> {
    await ClientConnection.#cast(connection).#checkNotClosing().provider.ping();
  }

  /** For the console: the calls that it needs beyond the public API. The caller checks their arguments. */
  static planner(connection: api.Connection): Pick<Provider, 'plan' | 'applyPlan' | 'unschedule'> {
    return ClientConnection.#cast(connection).#checkNotClosing().provider;
  }

  /** For `spoolmq/testing`. A handler that has timed out no longer counts. */
  static hasRunningHandler(connection: api.Connection): boolean {
    return ClientConnection.#cast(connection).#markers().length > 0;
  }

  static #cast(connection: api.Connection): ClientConnection {
    if (!(connection instanceof ClientConnection))
      throw invalid('The connection', 'the result of connect()', connection);
    return connection;
  }

  send(to: Target, body: unknown, options?: SendOptions): Promise<string> {
    return this.#context.send(to, body, options);
  }

  sendBatch(to: Target, messages: Iterable<BatchEntry>, options?: never): Promise<string[]> {
    return this.#context.sendBatch(to, messages, options);
  }

  async get<Body>(target: Target, ref: MessageRef, options?: never): Promise<api.Message<Body> | null> {
    checkNoOptions('get', options);
    this.#context.check();
    const from = toDestination(target);
    const found = await this.#context.provider.get(from, checkRef(from, ref));
    return found === undefined
      ? null
      : applySchema(new ReceivedMessage<Body>(found, NO_ACKNOWLEDGER), schemaOf(target));
  }

  async cancel(target: Target, ref: MessageRef, options?: never): Promise<boolean> {
    checkNoOptions('cancel', options);
    this.#context.check();
    const from = toDestination(target);
    return this.#context.provider.cancel(from, checkRef(from, ref));
  }

  async listen<Body>(from: Target, handler: api.Handler<Body>, options: api.ListenOptions = {}): Promise<api.Listener> {
    checkListenOptions(this.#checkListen(from, handler), options);
    return this.#listen(from, handler, options, undefined);
  }

  async listenBatch<Body>(
    from: Target,
    handler: api.BatchHandler<Body>,
    options: api.BatchOptions,
  ): Promise<api.Listener> {
    checkBatchOptions(this.#checkListen(from, handler), options);
    // A broker that locks groups must know which batch each message is for, so nothing is fetched ahead from it.
    const own = { ...options, ...(this.capabilities.groups && { prefetch: 0 }) } as api.ListenOptions;
    return this.#listen(from, handler, own, { ...options });
  }

  async request<Body>(to: Target, body: unknown, options: SendOptions & Wait = {}): Promise<api.Message<Body>> {
    this.#checkNotClosing();
    return (await this.#requester.request(to, body, options)) as api.Message<Body>;
  }

  async schedule(name: string, schedule: Schedule, options?: never): Promise<void> {
    checkNoOptions('schedule', options);
    const { provider, encoder } = this.#context;
    this.#context.check();
    checkName('A schedule name', name, MAX_KEY_BYTES);
    return provider.schedule(name, toScheduleSpec(schedule, encoder.maxBytes));
  }

  async unschedule(name: string, options?: never): Promise<boolean> {
    checkNoOptions('unschedule', options);
    this.#context.check();
    checkName('A schedule name', name, MAX_KEY_BYTES);
    return this.#context.provider.unschedule(name);
  }

  createSession(mode: AckMode, options?: never): api.Session {
    checkNoOptions('createSession', options);
    this.#context.check();
    if (!ACK_MODES.includes(mode)) throw invalid('The ack mode', `one of '${ACK_MODES.join("', '")}'`, mode);
    return new ClientSession(this.#context, mode);
  }

  async claim(name: string, options?: never): Promise<api.Claim> {
    checkNoOptions('claim', options);
    const { provider } = this.#checkNotClosing();
    checkName('A name', name, MAX_KEY_BYTES);
    await provider.claim(name);
    let released: Promise<void> | undefined;
    const release = (): Promise<void> => {
      this.#claims.delete(release);
      return (released ??= this.#context.ended === undefined ? provider.unclaim(name) : DONE);
    };
    this.#claims.add(release);
    return { release };
  }

  stop(options?: never): Promise<void> {
    return awaitUnlessDeadlocked(this.#context.clock, this.#stop(options), () => this.#markers());
  }

  start(): void {
    this.#context.check();
    this.#context.isStarted = true;
    for (const child of this.#context.children) child.resume();
  }

  close(options: Wait = {}): Promise<void> {
    return awaitUnlessDeadlocked(this.#context.clock, this.#closeWithin(options), () => this.#markers());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #stop(options: unknown): Promise<void> {
    checkNoOptions('stop', options);
    this.#context.check();
    this.#context.isStarted = false;
    const { children, provider } = this.#context;
    await Promise.all([provider.releasePrefetched?.(), ...[...children].map((child) => child.idle())]);
  }

  async #closeWithin(wait: Wait): Promise<void> {
    checkWait(wait);
    const { clock, children, provider } = this.#context;
    const abandon = (): void => children.forEach((child) => child.abandon());
    const gaveUp = provider.limitClose?.(wait);
    const closed = (this.#closed ??= this.#close());
    await awaitClosing(clock, gaveUp ? Promise.race([closed, gaveUp]) : closed, wait, abandon);
  }

  /** Handlers that are running may still send, so the connection ends only after them. */
  async #close(): Promise<void> {
    const context = this.#context;
    context.isClosing = true;
    if (context.children.size + this.#opening.size > 0) context.addWaiting(1);
    while (context.children.size + this.#opening.size > 0) {
      const turnstile = new Turnstile(context.clock, CLOSES_PER_TURN);
      const closing = Array.from(context.children, (child) => {
        const turn = turnstile.pass();
        return turn === DONE ? child.close() : turn.then(() => child.close());
      });
      await Promise.all([...closing, this.#opening.idle()]);
    }
    for (const handBack of context.abandoned) handBack();
    // The broker keeps a record of a claim that is not released, in case its holder was only cut off.
    for (const release of this.#claims) release().catch(ignore);
    context.end(closed('connection'));
    await context.provider.close();
  }

  #markers(): HandlerMarker[] {
    return [...this.#context.children].flatMap((child) => child.markers?.() ?? []);
  }

  #checkListen(from: Target, handler: unknown): Destination {
    this.#checkNotClosing();
    const destination = toDestination(from);
    if (typeof handler !== 'function') throw invalid('A handler', 'a function', handler);
    return destination;
  }

  #listen(
    from: Target,
    given: ListenerSetup['handler'],
    options: api.ListenOptions,
    batches: ListenerSetup['batches'],
  ): Promise<api.Listener> {
    const handler = this.#context.instrument(given);
    const setup = { handler, schema: schemaOf(from), asyncContext: new AsyncContext(), options, batches };
    const start = (fetcher: Fetcher): api.Listener => new ListenerContainer(this.#context, fetcher, setup).listener;
    return this.#subscribe(from, options, mayHoldSeveralOfGroup(options), start);
  }

  /** `start` runs only if the connection is still open, and must add a child that closes the fetcher. */
  #subscribe<T>(
    from: Target,
    options: ConsumerOptions,
    sequential: boolean,
    start: (fetcher: Fetcher) => T,
  ): Promise<T> {
    const opening = Fetcher.open(this.#context, from, options, sequential).then(async (fetcher) => {
      if (this.#closed === undefined) return start(fetcher);
      await fetcher.close();
      throw closed('connection');
    });
    return this.#opening.add(opening);
  }

  #checkNotClosing(): ConnectionContext {
    if (this.#closed !== undefined) throw closed('connection');
    this.#context.check();
    return this.#context;
  }

  #fail(error: SpoolError): void {
    if (this.#context.ended !== undefined) return;
    this.#context.end(error);
    for (const child of this.#context.children) child.fail(error);
    queueMicrotask(() =>
      this.listenerCount('error') > 0 ? this.emit('error', error) : this.#emitProcessWarning(error),
    );
  }

  /** Events go out in a microtask of their own, so that a listener which throws cannot break the engine. */
  #warn(warning: Error): void {
    queueMicrotask(() => this.emit('warning', warning) || this.#emitProcessWarning(warning));
  }

  #holdWarnings(warnings: Error[]): void {
    const flush = (event: string): void => {
      if (event === 'warning') for (const warning of warnings.splice(0)) this.#warn(warning);
    };
    (this as EventEmitter).on('newListener', flush);
    this.#context.clock.defer(() => warnings.forEach((warning) => this.#emitProcessWarning(warning)));
  }

  #emitProcessWarning(warning: Error): void {
    if (this.#unheard++ < MAX_UNHEARD) process.emitWarning(describeThrown(warning), 'SpoolWarning');
  }
}

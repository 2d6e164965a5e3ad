import { DONE } from '../../util/deferred.js';
import { TaskGroup } from '../../util/task-group.js';
import { SpoolError } from '../../model/errors.js';
import type { Wait } from '../../model/options.js';
import type { Delivery } from '../../model/provider.js';
import type { Schema } from '../../model/schema.js';
import { type Timer, timeoutClock } from '../../platform/clock.js';
import { awaitClosing, checkWait } from '../wait.js';
import { awaitUnlessDeadlocked, type HandlerMarker } from '../deadlock.js';
import { BatchInvocation } from './batch-invocation.js';
import { Batcher, type BatchSettings } from './batcher.js';
import { type Committer, ParallelCommitter, SerialCommitter } from './committer.js';
import type { AsyncContext } from '../async-context.js';
import type { Fetcher } from './fetcher.js';
import { type AnyHandler, HandlerInvocation, type InvocationHost } from './handler-invocation.js';
import type { ConnectionContext, ConnectionChild } from '../connection-context.js';
import { Backoff } from './backoff.js';
import { RunningGroups } from './running-groups.js';
import type { BatchOptions, ListenOptions, Listener, Message } from '../types.js';

/**
 * Whether a group's next message may start before the last one has committed. That needs handlers that never overlap,
 * and one that has timed out may still be running.
 */
export function mayHoldSeveralOfGroup({ concurrency = 1, pipeline = 0, timeout = Infinity }: ListenOptions): boolean {
  return pipeline > 0 && concurrency === 1 && timeout === Infinity;
}

export interface ListenerSetup {
  readonly handler: AnyHandler;
  readonly schema: Schema | undefined;
  readonly asyncContext: AsyncContext;
  readonly options: ListenOptions;
  /** Set for `listenBatch`. */
  readonly batches: BatchSettings | undefined;
}

/** Implements `listen` and `listenBatch`: runs up to `concurrency` handlers at once. No failure stops the listener. */
export class ListenerContainer implements ConnectionChild, InvocationHost {
  readonly connection: ConnectionContext;
  readonly handler: AnyHandler;
  readonly schema: Schema | undefined;
  readonly asyncContext: AsyncContext;
  readonly timeout: number;
  readonly pipeline: number;
  readonly backoff: Backoff;
  readonly runningGroups: RunningGroups;
  /** What the application gets. */
  readonly listener: Listener = {
    close: (options) => awaitUnlessDeadlocked(this.connection.clock, this.close(options), () => this.markers()),
    [Symbol.asyncDispose]: () => this.listener.close(),
  };
  readonly #fetcher: Fetcher;
  readonly #batcher: Batcher | undefined;
  readonly #concurrency: number;
  readonly #onError: BatchOptions['onError'];
  readonly #invocations: HandlerInvocation[] = [];
  readonly #unfinished: TaskGroup = new TaskGroup();
  readonly #committer: Committer;
  /** How many invocations count against `concurrency`. The others have returned, and wait for their commit. */
  #slotsTaken: number = 0;
  /** Whether the poll under way began before messages were handed back, and so may bring messages out of order. */
  #isPollStale: boolean = false;
  /** One timer serves all invocations. It is set for the earliest deadline. */
  #watchdog: Timer | undefined = undefined;
  #isScheduled: boolean = false;
  #closed: Promise<void> | undefined = undefined;

  constructor(
    connection: ConnectionContext,
    fetcher: Fetcher,
    { handler, schema, asyncContext, options, batches }: ListenerSetup,
  ) {
    this.connection = connection;
    this.handler = handler;
    this.schema = schema;
    this.#batcher = batches && new Batcher(connection, fetcher, batches, () => this.resume());
    this.runningGroups = new RunningGroups(
      (deliveries) => this.#handBackSetAside(deliveries),
      options.ordered === true,
    );
    this.asyncContext = asyncContext;
    this.backoff = new Backoff(connection.clock, () => this.resume());
    this.timeout = options.timeout ?? Infinity;
    this.pipeline = options.pipeline ?? 0;
    this.#committer =
      this.pipeline > 0
        ? new SerialCommitter(connection, () => this.#noteRollback())
        : new ParallelCommitter(connection);
    this.#fetcher = fetcher;
    this.#concurrency = options.concurrency ?? 1;
    this.#onError = options.onError;
    fetcher.onWake = () => this.resume();
    fetcher.onSeek = () => this.#dropUnstarted();
    connection.children.add(this);
    connection.addWaiting(1);
    // The caller gets its listener before the first handler runs.
    connection.clock.defer(() => this.resume());
  }

  /** Polls once for all the slots that come free in this turn. */
  resume(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    void DONE.then(this.#fill);
  }

  idle(): Promise<void> {
    this.#clearBatches();
    return this.#unfinished.idle();
  }

  markers(): HandlerMarker[] {
    return this.#invocations.flatMap(({ marker }) => marker ?? []);
  }

  interrupt(error: SpoolError): void {
    this.#batcher?.interrupt();
    for (const invocation of this.#invocations) invocation.interrupt(error);
  }

  fail(error: SpoolError): void {
    void this.#batcher?.close();
    this.#abandon(error);
  }

  abandon(): void {
    this.#abandon(new SpoolError('CLOSED', 'The listener closed before the handler finished.'));
  }

  async close(options: Wait = {}): Promise<void> {
    checkWait(options);
    await awaitClosing(this.connection.clock, (this.#closed ??= this.#close()), options, () => this.abandon());
  }

  report(error: unknown, message: Message | undefined, batch?: Message[]): void {
    const onError = this.#onError;
    if (onError === undefined || message === undefined) return this.connection.warn(error);
    const args = [error, message, ...(batch === undefined ? [] : [batch])] as Parameters<typeof onError>;
    const call = (): unknown => this.asyncContext.fork().runInAsyncScope(onError, undefined, ...args);
    new Promise((resolve) => resolve(call())).catch((thrown: unknown) => this.connection.warn(thrown));
  }

  commit(invocation: HandlerInvocation): void {
    this.#committer.add(invocation);
    if (this.pipeline === 0 || invocation.keepsSlot) return;
    invocation.holdsSlot = false;
    this.#slotsTaken--;
    this.resume();
  }

  finished(invocation: HandlerInvocation, committed: boolean): void {
    const last = this.#invocations.pop() as HandlerInvocation;
    if (last !== invocation) this.#invocations[(last.index = invocation.index)] = last;
    if (invocation.holdsSlot) this.#slotsTaken--;
    if (committed) this.backoff.reset();
    this.resume();
    this.#unfinished.leave();
  }

  get #isTaking(): boolean {
    const { connection } = this;
    if (this.backoff.isWaiting || this.#batcher?.isPaused) return false;
    return connection.isStarted && connection.ended === undefined && this.#closed === undefined;
  }

  get #freeSlots(): number {
    return this.#concurrency - Math.max(this.#slotsTaken, this.#invocations.length - this.pipeline);
  }

  readonly #fill = (): void => {
    this.#isScheduled = false;
    const batcher = this.#batcher;
    if (batcher !== undefined) this.#runBatches(batcher);
    const free = this.#freeSlots;
    if (free === 0 || !this.#isTaking || this.#fetcher.isPolling || this.#fetcher.isDrained) return;
    this.#isPollStale = false;
    const found = this.#fetcher.poll(
      batcher?.room ?? free,
      batcher?.pollMode ?? 'normal',
      this.#start,
      this.#pollFailed,
    );
    if (found !== undefined) this.#start(found);
  };

  readonly #start = (found: Delivery[]): void => {
    if (this.#batcher !== undefined && this.#isTaking && !this.#isPollStale) {
      this.#batcher.collect(found.filter((delivery) => this.runningGroups.admits(delivery)));
      return this.resume();
    }
    for (let i = 0; i < found.length; i++) {
      // A handler may itself have stopped or closed the listener.
      if (this.#isPollStale || !this.#isTaking) {
        return void this.connection.handBack(found.slice(i), { outcome: 'unseen' }).then(() => this.resume());
      }
      if (!this.runningGroups.enter(found[i])) continue;
      this.#run(new HandlerInvocation(this, found.length === 1 ? found : [found[i]]));
    }
    if (this.#batcher !== undefined || (!this.#fetcher.isDrained && this.#freeSlots > 0)) this.resume();
  };

  #runBatches(batcher: Batcher): void {
    if (!this.connection.isStarted) return this.#clearBatches();
    if (this.#fetcher.isDrained && !this.#fetcher.isPolling) batcher.sealIfDue();
    while (this.#freeSlots > 0 && this.#isTaking) {
      const batch = batcher.next();
      if (batch === undefined) return;
      this.#run(new BatchInvocation(this, batcher, batch));
    }
  }

  #run(invocation: HandlerInvocation): void {
    invocation.index = this.#invocations.push(invocation) - 1;
    this.#slotsTaken++;
    this.#unfinished.enter();
    if (this.timeout < Infinity) this.#watch(invocation);
    invocation.run();
  }

  /** A listener that has stopped must not keep messages from others. */
  #clearBatches(): void {
    if (this.#batcher === undefined) return;
    this.#isPollStale = true;
    void this.#batcher.clear();
  }

  /** After a seek, no handler may start on a message from before it. */
  #dropUnstarted(): void {
    this.#isPollStale = true;
    this.#batcher?.interrupt();
    this.resume();
  }

  #handBackSetAside(deliveries: Delivery[]): void {
    this.#isPollStale = true;
    void this.connection.handBack(deliveries, { outcome: 'unseen' });
  }

  readonly #pollFailed = (error: unknown): void => {
    // A server may refuse more messages until those that are collected are settled.
    if (this.#batcher?.seal()) return this.resume();
    this.connection.warn(error);
    this.backoff.startLongest();
  };

  /** With concurrency 1 the queue's order must hold, so the running handler is rolled back with the refused commit. */
  #noteRollback(): void {
    if (this.#concurrency > 1) return;
    this.#isPollStale = true;
    for (const invocation of this.#invocations) invocation.mustRollBack = true;
  }

  #watch(invocation: HandlerInvocation): void {
    const clock = timeoutClock(this.connection.clock);
    invocation.deadline = clock.monotonic() + this.timeout;
    this.#watchdog ??= clock.timer(this.timeout, this.#timeOutOverdue);
  }

  readonly #timeOutOverdue = (): void => {
    const clock = timeoutClock(this.connection.clock);
    const now = clock.monotonic();
    const next = this.#invocations.reduce(
      (first, { deadline }) => (deadline > now ? Math.min(first, deadline) : first),
      Infinity,
    );
    this.#watchdog = next < Infinity ? clock.timer(next - now, this.#timeOutOverdue) : undefined;
    const overdue = this.#invocations.filter(({ deadline }) => deadline <= now);
    for (const invocation of overdue.sort((a, b) => a.deadline - b.deadline)) invocation.timeOut();
  };

  #abandon(reason: SpoolError): void {
    for (const invocation of [...this.#invocations]) invocation.abandon(reason, { outcome: 'closed' });
  }

  async #close(): Promise<void> {
    // `#closed` must be set before anything else runs.
    await DONE;
    this.backoff.cancel();
    await this.#fetcher.polled();
    await this.idle();
    await this.#batcher?.close();
    this.runningGroups.close();
    this.#watchdog?.cancel();
    await this.#fetcher.close();
    this.connection.addWaiting(-1);
    this.connection.children.delete(this);
  }
}

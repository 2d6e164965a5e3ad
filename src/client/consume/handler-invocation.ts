import { SpoolError, hasCode, ignore } from '../../model/errors.js';
import type { Delivery, Release } from '../../model/provider.js';
import type { Schema } from '../../model/schema.js';
import type { AsyncContext } from '../async-context.js';
import type { ConnectionContext } from '../connection-context.js';
import { HandlerMarker } from '../deadlock.js';
import { NO_ACKNOWLEDGER, ReceivedMessage, applySchema, rejectionFor } from './message.js';
import type { Backoff } from './backoff.js';
import type { RunningGroups } from './running-groups.js';
import { HandlerTransaction, TransactionState } from './transaction.js';
import type { Message, Transaction } from '../types.js';

/** A handler of `listen` or of `listenBatch`. */
export type AnyHandler = (input: never, tx: Transaction) => unknown;

/** What an invocation needs of its listener. */
export interface InvocationHost {
  readonly connection: ConnectionContext;
  readonly handler: AnyHandler;
  readonly schema: Schema | undefined;
  readonly asyncContext: AsyncContext;
  readonly timeout: number;
  readonly pipeline: number;
  readonly backoff: Backoff;
  readonly runningGroups: RunningGroups;
  report(error: unknown, message: Message | undefined, batch?: Message[]): void;
  /** The handler has succeeded. A call of `confirm`, `failCommit` or `rollBack` follows. */
  commit(invocation: HandlerInvocation): void;
  /** Called once, when the invocation has committed or released its messages. */
  finished(invocation: HandlerInvocation, committed: boolean): void;
}

/** One call of a listener's handler, from the delivery to its commit or release. */
export class HandlerInvocation {
  /** Its place in its listener's list. */
  index: number = 0;
  /** Whether it counts against `concurrency`. */
  holdsSlot: boolean = true;
  /** When its handler times out, by the monotonic clock. */
  deadline: number = Infinity;
  /** Set if an earlier commit was refused while its handler ran. */
  mustRollBack: boolean = false;
  protected readonly host: InvocationHost;
  readonly state: TransactionState;
  #message: Message | undefined = undefined;
  /** While an async handler runs: a promise that follows it. */
  #handling: Promise<void> | undefined = undefined;
  #marker: HandlerMarker | undefined = undefined;
  /** Whether the handler has returned, or was abandoned. */
  #isDecided: boolean = false;
  /** For an abandoned handler: what is left to do when it returns. */
  #onReturn: (() => void) | undefined = undefined;

  constructor(host: InvocationHost, deliveries: readonly Delivery[]) {
    this.host = host;
    this.state = new TransactionState(host.connection, deliveries, host.asyncContext.fork(), host.pipeline > 0);
  }

  get deliveries(): readonly Delivery[] {
    return this.state.deliveries;
  }

  /**
   * Whether it keeps its slot in a pipeline until it has committed. A redelivered message may be one that crashes the
   * process, and the crash must not be counted against later messages.
   */
  get keepsSlot(): boolean {
    return this.deliveries[0].redelivered;
  }

  /** Undefined unless its handler is running. */
  get marker(): HandlerMarker | undefined {
    if (this.#isDecided) return undefined;
    const isMarked = this.#marker?.isStarting === false;
    const marker = (this.#marker ??= new HandlerMarker());
    marker.isStarting = this.#handling === undefined;
    if (!isMarked && this.#handling !== undefined) marker.mark(this.#handling).catch(ignore);
    return marker;
  }

  run(): void {
    const { state } = this;
    const handler = this.host.handler as (input: unknown, tx: Transaction) => unknown;
    try {
      const input = this.open();
      if (input === undefined) return this.#endUnrun();
      const result = state.scope.runInAsyncScope(handler, undefined, input, new HandlerTransaction(state));
      if (result === undefined) return this.#returned();
      this.#handling = Promise.resolve(result).then(
        () => this.#returned(),
        (error: unknown) => this.#returned({ error }),
      );
    } catch (error) {
      this.#returned({ error });
    }
  }

  /** Its commit can no longer succeed. The handler keeps its slot until it returns. */
  interrupt(reason: SpoolError): void {
    if (!this.#isDecided) this.state.abort(reason);
  }

  /** Stops waiting for the handler, unless it has returned, and hands its messages back. */
  abandon(reason: SpoolError, release: Release): void {
    const { connection, runningGroups } = this.host;
    const { state } = this;
    if (this.#isDecided) return;
    this.#isDecided = true;
    state.abort(reason);
    if (state.preparing !== undefined) return this.#awaitPrepare(state.preparing, undefined);
    if (state.deliveries.every((delivery) => runningGroups.groupOf(delivery) === 0)) return this.#release(release);
    // A group stays locked until the handler returns, so that its next message does not run beside this one.
    const handBackRest = this.handBackUngrouped(release);
    const handBack = (): void => {
      if (connection.abandoned.delete(handBack)) handBackRest();
    };
    connection.abandoned.add((this.#onReturn = handBack));
    this.host.finished(this, false);
  }

  confirm(): void {
    this.host.finished(this, true);
  }

  /** Releases the messages because an earlier commit was refused. The delivery is not counted. */
  rollBack(): void {
    this.#release({ outcome: 'refused' });
  }

  /** Its commit or prepare has failed. */
  failCommit(error: unknown): void {
    this.#fail(error);
  }

  timeOut(): void {
    if (this.#isDecided || this.state.preparing !== undefined) return;
    const error = new SpoolError('TIMEOUT', `The handler took longer than its timeout of ${this.host.timeout} ms.`);
    this.report(error);
    this.abandon(error, { ...this.host.connection.releaseAfter(error), isTimeout: true });
  }

  /** Makes the handler's argument. Undefined if the schema leaves none, and then `skip` follows. */
  protected open(): Message | Message[] | undefined {
    const message = (this.#message = new ReceivedMessage(this.deliveries[0], NO_ACKNOWLEDGER));
    if (this.host.schema === undefined) return message;
    try {
      return applySchema(message, this.host.schema);
    } catch (error) {
      if (!hasCode(error, 'INVALID_MESSAGE')) throw error;
      this.state.failure = { error };
      return undefined;
    }
  }

  protected skip(): void {
    const error = this.state.failure?.error;
    this.report(error);
    this.#release(rejectionFor(error));
  }

  protected report(error: unknown): void {
    this.host.report(error, this.#message);
  }

  /** Never rejects. */
  protected handBack(release: Release): Promise<void> {
    return this.host.connection.handBack(this.deliveries, release);
  }

  /** For an abandoned handler: hands back its messages without a group, and returns a function for the others. */
  protected handBackUngrouped(release: Release): () => void {
    return () => void this.handBack(release);
  }

  /** The handler has prepared the transaction, and has returned or `thrown`. */
  protected prepared(thrown: boolean): void {
    this.host.finished(this, !thrown);
  }

  #endUnrun(): void {
    this.#isDecided = true;
    this.#leaveGroups();
    this.skip();
  }

  #leaveGroups(): void {
    const { deliveries } = this.state;
    for (let i = 0; i < deliveries.length; i++) this.host.runningGroups.leave(deliveries[i]);
  }

  #returned(thrown?: { readonly error: unknown }): void {
    const { state } = this;
    this.#leaveGroups();
    if (this.#isDecided) return this.#onReturn?.();
    this.#isDecided = state.isOver = true;
    if (state.preparing !== undefined) return this.#awaitPrepare(state.preparing, thrown);
    const failure = thrown ?? state.failure;
    if (failure !== undefined) return this.#fail(failure.error);
    if (this.mustRollBack) this.rollBack();
    else this.host.commit(this);
  }

  #fail(error: unknown): void {
    const release = this.host.connection.releaseAfter(error);
    if (release.outcome === 'refused') this.host.backoff.start();
    if (release.outcome !== 'postponed') this.report(error);
    this.#release(release);
  }

  #awaitPrepare(preparing: Promise<void>, thrown: { readonly error: unknown } | undefined): void {
    preparing.then(
      () => {
        if (thrown !== undefined) this.report(thrown.error);
        this.prepared(thrown !== undefined);
      },
      (error: unknown) => this.failCommit(error),
    );
  }

  #release(release: Release): void {
    void this.handBack(release).then(() => this.host.finished(this, false));
  }
}

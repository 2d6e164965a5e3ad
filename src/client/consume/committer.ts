import { BatchLimit } from '../../util/batch-limit.js';
import { DONE } from '../../util/deferred.js';
import type { Envelope } from '../../model/envelope.js';
import { isOutcomeUnknown } from '../../model/errors.js';
import type { Delivery } from '../../model/provider.js';
import type { HandlerInvocation } from './handler-invocation.js';
import type { ConnectionContext } from '../connection-context.js';

/** The most that one merged transaction sends, give or take its last invocation. */
const MERGED_BYTES = 4 * 2 ** 20;

/**
 * Commits the handler invocations of one listener. Invocations that finish together are merged into one transaction,
 * which is much cheaper. A refused transaction is split, so that one invocation cannot fail another.
 */
export interface Committer {
  /** Requires: its handler has returned. */
  add(invocation: HandlerInvocation): void;
}

/** For a listener without `pipeline`: each invocation succeeds or fails by itself, and waits for no other. */
export class ParallelCommitter implements Committer {
  readonly #connection: ConnectionContext;
  /** Without atomic transactions, splitting a refused one would repeat some of its sends. */
  readonly #maxCount: number;
  #waiting: HandlerInvocation[] = [];

  constructor(connection: ConnectionContext) {
    this.#connection = connection;
    this.#maxCount = connection.provider.capabilities.atomicTransactions ? Infinity : 1;
  }

  add(invocation: HandlerInvocation): void {
    if (this.#waiting.push(invocation) === 1) void DONE.then(this.#flush);
  }

  readonly #flush = (): void => {
    const waiting = this.#waiting;
    this.#waiting = [];
    for (let start = 0, end; start < waiting.length; start = end) {
      end = endOfMerge(waiting, start, this.#maxCount);
      this.#commit(waiting.slice(start, end));
    }
  };

  #commit(invocations: readonly HandlerInvocation[]): void {
    commitMerged(this.#connection, invocations).then(
      () => invocations.forEach(confirm),
      (error: unknown) => {
        const splits = maySplit(this.#connection, invocations, error);
        for (const invocation of invocations) {
          if (splits) this.#commit([invocation]);
          else invocation.failCommit(error);
        }
      },
    );
  }
}

/** For a listener with `pipeline`. One transaction is in flight at a time, so no commit overtakes a refused one. */
export class SerialCommitter implements Committer {
  readonly #connection: ConnectionContext;
  readonly #onRollback: () => void;
  /** In the order in which their handlers returned. The first ones are in the transaction under way. */
  readonly #waiting: HandlerInvocation[] = [];
  readonly #limit: BatchLimit = new BatchLimit(Infinity);

  constructor(connection: ConnectionContext, onRollback: () => void) {
    this.#connection = connection;
    this.#onRollback = onRollback;
  }

  add(invocation: HandlerInvocation): void {
    if (this.#waiting.push(invocation) === 1) this.#schedule();
  }

  /** Waits one turn of the event loop, in which the handlers can fill the pipeline. */
  #schedule(): void {
    this.#connection.clock.defer(() => this.#commit());
  }

  #commit(): void {
    const waiting = this.#waiting;
    const invocations = waiting.slice(0, endOfMerge(waiting, 0, this.#limit.size));
    commitMerged(this.#connection, invocations).then(
      () => {
        this.#limit.grow();
        waiting.splice(0, invocations.length).forEach(confirm);
        if (waiting.length > 0) this.#schedule();
      },
      (error: unknown) => {
        if (maySplit(this.#connection, invocations, error) && this.#limit.halve(invocations.length))
          return this.#commit();
        const [refused, ...later] = waiting.splice(0);
        this.#onRollback();
        refused.failCommit(error);
        for (const invocation of later) invocation.rollBack();
      },
    );
  }
}

function endOfMerge(invocations: readonly HandlerInvocation[], start: number, maxCount: number): number {
  const limit = Math.min(invocations.length, start + maxCount);
  let end = start;
  for (let bytes = 0; end < limit && bytes < MERGED_BYTES; end++) {
    const { pendingSends } = invocations[end].state;
    // Cancels apply before all sends of a transaction, so they would overtake those of earlier invocations.
    if (pendingSends.hasCancels && bytes > 0) break;
    bytes += pendingSends.bytes;
  }
  return end;
}

function commitMerged(connection: ConnectionContext, invocations: readonly HandlerInvocation[]): Promise<void> {
  const sends: Envelope[] = [];
  if (invocations.length === 1) {
    invocations[0].state.pendingSends.copyTo(sends);
    return connection.commit(sends, invocations[0].deliveries);
  }
  const acks: Delivery[] = [];
  for (const { state } of invocations) {
    const { pendingSends, deliveries } = state;
    pendingSends.copyTo(sends);
    for (let i = 0; i < deliveries.length; i++) acks.push(deliveries[i]);
  }
  return connection.commit(sends, acks);
}

/** No invocation causes an outage. Splitting would not help, and might repeat a commit that took effect. */
function maySplit(connection: ConnectionContext, invocations: readonly HandlerInvocation[], error: unknown): boolean {
  return invocations.length > 1 && connection.ended === undefined && !isOutcomeUnknown(error);
}

const confirm = (invocation: HandlerInvocation): void => invocation.confirm();

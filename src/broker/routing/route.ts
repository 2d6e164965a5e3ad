import { type Destination, formatDestination } from '../../model/destination.js';
import { SpoolError } from '../../model/errors.js';
import type { Policy } from '../../model/policy.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { SubscriptionMatcher } from './subscription-matcher.js';

/** What every send to one destination needs to know. It is computed once. */
export class Route {
  readonly destination: Destination;
  readonly policy: Policy;
  /** The depth at which a queue refuses sends, or Infinity. */
  readonly cap: number;
  /** A topic has no log until it stores its first message. */
  log: ReadonlyLog | undefined;
  readonly matcher: SubscriptionMatcher;
  #keyStart: string | undefined = undefined;

  constructor(destination: Destination, policy: Policy, log: ReadonlyLog | undefined, matcher: SubscriptionMatcher) {
    this.destination = destination;
    this.policy = policy;
    this.cap = capOf(destination, policy);
    this.log = log;
    this.matcher = matcher;
  }

  /** The JSON text `[destination, dedupId]`, which is how the store keeps it. */
  dedupKey(dedupId: string): string {
    this.#keyStart ??= `[${JSON.stringify(formatDestination(this.destination))},`;
    return `${this.#keyStart}${JSON.stringify(dedupId)}]`;
  }

  /** How many more messages fit under `cap`. Requires: the destination is a queue. */
  room(store: MessageStore): number {
    const log = this.log as ReadonlyLog;
    return this.cap - (log.queue?.unacked.size ?? 0) - store.pendingMessages(log);
  }

  checkRoom(store: MessageStore, added: number, removed: number): void {
    // Allow a transaction that does not grow the queue. Otherwise a handler that sends to its own queue cannot drain it.
    if (added <= removed || added - removed <= this.room(store)) return;
    const name = formatDestination(this.destination);
    const message =
      added > this.cap
        ? `${added} messages can never fit in the queue ${name}, with its maxMessages of ${this.cap}. Send fewer at once`
        : `The queue ${name} is at its maxMessages of ${this.cap}. Consume or purge it`;
    // A retry cannot help a consumer of the same queue: it would wait for itself to make room.
    const permanent = added > this.cap || removed > 0;
    throw new SpoolError('QUEUE_FULL', `${message}, or raise the limit.`, { permanent });
  }
}

export function capOf({ kind }: Destination, { overflow, maxMessages = Infinity }: Policy): number {
  return kind === 'queue' && overflow !== 'drop-oldest' ? maxMessages : Infinity;
}

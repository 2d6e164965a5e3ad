import { type Destination, formatDestination } from '../../model/destination.js';
import { SpoolError, show } from '../../model/errors.js';
import type { Selection } from '../../model/options.js';
import { noSubscription } from '../../model/subscription.js';
import { Pattern } from '../../model/wildcard.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { findTopics } from '../history/topic-history.js';
import type { PolicyEnforcer } from '../lifecycle/policy-enforcer.js';
import type { ConnectionIdentity } from '../lifecycle/subscriptions.js';
import type { Router } from '../routing/router.js';
import type { Subscription } from '../routing/subscription.js';

/** Finds the backlogs that a browse, a purge or a redrive names. It creates no destination. */
export class BacklogFinder {
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #consumerGroups: ConsumerGroups;
  readonly #enforcer: PolicyEnforcer;

  constructor(store: MessageStore, router: Router, consumerGroups: ConsumerGroups, enforcer: PolicyEnforcer) {
    this.#store = store;
    this.#router = router;
    this.#consumerGroups = consumerGroups;
    this.#enforcer = enforcer;
  }

  /** First waits for all accepted commits, but not for the removals that are due. */
  async findQueue(from: Destination): Promise<DeliveryTracker | undefined> {
    await this.#store.drain();
    const log = this.#router.isDeleted(from) ? undefined : this.#store.catalog.findLog(from);
    return log && this.#consumerGroups.trackersOf(this.#consumerGroups.of(log))[0];
  }

  /** First waits for all accepted commits. With `mustExist`, it is NOT_FOUND if `from` names no topic. */
  async findTopics(from: Destination, mustExist: boolean): Promise<ReadonlyLog[]> {
    await this.#enforcer.drain();
    const topics = findTopics(this.#store.catalog, from);
    if (topics.length === 0 && mustExist) throw noDestination(from);
    return topics;
  }

  /** First waits for all accepted commits. Throws NOT_FOUND unless the durable subscription is to exactly `from`. */
  async findSubscription(from: Destination, selection: Selection, caller: ConnectionIdentity): Promise<Subscription> {
    await this.#enforcer.drain();
    const { subscription: name, clientId = caller.clientId } = selection;
    const subscription = this.#router.subscriptions.named(clientId ?? undefined, name as string);
    if (subscription.spec.topic !== from.name) throw otherTopic(subscription.spec, from);
    await subscription.ready;
    // It may have been deleted meanwhile.
    return (
      this.#router.subscriptions.byId.get(subscription.spec.id) ??
      Promise.reject(noSubscription(clientId ?? undefined, name as string))
    );
  }

  /** First waits for all accepted commits. With `mustExist`, a destination that does not exist is NOT_FOUND. */
  async find(
    from: Destination,
    selection: Selection,
    caller: ConnectionIdentity,
    mustExist: boolean,
  ): Promise<DeliveryTracker[]> {
    await this.#enforcer.drain();
    const log = this.#router.isDeleted(from) ? undefined : this.#store.catalog.findLog(from);
    if (from.kind === 'topic') {
      const { subscription: name, clientId = caller.clientId } = selection;
      const { spec, pattern, ready } = this.#router.subscriptions.named(clientId ?? undefined, name as string);
      const consumerGroup = this.#consumerGroups.of(spec);
      await ready;
      const asked = new Pattern(from.name);
      if (!pattern.matches(from.name) && !asked.matches(spec.topic)) throw otherTopic(spec, from);
      const all = this.#consumerGroups.trackersOf(consumerGroup);
      const trackers = all.filter(({ ackState }) => asked.matches(ackState.log.destination.name));
      // The topic that a subscription names counts as existing, even before its first message.
      if (trackers.length > 0 || log !== undefined || asked.matches(spec.topic)) return trackers;
    } else if (log !== undefined) return this.#consumerGroups.trackersOf(this.#consumerGroups.of(log));
    if (!mustExist) return [];
    throw noDestination(from);
  }
}

/** Whether the selection means what a topic retains, and not a backlog. */
export function isHistory(from: Destination, { subscription }: Selection): boolean {
  return from.kind === 'topic' && subscription === undefined;
}

export function otherTopic({ name, topic }: Subscription['spec'], from: Destination): SpoolError {
  return new SpoolError(
    'NOT_FOUND',
    `The subscription ${show(name)} is on the topic ${topic}, not ${formatDestination(from)}.`,
  );
}

export function noDestination({ kind, name }: Destination): SpoolError {
  return new SpoolError('NOT_FOUND', `There is no ${kind} ${show(name)} in this store. Check the name.`);
}

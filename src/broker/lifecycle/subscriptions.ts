import type { Destination } from '../../model/destination.js';
import { SpoolError, ignore, show } from '../../model/errors.js';
import type { IdPrefix } from '../../model/ids.js';
import type { ConsumerOptions, StartAt } from '../../model/options.js';
import { subscriptionKey } from '../../model/subscription.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { compileSelector } from '../../selector/selector.js';
import type { SubscriptionSpec } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import { HEAP_BUDGET_BYTES } from '../../util/heap.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { SubscriptionTable } from '../routing/subscription-table.js';
import { Subscription } from '../routing/subscription.js';
import { backfill } from './backfill.js';

const MAX_SUBSCRIPTIONS = 100_000;
const LARGE_SELECTOR_BYTES = 64 * 1024;

export interface ConnectionIdentity {
  readonly clientId: string | undefined;
  readonly idPrefix: IdPrefix;
}

/** Creates and deletes subscriptions. */
export class Subscriptions {
  readonly #store: MessageStore;
  readonly #table: SubscriptionTable;
  readonly #consumerGroups: ConsumerGroups;
  #nextId: number;

  constructor(store: MessageStore, table: SubscriptionTable, consumerGroups: ConsumerGroups) {
    this.#store = store;
    this.#table = table;
    this.#consumerGroups = consumerGroups;
    this.#nextId = store.catalog.nextSubscription;
  }

  /** Compiles the stored subscriptions. Call it once, before anything else. */
  async load(): Promise<void> {
    const slice = new TimeSlice(this.#store.clock);
    for (const { spec } of this.#store.catalog.subscriptions.values()) {
      this.#add(new Subscription(spec));
      if (slice.isOver()) await slice.next();
    }
  }

  /** Finds or creates the subscription that a consumer asks for. It can be used once it is `ready`. */
  open(topic: Destination, options: ConsumerOptions, { clientId, idPrefix }: ConnectionIdentity): Subscription {
    const { subscription: name, startAt = 'new' } = options;
    const selector = options.selector?.trim() || undefined;
    const spec: SubscriptionSpec = {
      id: this.#nextId,
      topic: topic.name,
      ...(name !== undefined && { name }),
      ...(name !== undefined && clientId !== undefined && { clientId }),
      ...(selector !== undefined && { selector }),
      ...(options.noLocal === true && { noLocal: true }),
    };
    // Compile the untrimmed text first, so that a syntax error has the right position.
    if (selector !== undefined && selector !== options.selector) compileSelector(options.selector as string);
    const wanted = new Subscription(spec);
    checkStart(wanted, startAt);
    const existing = name === undefined ? undefined : this.#table.durable.get(subscriptionKey(clientId, name));
    if (existing !== undefined) {
      checkSame(existing, spec);
      if (!this.#hasConsumers(existing)) existing.localPrefix = idPrefix.text;
      return existing;
    }
    if (this.#table.size >= MAX_SUBSCRIPTIONS) {
      throw new SpoolError('BUSY', `A store has at most ${MAX_SUBSCRIPTIONS} subscriptions. Close or delete some.`);
    }
    // A durable subscription outlives the connection that was charged for it. Large selectors leave room for small ones.
    const maxHeapBytes = wanted.heapBytes > LARGE_SELECTOR_BYTES ? HEAP_BUDGET_BYTES / 2 : HEAP_BUDGET_BYTES;
    if (wanted.heapBytes > 0 && this.#table.heapBytes + wanted.heapBytes > maxHeapBytes) {
      const problem = `With this subscription, the selectors of all subscriptions would take over ${maxHeapBytes} bytes of the heap`;
      const permanent = wanted.heapBytes > maxHeapBytes;
      throw new SpoolError('BUSY', `${problem}. Use shorter selectors, or delete some subscriptions.`, { permanent });
    }
    wanted.localPrefix = idPrefix.text;
    return this.#create(wanted, startAt);
  }

  /** An unnamed subscription that takes the same messages as `original`. */
  openStandIn(original: Subscription, startAt: StartAt): Subscription {
    const spec = { ...original.spec, id: this.#nextId };
    delete spec.name;
    const standIn = new Subscription(spec);
    checkStart(standIn, startAt);
    standIn.localPrefix = original.localPrefix;
    return this.#create(standIn, startAt);
  }

  #create(wanted: Subscription, startAt: StartAt): Subscription {
    const { spec } = wanted;
    this.#nextId++;
    this.#add(wanted);
    const stored =
      startAt === 'new'
        ? this.#store.commit(new WriteBatch().command({ op: 'subscribe', subscription: spec }), durabilityOf(spec))
        : backfill(this.#store, wanted, startAt, durabilityOf(spec));
    wanted.ready = stored.catch(async (error: unknown) => {
      await this.delete(wanted).catch(ignore);
      throw error;
    });
    return wanted;
  }

  async unsubscribe(clientId: string | undefined, name: string): Promise<void> {
    // Let acknowledgements that the application did not await take effect first.
    await this.#store.drain();
    const subscription = this.#table.named(clientId, name);
    const consumerGroup = this.#consumerGroups.of(subscription.spec);
    const trackers = this.#consumerGroups.findTrackers(consumerGroup);
    const hasUnacked = consumerGroup.inFlight > 0 || trackers.some(({ preparedCount }) => preparedCount > 0);
    if (hasUnacked || this.#hasConsumers(subscription)) {
      const obstacle = hasUnacked
        ? 'unacknowledged messages. Acknowledge or return them'
        : 'a consumer. Close the consumer';
      throw new SpoolError('ILLEGAL_STATE', `The subscription ${show(name)} still has ${obstacle} first.`);
    }
    try {
      await this.delete(subscription);
    } catch (error) {
      this.#consumerGroups.setDeleted(consumerGroup, false);
      this.#add(subscription);
      throw error;
    }
  }

  async delete(subscription: Subscription): Promise<void> {
    const { spec } = subscription;
    this.#consumerGroups.setDeleted(this.#consumerGroups.of(spec), true);
    this.#table.delete(subscription);
    return this.#store.commit(new WriteBatch().command({ op: 'unsubscribe', id: spec.id }), durabilityOf(spec));
  }

  #add(subscription: Subscription): void {
    this.#table.add(subscription);
    this.#consumerGroups.of(subscription.spec);
  }

  #hasConsumers({ spec, joining }: Subscription): boolean {
    return this.#consumerGroups.of(spec).consumers + joining > 0;
  }
}

/** An unnamed subscription does not survive a restart, so its records need no sync. */
function durabilityOf({ name }: SubscriptionSpec): Durability {
  return name === undefined ? Durability.written : Durability.policy;
}

function checkStart({ spec, pattern }: Subscription, startAt: StartAt): void {
  if (typeof startAt !== 'object' || !('offset' in startAt) || pattern.isLiteral) return;
  throw new SpoolError(
    'INVALID_ARGUMENT',
    `Each topic has its own offsets, so the wildcard ${spec.topic} cannot start at an offset. Use { time } or 'earliest'.`,
  );
}

function checkSame(existing: Subscription, wanted: SubscriptionSpec): void {
  const field = (['topic', 'selector', 'noLocal'] as const).find((key) => existing.spec[key] !== wanted[key]);
  if (field === undefined) return;
  const describe = (spec: SubscriptionSpec): string =>
    spec[field] === undefined ? `no ${field} option` : `the ${field} ${show(spec[field])}`;
  throw new SpoolError(
    'CONFLICT',
    `The subscription ${show(wanted.name)} has ${describe(existing.spec)}, and this consumer asks for ${describe(wanted)}. ` +
      'Use the same settings, or unsubscribe first, which deletes its backlog.',
  );
}

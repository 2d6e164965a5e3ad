import { checkInteger } from '../../model/checks.js';
import type { Destination } from '../../model/destination.js';
import { SpoolError, ignore } from '../../model/errors.js';
import { CONSUMER_LOST, DEFAULT_BACKLOG_BYTES } from '../../model/provider.js';
import type { Delivery, Feed, FeedOptions, Provider, Release, TaggedDelivery } from '../../model/provider.js';
import { DONE } from '../../util/deferred.js';
import type { LocalDelivery } from '../delivery/local-delivery.js';
import type { BrokerFeedOptions, MemberConsumer } from '../delivery/member-consumer.js';
import type { Redelivery } from '../lifecycle/redelivery.js';
import type { SlowSubscribers } from '../lifecycle/slow-subscribers.js';
import type { Subscriptions } from '../lifecycle/subscriptions.js';
import type { LocalConnection } from '../provider/local-connection.js';

export interface ReleaseServices {
  readonly redelivery: Redelivery;
  readonly subscriptions: Subscriptions;
  readonly slowSubscribers: SlowSubscribers;
}

interface KeptDelivery {
  readonly delivery: LocalDelivery;
  readonly isSeen: boolean;
}

/**
 * The connection of a process that shares the store. It outlives a holder that closes in order. The next holder keeps
 * all that it has, the process asks for each consumer and claim again, and `resume` releases whatever is left.
 */
export class Member {
  readonly id: string;
  readonly connection: LocalConnection;
  /** By the ids of their feeds. */
  readonly consumers: Map<number, MemberConsumer> = new Map();
  /** By tag: deliveries that the process has, but not through its current provider. */
  readonly kept: Map<number, KeptDelivery> = new Map();
  /** Claims from before the handover that the process has not asked for again. */
  readonly keptClaims: Set<string> = new Set();
  /** Whether all that it holds stays when its provider closes. It is set from `suspend` until `resume`. */
  isSuspended: boolean = false;
  isAttached: boolean = false;
  /** The consumers that have a feed, or are getting one. */
  readonly #open: Set<number> = new Set();
  readonly #services: ReleaseServices;

  constructor(id: string, connection: LocalConnection, services: ReleaseServices) {
    this.id = id;
    this.connection = connection;
    this.#services = services;
  }

  /** The calls that replace those of `provider`, which serves `connection`. */
  callsOver(provider: Provider): Pick<Provider, 'subscribe' | 'claim' | 'suspend' | 'resume'> {
    return {
      subscribe: (from, options) => this.#subscribe(provider, from, options),
      claim: (name, again) => {
        if (!this.keptClaims.delete(name)) return provider.claim(name, again);
        this.connection.unclaim(name);
        return provider.claim(name);
      },
      suspend: (held) => this.#suspend(held),
      resume: (held) => this.connection.call(() => this.#resume(provider, held)),
    };
  }

  /** Releases its deliveries and consumers, as for a process that has died. Never rejects. */
  async dispose(): Promise<void> {
    const seen = [...this.kept.values()].filter(({ isSeen }) => isSeen);
    const unseen = [...this.kept.values()].filter(({ isSeen }) => !isSeen);
    this.kept.clear();
    await Promise.all([
      this.#release(seen, CONSUMER_LOST),
      this.#release(unseen, { outcome: 'refused' }),
      ...[...this.consumers.keys()].map((id) => this.#dropConsumer(id)),
    ]);
  }

  async #subscribe(provider: Provider, from: Destination, options: FeedOptions): Promise<Feed> {
    const { id, sequential = false, pinsGroups } = options;
    if (id === undefined) return provider.subscribe(from, options);
    checkInteger('The id of a consumer', id, 0, 2 ** 32 - 1);
    if (this.#open.has(id)) throw new SpoolError('ILLEGAL_STATE', 'That consumer is open already.');
    const pinned = pinsGroups ? new Set<number>() : undefined;
    const memberConsumer = this.consumers.get(id) ?? { sequential, contested: new Set(), pinned };
    const given: BrokerFeedOptions = { ...options, memberConsumer };
    const end = async (): Promise<void> => {
      if (this.#open.delete(id) && !this.isSuspended) await this.#dropConsumer(id);
    };
    if (memberConsumer.subscription !== undefined)
      this.#services.slowSubscribers.forget(memberConsumer.subscription.spec);
    this.#open.add(id);
    const feed = await provider
      .subscribe(from, given)
      .catch((error: unknown) => end().then(() => Promise.reject(error)));
    if (!this.consumers.has(id)) this.keepConsumer(id, memberConsumer);
    return {
      poll: (max, mode) => feed.poll(max, mode),
      bookBatch: () => feed.bookBatch?.(),
      close: async () => void (await Promise.all([feed.close(), end()])),
    };
  }

  /** Its subscription counts as in use even while it has no feed. */
  keepConsumer(id: number, consumer: MemberConsumer): void {
    this.consumers.set(id, consumer);
    if (consumer.subscription !== undefined) consumer.subscription.joining++;
  }

  /** Until the process asks for the consumer again, no server limits the backlog of its subscription. */
  limitBacklog(id: number): void {
    const spec = this.consumers.get(id)?.subscription?.spec;
    if (spec === undefined || spec.name !== undefined) return;
    const onExceeded = (error: SpoolError): void => {
      this.connection.errors.warn(error);
      // The store is still confirming a write, and dropping the subscription makes another.
      void DONE.then(() => (this.#open.has(id) ? undefined : this.#dropConsumer(id)));
    };
    this.#services.slowSubscribers.watch(spec, { bytes: DEFAULT_BACKLOG_BYTES, onExceeded });
  }

  #suspend(held: readonly (TaggedDelivery & { readonly isSeen: boolean })[]): void {
    this.isSuspended = true;
    for (const { tag, delivery, isSeen } of held) this.kept.set(tag, { delivery: delivery as LocalDelivery, isSeen });
  }

  async #resume(provider: Provider, held: readonly { tag: number }[]): Promise<(Delivery | undefined)[]> {
    const deliveries = held.map(({ tag }) => {
      const delivery = this.kept.get(tag)?.delivery;
      this.kept.delete(tag);
      return delivery;
    });
    // The rest was fetched ahead, or was in a reply that never reached the application.
    const unseen = [...this.kept.values()];
    const closed = [...this.consumers.keys()].filter((id) => !this.#open.has(id));
    this.isSuspended = false;
    this.kept.clear();
    const unclaimed = Array.from(this.keptClaims, (name) => provider.unclaim(name));
    this.keptClaims.clear();
    await Promise.all([
      ...unclaimed,
      this.#release(unseen, { outcome: 'unseen' }),
      ...closed.map((id) => this.#dropConsumer(id)),
    ]);
    return deliveries;
  }

  #release(kept: readonly KeptDelivery[], how: Release): Promise<void> {
    const deliveries = kept.map(({ delivery }) => delivery);
    return this.#services.redelivery.release(deliveries, how).catch(ignore);
  }

  async #dropConsumer(id: number): Promise<void> {
    const { consumerGroup, pinned, subscription } = this.consumers.get(id) ?? {};
    this.consumers.delete(id);
    for (const group of pinned ?? []) consumerGroup?.messageGroups.unlock(group, false);
    if (pinned !== undefined) consumerGroup?.wake();
    if (subscription === undefined) return;
    subscription.joining--;
    if (subscription.spec.name !== undefined) return;
    this.#services.slowSubscribers.forget(subscription.spec);
    await this.#services.subscriptions.delete(subscription).catch(ignore);
  }
}

import type { Destination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, ignore } from '../../model/errors.js';
import type { Delivery, Feed, MessagingProvider } from '../../model/provider.js';
import { compileSelection, compileSelector } from '../../selector/selector.js';
import type { MessageStore } from '../../store/api/message-store.js';
import { DONE } from '../../util/deferred.js';
import { type BacklogFinder, isHistory } from '../admin/backlog-finder.js';
import { browse } from '../admin/browse.js';
import { get } from '../admin/get.js';
import type { Committer } from '../commit/committer.js';
import type { ConsumerGroup } from '../delivery/consumer-group.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { DeliveryGate } from '../delivery/delivery-gate.js';
import type { LocalDelivery } from '../delivery/local-delivery.js';
import type { BrokerFeedOptions } from '../delivery/member-consumer.js';
import { OrderGate } from '../delivery/order-gate.js';
import type { Filter } from '../delivery/priority-cursor.js';
import { ServerConsumer } from '../delivery/server-consumer.js';
import { browseHistory } from '../history/topic-history.js';
import type { PolicyEnforcer } from '../lifecycle/policy-enforcer.js';
import type { Redelivery } from '../lifecycle/redelivery.js';
import type { SlowSubscribers } from '../lifecycle/slow-subscribers.js';
import type { Subscriptions } from '../lifecycle/subscriptions.js';
import type { TemporaryQueues } from '../lifecycle/temporary-queues.js';
import type { Router } from '../routing/router.js';
import type { LocalConnection } from './local-connection.js';

type Commit = (
  sends: readonly Envelope[],
  acks: readonly Delivery[],
  isTransaction: boolean,
  lazy: boolean | undefined,
) => Promise<void>;

export interface MessagingServices {
  readonly store: MessageStore;
  readonly router: Router;
  readonly consumerGroups: ConsumerGroups;
  readonly gates: readonly DeliveryGate[];
  readonly committer: Committer;
  readonly redelivery: Redelivery;
  readonly enforcer: PolicyEnforcer;
  readonly subscriptions: Subscriptions;
  readonly slowSubscribers: SlowSubscribers;
  readonly temporaryQueues: TemporaryQueues;
  readonly finder: BacklogFinder;
}

export function messagingProvider(connection: LocalConnection, services: MessagingServices): MessagingProvider {
  const { router, consumerGroups, committer, redelivery, enforcer, subscriptions, temporaryQueues } = services;
  const { clientId, errors, paced } = connection;
  const releaseUnseen = (taken: readonly LocalDelivery[]): void =>
    void redelivery.release(taken, { outcome: 'unseen' }).catch(ignore);

  const commitNow: Commit = (sends, acks, isTransaction, lazy) =>
    committer.commit(isTransaction ? router.withoutDeleted(sends) : sends, acks as LocalDelivery[], clientId, lazy);
  const commitLater: Commit = (sends, ...rest) => connection.track(paced.later(sends, () => commitNow(sends, ...rest)));
  const commit: Commit = (sends, acks, isTransaction, lazy) =>
    paced.mustWait(sends)
      ? commitLater([...sends], [...acks], isTransaction, lazy)
      : commitNow(sends, acks, isTransaction, lazy);

  function openConsumer(
    group: ConsumerGroup,
    options: BrokerFeedOptions,
    filterKey: string,
    filter?: Filter,
    afterClose?: () => Promise<void>,
  ): Feed {
    const { ordered = false } = options;
    const key = ordered ? `ordered ${filterKey}` : filterKey;
    const cursor = consumerGroups.openCursor(group, key, filter, ordered);
    const gates = ordered
      ? [new OrderGate(group, consumerGroups.findTrackers(group), filter), ...services.gates]
      : services.gates;
    if (options.memberConsumer !== undefined) options.memberConsumer.consumerGroup = group;
    const onClose = async (): Promise<void> => {
      consumerGroups.closeCursor(group, key);
      await afterClose?.().catch(ignore);
    };
    return new ServerConsumer(group, options, { cursor, gates, errors, releaseUnseen, onClose });
  }

  async function consumeQueue(from: Destination, options: BrokerFeedOptions): Promise<Feed> {
    const selector = compileSelector(options.selector ?? '');
    const log = router.logOf(from);
    if (log.temporary && !connection.temporaryQueues.has(log)) {
      const message = `Only the connection that made the temporary queue ${from.name} may consume it.`;
      throw new SpoolError('ILLEGAL_STATE', message);
    }
    const own = options.noLocal ? connection.idPrefix.text : '';
    const noLocal: Filter = (envelope) => envelope.prefix.text !== own && (selector?.(envelope) ?? true);
    const key = `${own}\n${selector === undefined ? '' : options.selector}`;
    return openConsumer(consumerGroups.of(log), options, key, options.noLocal ? noLocal : selector);
  }

  async function consumeTopic(from: Destination, options: BrokerFeedOptions): Promise<Feed> {
    // Messages that are past their retention must not be replayed.
    if (options.startAt !== undefined && options.startAt !== 'new') await enforcer.drain();
    const { memberConsumer } = options;
    const subscription = await paced.subscribe(() => {
      const opened = memberConsumer?.subscription ?? subscriptions.open(from, options, connection);
      opened.joining++;
      return opened;
    });
    try {
      await subscription.ready;
    } finally {
      subscription.joining--;
    }
    if (memberConsumer !== undefined) memberConsumer.subscription = subscription;
    const { spec } = subscription;
    if (spec.name !== undefined) return openConsumer(consumerGroups.of(spec), options, '');
    if (options.backlogLimit !== undefined) services.slowSubscribers.watch(spec, options.backlogLimit);
    return openConsumer(consumerGroups.of(spec), options, '', undefined, async () => {
      services.slowSubscribers.forget(spec);
      if (memberConsumer === undefined) await subscriptions.delete(subscription);
    });
  }

  return {
    commit: (sends, acks, lazy) => commit(sends, acks, acks.length > 0, lazy),
    commitTransaction: (sends, acks) => commit(sends, acks, true, undefined),
    release: (deliveries, how) => connection.call(() => redelivery.release(deliveries as LocalDelivery[], how)),
    policyOf: async (from) => router.policies.of(from),
    subscribe: (from, options) =>
      connection.track(
        (from.kind === 'queue' ? consumeQueue : consumeTopic)(from, options).then(async (feed) => {
          await consumerGroups.nextTurn();
          return feed;
        }),
      ),
    unsubscribe: (name) => connection.call(() => subscriptions.unsubscribe(clientId, name)),
    async *browse(from, selection) {
      const selector = compileSelection(selection);
      const { offset = 0, lastOffset = selection.offset ?? Infinity } = selection;
      const range = [offset, lastOffset + 1] as const;
      const { store, finder } = services;
      await paced.afterWaiting(() => DONE);
      try {
        yield* isHistory(from, selection)
          ? browseHistory(store, await finder.findTopics(from, false), selector, range)
          : browse(await finder.find(from, selection, connection, false), selector, range);
      } catch (error) {
        throw errors.toClientError(error);
      }
    },
    get: (from, ref) =>
      connection.call(async () => {
        const tracker = await services.finder.findQueue(from);
        return tracker && get(tracker, ref);
      }),
    cancel: (from, ref) => connection.call(() => committer.cancel(from, ref)),
    async createTemporaryQueue(key) {
      const log = temporaryQueues.create(key, connection.temporaryQueues);
      connection.temporaryQueues.add(log);
      return log.destination;
    },
  };
}

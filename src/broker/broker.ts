import { SpoolError, ignore } from '../model/errors.js';
import { ID_PREFIX_BYTES, IdPrefix } from '../model/ids.js';
import type { Capabilities, Identity, Provider, Watcher } from '../model/provider.js';
import type { Platform } from '../platform/platform.js';
import { Reason } from '../store/api/commands.js';
import type { MessageStore } from '../store/api/message-store.js';
import { Mutex } from '../util/mutex.js';
import { BacklogFinder } from './admin/backlog-finder.js';
import { PlanTickets } from './admin/plan-tickets.js';
import { Committer } from './commit/committer.js';
import { PacedCommits } from './commit/paced-commits.js';
import { ConsumerGroups } from './delivery/consumer-groups.js';
import type { DeliveryGate } from './delivery/delivery-gate.js';
import type { LocalDelivery } from './delivery/local-delivery.js';
import { ErrorReporter } from './error-reporter.js';
import { type Liveness, Members } from './handover/members.js';
import { DeadLetters } from './lifecycle/dead-letters.js';
import { ExpiryReaper } from './lifecycle/expiry-reaper.js';
import { Overflow } from './lifecycle/overflow.js';
import { PoisonDetector } from './lifecycle/poison-detector.js';
import { PolicyEnforcer } from './lifecycle/policy-enforcer.js';
import { Redelivery } from './lifecycle/redelivery.js';
import { RetentionKeeper } from './lifecycle/retention-keeper.js';
import { SlowSubscribers } from './lifecycle/slow-subscribers.js';
import { Subscriptions } from './lifecycle/subscriptions.js';
import { TemporaryQueues } from './lifecycle/temporary-queues.js';
import { LimitGate } from './limits/limit-gate.js';
import { PauseGate } from './limits/pause-gate.js';
import { adminProvider } from './provider/admin-provider.js';
import { bridgeProvider } from './provider/bridge-provider.js';
import { CloseWatch } from './provider/close-watch.js';
import { coordinationProvider } from './provider/coordination-provider.js';
import { LocalConnection } from './provider/local-connection.js';
import { messagingProvider } from './provider/messaging-provider.js';
import { Router } from './routing/router.js';
import { Scheduler } from './schedules/scheduler.js';
import { XaParticipant } from './xa/xa-participant.js';

const CAPABILITIES: Capabilities = Object.freeze({
  atomicTransactions: true,
  prepare: true,
  queueSelectors: true,
  browse: true,
  strictPriority: true,
  groups: true,
  dedup: true,
  keys: true,
  replay: true,
  ordered: true,
  deliveryLimits: true,
  queueControl: true,
  schedules: true,
});

/** Counts the connections to a broker, so that the last one can close it. */
export interface RefCount {
  enter(): void;
  /** The provider has begun to close. Requires: one call of `leave` follows. */
  beginLeave(): void;
  leave(): Promise<void>;
  readonly areAllLeaving: boolean;
}

/** The provider of one connection to the embedded broker. */
export type LocalProvider = Provider & Required<Pick<Provider, 'configure'>>;

/** Decides which consumer gets which message of one open store, and when. All connections to the store share it. */
export interface Broker {
  connect(identity: Identity, refCount: RefCount): LocalProvider;
  /** Releases what is kept for processes that have ended since the last holder closed, such as their client ids. */
  releaseDead(): Promise<void>;
  close(): Promise<void>;
}

/** Wires the parts of a broker. If the store fails, `onFailure` gets a promise that resolves once the lock is free. */
export async function createBroker(
  store: MessageStore,
  platform: Platform,
  liveness: Liveness,
  onFailure: (released: Promise<void>) => void,
): Promise<Broker> {
  const errors = new ErrorReporter(store);
  const router = new Router(store);
  const consumerGroups: ConsumerGroups = new ConsumerGroups(store, {
    onSettled: (consumerGroup) => poisonDetector.onSettled(consumerGroup),
    onExpired: (log, expiration) => reaper.onExpired(log, expiration),
  });
  const committer = new Committer(store, router, consumerGroups, errors);
  const deadLetters = new DeadLetters(router, committer, errors);
  const poisonDetector = new PoisonDetector(store, router, deadLetters);
  const reaper = new ExpiryReaper(store, router, consumerGroups, committer, errors);
  const overflow = new Overflow(router, consumerGroups, committer, errors);
  const keeper = new RetentionKeeper(store, router, errors);
  const enforcer = new PolicyEnforcer(store, reaper, overflow, keeper);
  const redelivery = new Redelivery(router, deadLetters, poisonDetector, reaper, platform);
  const subscriptions = new Subscriptions(store, router.subscriptions, consumerGroups);
  const slowSubscribers = new SlowSubscribers(store, router);
  const temporaryQueues = new TemporaryQueues(store, router, consumerGroups, platform);
  // The participant blocks prepared messages in their trackers, so the subscriptions and trackers must exist first.
  await subscriptions.load();
  await consumerGroups.load();
  const participant = new XaParticipant(store, router, consumerGroups, committer, redelivery, errors);
  const finder = new BacklogFinder(store, router, consumerGroups, enforcer);
  const scheduler = new Scheduler(store, router, committer, errors, platform);
  const gates: DeliveryGate[] = [new PauseGate(store.catalog), new LimitGate(router), poisonDetector];
  const [settingsMutex, removalMutex, metadataMutex] = [new Mutex(), new Mutex(), new Mutex()];
  const tickets = new PlanTickets(store.clock);
  const claims = new Set<string>();
  const shared = { store, router, consumerGroups, committer, finder, enforcer, subscriptions };

  const openConnection = (clientId: string | undefined, idPrefix: IdPrefix): LocalConnection =>
    new LocalConnection(clientId, idPrefix, claims, errors, new PacedCommits(store, router, clientId));
  async function closeConnection(connection: LocalConnection): Promise<void> {
    await Promise.all(Array.from(connection.temporaryQueues, (log) => temporaryQueues.delete(log)));
    await store.drain().catch(ignore);
    connection.unclaimAll();
  }
  const members = new Members({
    ...{ store, router, consumerGroups, poisonDetector, redelivery, subscriptions, slowSubscribers },
    ...{ liveness, openConnection, closeConnection },
  });

  store.listen({
    confirmed(grown) {
      for (const log of grown) {
        if (log.isDeleted) continue;
        enforcer.enforce(log);
        consumerGroups.onGrown(log);
      }
      slowSubscribers.check();
    },
    removed(ackState, from, to, reason) {
      if (ackState.log.history !== undefined) keeper.watch(ackState.log);
      const tracker = consumerGroups.findTracker(ackState);
      if (reason === Reason.acknowledged) tracker?.noteAcknowledged(from, to);
      if (reason === Reason.cancelled) tracker?.untrackWaiting(from, to);
      else tracker?.untrack(from, to);
      tracker?.consumerGroup.onRemoved();
      if (tracker !== undefined) consumerGroups.noteIfIdle(tracker);
    },
    refused: () => committer.onRefused(),
    warning: (warning) => errors.warn(warning),
    failed(error, released) {
      void reaper.sweeper.stop();
      void scheduler.stop();
      void keeper.sweeper.stop();
      poisonDetector.stop();
      members.stop();
      onFailure(released);
      for (const watcher of errors.watchers) watcher.error(error);
    },
  });

  function connect(identity: Identity, refCount: RefCount): LocalProvider {
    const idPrefix = identity.idPrefix ?? new IdPrefix(platform.randomBytes(ID_PREFIX_BYTES));
    const member =
      identity.member === undefined ? undefined : members.attach(identity.member, identity.clientId, idPrefix);
    const connection = member?.connection ?? openConnection(identity.clientId, idPrefix);
    let watcher: Watcher | undefined;
    let closed: Promise<void> | undefined;
    async function disconnect(): Promise<void> {
      await connection.calls.idle();
      await (member === undefined ? closeConnection(connection) : members.detach(member));
      await refCount.leave().finally(() => watcher && errors.watchers.delete(watcher));
    }
    let closeWatch: CloseWatch | undefined;
    function beginClose(): CloseWatch {
      if (closeWatch === undefined) refCount.beginLeave();
      return (closeWatch ??= new CloseWatch(store, () => refCount.areAllLeaving));
    }
    refCount.enter();
    const provider: LocalProvider = {
      ...messagingProvider(connection, { ...shared, gates, redelivery, slowSubscribers, temporaryQueues }),
      ...bridgeProvider(connection, store),
      ...coordinationProvider(connection, store, metadataMutex),
      ...adminProvider(connection, { ...shared, tickets, settingsMutex, removalMutex }),
      prepare: (xid, sends, acks) =>
        connection.call(() => participant.prepare(xid, sends, acks as readonly LocalDelivery[], connection.clientId)),
      settle: (xid, outcome, release) => connection.call(() => participant.settle(xid, outcome, release)),
      listPrepared: () => connection.call(() => participant.list()),
      schedule: (name, spec, allowed) => connection.call(() => scheduler.set(name, spec, allowed)),
      unschedule: (name, allowed) => connection.call(() => scheduler.delete(name, allowed)),
      schedules: () => connection.call(() => scheduler.list()),
      storeId: store.catalog.storeId,
      capabilities: CAPABILITIES,
      idPrefix,
      watch: (given) => errors.watch((watcher = given)),
      async sibling(other) {
        if (other.clientId !== undefined && !members.has(other.member)) await members.releaseDead();
        if (closed !== undefined) throw new SpoolError('CLOSED', 'The connection is closed.');
        return connect(other, refCount);
      },
      limitClose: (wait) => beginClose().limit(wait),
      close: () => (closed ??= beginClose().run(disconnect())),
    };
    return member === undefined ? provider : { ...provider, ...member.callsOver(provider) };
  }

  async function close(): Promise<void> {
    await scheduler.stop();
    await members.handOver();
    poisonDetector.stop();
    await reaper.sweeper.stop();
    await keeper.close();
    await overflow.backgroundTasks.idle();
    store.steadyClock.saveIfWallClockSet();
    await store.close(members.size > 0);
  }

  await members.takeOver();
  // The temporary queues of the members did not exist when the participant was made.
  if (members.size > 0) participant.blockPrepared();
  scheduler.start();
  return { connect, releaseDead: () => members.releaseDead(), close };
}

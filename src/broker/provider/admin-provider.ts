import { resolve } from 'node:path';
import type { Destination } from '../../model/destination.js';
import { SpoolError, ignore, show } from '../../model/errors.js';
import type { FsyncPolicy, Selection } from '../../model/options.js';
import type { AdminProvider } from '../../model/provider.js';
import { within } from '../../platform/deadline.js';
import { compileSelection } from '../../selector/selector.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { Mutex } from '../../util/mutex.js';
import { type BacklogFinder, isHistory } from '../admin/backlog-finder.js';
import { deleteDestination } from '../admin/delete-destination.js';
import { countHistoryPurge, countPurge } from '../admin/dry-run.js';
import { move } from '../admin/move.js';
import { setPaused } from '../admin/pause.js';
import { plan } from '../admin/plan.js';
import type { PlanTickets } from '../admin/plan-tickets.js';
import { purge } from '../admin/purge.js';
import { redrive } from '../admin/redrive.js';
import { replay } from '../admin/replay.js';
import { configure } from '../admin/settings.js';
import { collectStats } from '../admin/stats.js';
import type { Committer } from '../commit/committer.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { seek } from '../history/seek.js';
import { purgeHistory } from '../history/topic-history.js';
import type { PolicyEnforcer } from '../lifecycle/policy-enforcer.js';
import type { Subscriptions } from '../lifecycle/subscriptions.js';
import type { Router } from '../routing/router.js';
import type { LocalConnection } from './local-connection.js';

/** Stats must show a replica's lag during an outage, so they wait no longer than this for pending writes. */
const STATS_WAIT_MS = 250;

export interface AdminServices {
  readonly store: MessageStore;
  readonly router: Router;
  readonly consumerGroups: ConsumerGroups;
  readonly committer: Committer;
  readonly enforcer: PolicyEnforcer;
  readonly finder: BacklogFinder;
  readonly subscriptions: Subscriptions;
  readonly tickets: PlanTickets;
  /** These order the calls of all connections: changes of the settings, and calls that remove messages. */
  readonly settingsMutex: Mutex;
  readonly removalMutex: Mutex;
}

export function adminProvider(connection: LocalConnection, services: AdminServices): Required<AdminProvider> {
  const { store, router, consumerGroups, committer, enforcer, finder, settingsMutex, removalMutex } = services;
  const afterDrain = <T>(work: () => Promise<T>): Promise<T> => connection.call(() => enforcer.drain().then(work));
  const afterBriefDrain = <T>(work: () => Promise<T>): Promise<T> =>
    store.replica === undefined
      ? afterDrain(work)
      : connection.call(() => within(store.clock, STATS_WAIT_MS, enforcer.drain(), ignore).then(work));
  const alone = <T>(work: () => Promise<T>): Promise<T> => connection.call(() => removalMutex.run(work));
  const backlogs = (from: Destination, selection: Selection): Promise<DeliveryTracker[]> =>
    finder.find(from, selection, connection, true);

  return {
    async configure({ policy, policies, maxBytes, segmentBytes }, fsync) {
      if (fsync !== undefined && lossWindowMs(fsync) < lossWindowMs(store.fsync)) {
        const message = `The store is open with fsync ${show(store.fsync)}, which is weaker than ${show(fsync)}.`;
        throw new SpoolError('CONFLICT', `${message} Use the same fsync option for every connection to this store.`);
      }
      const change = { policy, policies, maxBytes, segmentBytes };
      await connection.call(() => settingsMutex.run(() => configure(store, router, enforcer, change)));
      if (policy !== undefined || policies !== undefined) consumerGroups.wakeAll();
      return store.fsync;
    },
    async ping() {
      if (store.failure !== undefined) throw store.failure;
      if (store.damage().length === 0) return;
      throw new SpoolError('CORRUPT', "A read found damage in the store. See 'damage' in the stats for its location.");
    },
    stats: () => afterBriefDrain(() => collectStats(store, router, consumerGroups)),
    compact: () => afterDrain(() => store.compact()),
    backup: (directory) => connection.call(() => store.backUp(resolve(directory))),
    purge: (from, options) =>
      alone(async () => {
        const selector = compileSelection(options);
        if (isHistory(from, options)) {
          const topics = await finder.findTopics(from, true);
          return options.dryRun ? countHistoryPurge(services, topics, selector) : purgeHistory(store, topics, selector);
        }
        const trackers = await backlogs(from, options);
        return options.dryRun
          ? countPurge(services, trackers, selector, options)
          : purge(committer, trackers, selector);
      }),
    redrive: (from, options) =>
      alone(async () => {
        const selector = compileSelection(options);
        return redrive(services, (await backlogs(from, options))[0], options, selector);
      }),
    move: (from, to, options) =>
      alone(async () => {
        const selector = compileSelection(options);
        return move(services, await backlogs(from, options), to, options, selector);
      }),
    replay: (from, request) => alone(() => enforcer.drain().then(() => replay(services, from, request))),
    seek: (from, options) =>
      alone(async () => seek(services, await finder.findSubscription(from, options, connection), options.to)),
    setPaused: (from, { subscription: name, clientId = connection.clientId }, isPaused) =>
      connection.call(async () => {
        await setPaused(store, router, { from, name, clientId: clientId ?? undefined }, isPaused);
        if (!isPaused) consumerGroups.wakeAll();
      }),
    deleteDestination: (destination, force) =>
      alone(async () => {
        await enforcer.drain();
        await deleteDestination(services, destination, force);
        // A queue that was created again meanwhile had the pause of the old one until now.
        if (store.catalog.findLog(destination) !== undefined) consumerGroups.wakeAll();
      }),
    plan: (change) =>
      alone(async () => {
        const { apply, bytes, ...impact } = await plan(services, change, connection);
        return { ...impact, ticket: services.tickets.issue(change, apply, bytes) };
      }),
    applyPlan: (change, ticket) =>
      alone(async () => {
        const apply = services.tickets.redeem(ticket, change);
        await enforcer.drain();
        const count = await apply();
        // A changed policy may allow more deliveries, and a deletion ends a pause.
        consumerGroups.wakeAll();
        return count;
      }),
    policies: () =>
      connection.call(() =>
        settingsMutex.run(async () => {
          const { policy = {}, policies = {} } = store.catalog.settings;
          return structuredClone({ policy, policies });
        }),
      ),
  };
}

/** How many milliseconds of confirmed writes a power cut may lose. */
function lossWindowMs(policy: FsyncPolicy): number {
  return policy === 'always' ? -1 : policy === 'never' ? Infinity : policy.interval;
}

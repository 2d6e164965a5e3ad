import { type Destination, formatDestination, queue } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, ignore } from '../../model/errors.js';
import type { Change, Impact } from '../../model/admin/plan.js';
import { Policies } from '../../model/policies.js';
import { type SettingsChange, changeSettings } from '../../model/policy.js';
import { Pattern } from '../../model/wildcard.js';
import { compileSelection } from '../../selector/selector.js';
import { FIRST_USER_LOG, RETENTION_ID, type ReadonlyLog } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import { Durability } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import type { Mutex } from '../../util/mutex.js';
import type { Committer } from '../commit/committer.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { type SeekServices, seek } from '../history/seek.js';
import type { PolicyEnforcer } from '../lifecycle/policy-enforcer.js';
import type { ConnectionIdentity } from '../lifecycle/subscriptions.js';
import type { Subscription } from '../routing/subscription.js';
import type { BacklogFinder } from './backlog-finder.js';
import { type DeletionServices, checkDeletable, deleteDestination } from './delete-destination.js';
import { findRemovable } from './dry-run.js';
import { MessageSet } from './message-set.js';
import { move } from './move.js';
import { type Holdings, findLosses, holdingsOf } from './policy-losses.js';
import { purge } from './purge.js';
import { canReturn, redrive } from './redrive.js';
import { replay } from './replay.js';
import { configure } from './settings.js';

export interface PlanServices extends DeletionServices, SeekServices {
  readonly committer: Committer;
  readonly enforcer: PolicyEnforcer;
  readonly finder: BacklogFinder;
  readonly settingsMutex: Mutex;
}

interface Draft extends Impact {
  /** Makes the change to the counted messages. Where it cannot spare a later message, it fails with CONFLICT. */
  readonly apply: () => Promise<number>;
  /** About the memory in which `apply` remembers them. */
  readonly bytes: number;
}

type Of<Action extends Change['action']> = Change & { action: Action };

/** Counts what a change would take. Requires, as `apply` does: no other call that removes messages is under way. */
export async function plan(services: PlanServices, change: Change, caller: ConnectionIdentity): Promise<Draft> {
  await services.enforcer.drain();
  switch (change.action) {
    case 'replay':
      return planReplay(services, change);
    case 'seek':
      return planSeek(services, change, caller);
    case 'delete':
      return planDeletion(services, change.from);
    case 'policy':
      return planPolicy(services, change);
    default:
      return planRemoval(services, change, caller);
  }
}

async function planRemoval(
  services: PlanServices,
  change: Of<'purge' | 'redrive' | 'move'>,
  caller: ConnectionIdentity,
): Promise<Draft> {
  const { committer, finder, router } = services;
  const { from, selection } = change;
  const find = (): Promise<DeliveryTracker[]> => finder.find(from, selection, caller, true);
  const selector = compileSelection(selection);
  const targets = new Map<string, Destination>(change.action === 'move' ? [['', change.to]] : []);
  const isRedrivable = (letter: Envelope): boolean => {
    const source = letter.headers.failure?.from;
    if (source === undefined || !canReturn(router, letter) || !(selector?.(letter) ?? true)) return false;
    targets.set(formatDestination(source), source);
    return true;
  };
  const counted = await findRemovable(await find(), change.action === 'redrive' ? isRedrivable : selector, selection);
  const apply = async (): Promise<number> => {
    const trackers = await find();
    if (change.action === 'move') return move(services, trackers, change.to, {}, undefined, counted);
    if (change.action === 'redrive') return redrive(services, trackers[0], {}, undefined, counted);
    return purge(committer, trackers, selector, counted);
  };
  return {
    count: counted.size,
    sources: counted.destinations,
    targets: [...targets.values()],
    apply,
    bytes: counted.bytes,
  };
}

async function planReplay(services: PlanServices, { from, request }: Of<'replay'>): Promise<Draft> {
  const counted = new MessageSet();
  await replay(services, from, { ...request, dryRun: true }, counted);
  const apply = (): Promise<number> => replay(services, from, { ...request, dryRun: false }, counted);
  return { count: counted.size, sources: [from], targets: [request.to ?? from], apply, bytes: counted.bytes };
}

async function planSeek(services: PlanServices, change: Of<'seek'>, caller: ConnectionIdentity): Promise<Draft> {
  const { store, finder, subscriptions, consumerGroups } = services;
  const { from, options } = change;
  const held = ({ spec }: Subscription): MessageSet => MessageSet.of(store.catalog.backlogsOf(spec));

  const original = await finder.findSubscription(from, options, caller);
  const trial = subscriptions.openStandIn(original, options.to);
  await trial.ready;
  const counted = held(trial);
  const dropped = held(original).without(counted);
  await subscriptions.delete(trial).catch(ignore);

  const apply = async (): Promise<number> => {
    const subscription = await finder.findSubscription(from, options, caller);
    let count = 0;
    await seek({ store, consumerGroups, subscriptions }, subscription, options.to, async (standIn) => {
      // Messages that were sent and consumed after the count are not delivered again.
      const extra = held(standIn).without(counted).without(held(subscription));
      const batch = new WriteBatch();
      for (const backlog of store.catalog.backlogsOf(standIn.spec)) {
        extra.in(backlog.log).forEachRun((first, end) => batch.remove(backlog, Reason.acknowledged, first, end));
      }
      if (!batch.isEmpty) await store.commit(batch, Durability.written);
      const next = held(standIn);
      refuseLate(held(subscription).without(next).without(dropped).size, 'arrived that the rewind would drop');
      count = next.size;
    });
    return count;
  };
  const sources = [...counted.destinations, ...dropped.destinations];
  return {
    count: counted.size,
    dropped: dropped.size,
    sources,
    targets: [],
    apply,
    bytes: counted.bytes + dropped.bytes,
  };
}

async function planDeletion(services: PlanServices, from: Destination): Promise<Draft> {
  const { store } = services;
  await checkDeletable(services, from);
  const held = (): MessageSet => MessageSet.of(store.catalog.findLog(from)?.ackStates.values() ?? []);
  const counted = held();
  const retained = store.catalog.findLog(from)?.ackStates.get(RETENTION_ID)?.unacked.size ?? 0;
  const apply = async (): Promise<number> => {
    let count = 0;
    await deleteDestination(services, from, true, (log) => {
      const present = held();
      refuseLate(present.without(counted).size + store.pendingMessages(log), 'arrived that the deletion would destroy');
      count = present.size;
    });
    return count;
  };
  return { count: counted.size, retained, sources: [from], targets: [], apply, bytes: counted.bytes };
}

/**
 * A policy keeps working, so a message that passes a limit after the count is dropped too. Refusing for that would make
 * a shorter retention impossible to save wherever messages keep ageing. Only a count of 0 is a promise to drop nothing.
 */
async function planPolicy(services: PlanServices, { from, policy }: Of<'policy'>): Promise<Draft> {
  const { store, router, consumerGroups, enforcer, settingsMutex } = services;
  const change: SettingsChange = { policies: { [formatDestination(from)]: policy } };
  const pattern = new Pattern(from.name);
  const logs = (): ReadonlyLog[] =>
    [...store.catalog.logs.values()].filter(
      ({ id, destination }) =>
        id >= FIRST_USER_LOG && destination.kind === from.kind && pattern.matches(destination.name),
    );
  const losses = (): Promise<Holdings> =>
    findLosses(store, consumerGroups, logs(), new Policies(changeSettings(store.catalog.settings, change)));

  const counted = await losses();
  const count = counted.retained.size + counted.waiting.size;
  const present = holdingsOf(logs());
  const apply = (): Promise<number> =>
    settingsMutex.run(async () => {
      const { retained, waiting } = await losses();
      const late = retained.without(present.retained).size + waiting.without(present.waiting).size;
      refuseLate(late, 'arrived that the new policy would drop at once');
      if (count === 0) refuseLate(retained.size + waiting.size, 'passed a limit of the new policy');
      await configure(store, router, enforcer, change);
      return retained.size + waiting.size;
    });
  return {
    count,
    retained: counted.retained.size,
    sources: logs().map(({ destination }) => destination),
    targets: [policy.deadLetter, policy.expiry].flatMap((name) => (typeof name === 'string' ? [queue(name)] : [])),
    apply,
    bytes: present.retained.bytes + present.waiting.bytes,
  };
}

function refuseLate(count: number, event: string): void {
  if (count === 0) return;
  const late = count === 1 ? '1 message has' : `${count} messages have`;
  const remedy = 'Nothing was changed. Start the action again, and stop the senders first if this repeats.';
  throw new SpoolError('CONFLICT', `Since the count, ${late} ${event}. ${remedy}`);
}

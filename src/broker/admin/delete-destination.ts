import type { Destination } from '../../model/destination.js';
import { SpoolError, show } from '../../model/errors.js';
import { TimeSlice } from '../../platform/time-slice.js';
import type { ReadonlyAckState, ReadonlyLog } from '../../store/api/catalog.js';
import { pauseKey } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import type { ConsumerGroup } from '../delivery/consumer-group.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import type { PolicyEnforcer } from '../lifecycle/policy-enforcer.js';
import type { Router } from '../routing/router.js';
import type { Subscription } from '../routing/subscription.js';
import { noDestination } from './backlog-finder.js';

export interface DeletionServices {
  readonly store: MessageStore;
  readonly router: Router;
  readonly consumerGroups: ConsumerGroups;
  readonly enforcer: PolicyEnforcer;
}

/**
 * Deletes a queue, or a topic with the durable subscriptions to exactly that topic, in one transaction. A later send
 * creates the destination again, even before the deletion is confirmed. `review` may throw to prevent it.
 */
export async function deleteDestination(
  services: DeletionServices,
  destination: Destination,
  force: boolean,
  review?: (log: ReadonlyLog) => void,
): Promise<void> {
  const { store, router, consumerGroups } = services;
  const hasPreparedSend = await isTargetOfPrepared(store, destination);
  // Nothing yields from here until the deletion is accepted.
  const { log, own, trackers } = findDeletable(services, destination, force, hasPreparedSend);
  if (log !== undefined) review?.(log);

  const batch = new WriteBatch();
  const groups = own.map(({ spec }) => consumerGroups.of(spec));
  for (const { spec } of own) batch.command({ op: 'unsubscribe', id: spec.id });
  if (log?.queue !== undefined) {
    groups.push(consumerGroups.of(log));
    batch.command({ op: 'pause', key: pauseKey(destination.name), paused: false });
  }
  const write = log === undefined ? store.commit(batch, Durability.synced) : store.deleteLog(log, batch);
  const setDeleted = (isDeleted: boolean): void => {
    for (const group of groups) consumerGroups.setDeleted(group, isDeleted);
    for (const subscription of own) router.subscriptions[isDeleted ? 'delete' : 'add'](subscription);
    router.forget(destination);
  };
  setDeleted(true);
  try {
    await write;
  } catch (error) {
    if (!log?.isDeleted) setDeleted(false);
    // A sweep that met the deleted log has set no timer for the next one.
    if (log?.isDeleted === false && store.failure === undefined) services.enforcer.enforce(log);
    throw error;
  }
  // A wildcard subscription lives on, and retries in this topic must not hold up its message groups.
  for (const tracker of trackers) {
    tracker.untrack(0, tracker.ackState.log.end);
    tracker.discard();
  }
}

/** Rejects as a deletion with `force` would. */
export async function checkDeletable(services: DeletionServices, destination: Destination): Promise<void> {
  findDeletable(services, destination, true, await isTargetOfPrepared(services.store, destination));
}

function findDeletable(
  services: DeletionServices,
  destination: Destination,
  force: boolean,
  hasPreparedSend: boolean,
): { log: ReadonlyLog | undefined; own: Subscription[]; trackers: DeliveryTracker[] } {
  const { store, router, consumerGroups } = services;
  const log = store.catalog.findLog(destination);
  const readers = destination.kind === 'topic' ? router.subscriptions.matching(destination.name) : [];
  const own = readers.filter(({ spec }) => spec.topic === destination.name);
  const trackers = [...(log?.ackStates.values() ?? [])].flatMap(
    (ackState) => consumerGroups.findTracker(ackState) ?? [],
  );
  const obstacle = hasPreparedSend
    ? 'a prepared transaction. Commit or roll back the transaction'
    : (findUser(services, destination, readers, trackers) ?? (force ? undefined : findMessage(store, log)));
  if (obstacle !== undefined) {
    throw new SpoolError('ILLEGAL_STATE', `The ${destination.kind} ${show(destination.name)} has ${obstacle} first.`);
  }
  if (log === undefined && own.length === 0) throw noDestination(destination);
  return { log, own, trackers };
}

/** Says what still uses the destination, and what to do about it. */
function findUser(
  { store, consumerGroups }: DeletionServices,
  destination: Destination,
  readers: readonly Subscription[],
  trackers: readonly DeliveryTracker[],
): string | undefined {
  if (store.catalog.findLog(destination)?.temporary)
    return 'an owner: it is a temporary queue. Close the connection that created it';
  const groups: ConsumerGroup[] = [
    ...trackers.map(({ consumerGroup }) => consumerGroup),
    ...readers.map(({ spec }) => consumerGroups.of(spec)),
  ];
  if (groups.some(({ consumers }) => consumers > 0) || readers.some(isAwaited)) return 'a consumer. Close the consumer';
  if (trackers.some(({ preparedCount }) => preparedCount > 0))
    return 'a prepared transaction. Commit or roll back the transaction';
  if (trackers.some(({ inFlight }) => inFlight.size > 0))
    return 'messages that a consumer holds. Acknowledge or return them';
  for (const { name, spec } of store.catalog.schedules.values()) {
    if (isSame(spec.to, destination)) return `the schedule ${show(name)}. Unschedule it`;
  }
  return undefined;
}

/** A subscription without a name exists only for a consumer, which may be between two holders of a shared store. */
function isAwaited({ spec, joining }: Subscription): boolean {
  return joining > 0 || spec.name === undefined;
}

function findMessage(store: MessageStore, log: ReadonlyLog | undefined): string | undefined {
  if (log === undefined) return undefined;
  const hasAny = store.pendingMessages(log) > 0 || [...log.ackStates.values()].some(({ unacked }) => unacked.size > 0);
  if (log.history !== undefined && log.queue?.unacked.size === 0) {
    return 'retained messages. Pass force to delete them too, or remove its retention';
  }
  return hasAny ? 'messages. Pass force to delete them too, or move or purge them' : undefined;
}

async function isTargetOfPrepared(store: MessageStore, destination: Destination): Promise<boolean> {
  const { staging } = store.catalog;
  const { unacked } = staging.queue as ReadonlyAckState;
  const { end } = staging;
  const slice = new TimeSlice(store.clock, store);
  for (let offset = unacked.next(0); offset < end; offset = unacked.next(offset + 1)) {
    const to = store.read(staging, offset, false).headers.staged?.to;
    if (to !== undefined && isSame(to, destination)) return true;
    if (slice.isOver()) await slice.next();
  }
  return false;
}

function isSame(a: Destination, b: Destination): boolean {
  return a.name === b.name && a.kind === b.kind;
}

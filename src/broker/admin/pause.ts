import type { Destination } from '../../model/destination.js';
import { SpoolError } from '../../model/errors.js';
import { noSubscription, subscriptionKey } from '../../model/subscription.js';
import { pauseKey } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import type { Router } from '../routing/router.js';
import { noDestination, otherTopic } from './backlog-finder.js';

const MAX_PAUSED = 200_000;

/** A queue, or a topic with the name and client of a durable subscription. */
export interface PauseTarget {
  readonly from: Destination;
  readonly name: string | undefined;
  readonly clientId: string | undefined;
}

/** Pausing creates a queue that does not exist. A subscription that does not exist is paused once it is created. */
export async function setPaused(
  store: MessageStore,
  router: Router,
  target: PauseTarget,
  paused: boolean,
): Promise<void> {
  const { catalog } = store;
  const { from, name, clientId } = target;
  const key = pauseKey(from.kind === 'queue' ? from.name : { topic: from.name, name, clientId });
  if (paused && catalog.paused.size >= MAX_PAUSED && !catalog.paused.has(key)) {
    throw new SpoolError(
      'BUSY',
      `The limit of ${MAX_PAUSED} paused queues and subscriptions is reached. Resume some first.`,
    );
  }
  if (from.kind === 'queue' && paused) router.logOf(from);
  else if (paused || !catalog.paused.has(key)) checkExists(store, router, target, paused);
  await store.commit(new WriteBatch().command({ op: 'pause', key, paused }), Durability.synced);
}

function checkExists(store: MessageStore, router: Router, target: PauseTarget, mayBeAbsent: boolean): void {
  const { from, name, clientId } = target;
  if (name === undefined) {
    if (store.catalog.findLog(from) === undefined) throw noDestination(from);
    return;
  }
  const spec = router.subscriptions.durable.get(subscriptionKey(clientId, name))?.spec;
  if (spec === undefined && !mayBeAbsent) throw noSubscription(clientId, name);
  if (spec !== undefined && spec.topic !== from.name) throw otherTopic(spec, from);
}

import { fromDeadLetter } from '../../model/dead-letter.js';
import type { Envelope } from '../../model/envelope.js';
import type { RemovalOptions } from '../../model/options.js';
import type { Selector } from '../../selector/selector.js';
import { Reason } from '../../store/api/commands.js';
import { removeEach } from '../commit/removal-batch.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import type { Router } from '../routing/router.js';
import { Copier, type CopyServices } from './copier.js';
import type { MessageSet } from './message-set.js';

/** Whether a message is a dead letter, and the queue or subscription where it failed is still there. */
export function canReturn(router: Router, letter: Envelope): boolean {
  const { from, subscription: key } = letter.headers.failure ?? {};
  if (from === undefined || router.isDeleted(from)) return false;
  const subscription = key === undefined ? undefined : router.subscriptions.durable.get(key);
  return from.kind === 'queue' || subscription?.pattern.matches(from.name) === true;
}

/**
 * Moves dead letters back to the queue or subscription where they failed. A letter stays if that has been deleted.
 * It also stays if the queue is full or its key is taken there, and the call then ends with QUEUE_FULL or CONFLICT.
 */
export async function redrive(
  services: CopyServices,
  tracker: DeliveryTracker,
  { dryRun }: RemovalOptions,
  selector: Selector | undefined,
  only?: MessageSet,
): Promise<number> {
  const { store, router, committer } = services;
  const { log } = tracker.ackState;
  const copier = new Copier(services, dryRun);
  await removeEach(committer, tracker, Reason.moved, (offset, builder) => {
    if (only?.in(log).has(offset) === false) return false;
    const letter = store.read(log, offset);
    const { from, subscription: key } = letter.headers.failure ?? {};
    if (from === undefined || !canReturn(router, letter) || !(selector?.(letter) ?? true)) return false;
    const subscription = key === undefined ? undefined : router.subscriptions.durable.get(key);
    const subscribers = subscription && { subscriptions: [subscription.spec], isRetained: false };
    return copier.add(builder, fromDeadLetter(letter, from), subscribers);
  });
  return copier.conclude('redriven', 'Redrive them when there is room.');
}

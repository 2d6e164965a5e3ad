import type { Destination } from '../../model/destination.js';
import type { MoveOptions } from '../../model/options.js';
import type { Selector } from '../../selector/selector.js';
import { Reason } from '../../store/api/commands.js';
import { removeEach } from '../commit/removal-batch.js';
import type { TransactionBuilder } from '../commit/transaction-builder.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { Copier, type CopyServices } from './copier.js';
import type { MessageSet } from './message-set.js';

/** Moves waiting messages to the queue `to`, in order. Once that is full the rest stay, and the call ends with QUEUE_FULL. */
export async function move(
  services: CopyServices,
  trackers: readonly DeliveryTracker[],
  to: Destination,
  { id, dryRun }: MoveOptions,
  given: Selector | undefined,
  only?: MessageSet,
): Promise<number> {
  const { store, committer } = services;
  const selector = withId(id, given);
  const copier = new Copier(services, dryRun);
  for (const tracker of trackers) {
    const { log } = tracker.ackState;
    const choose = (offset: number, builder: TransactionBuilder): boolean => {
      if (copier.hasMetFullQueue || only?.in(log).has(offset) === false) return false;
      if (!(selector?.(store.read(log, offset, false)) ?? true)) return false;
      const message = store.read(log, offset);
      // A dead letter becomes an ordinary message. Otherwise it could fail for ever, and never be dead-lettered again.
      return copier.add(builder, message.forward(to, { ...message.headers, failure: undefined }));
    };
    await removeEach(committer, tracker, Reason.moved, choose, rangeOf(tracker, id));
  }
  return copier.conclude('moved', 'Move them when there is room.');
}

/** The offsets to look at. A queue finds an id in its index, so no other message is read. */
function rangeOf({ store, ackState }: DeliveryTracker, id: string | undefined): [number, number] {
  if (id === undefined || ackState !== ackState.log.queue) return [0, ackState.log.end];
  const oldest = store.findById(ackState, id).at(0);
  return oldest === undefined ? [0, 0] : [oldest, oldest + 1];
}

/** Narrows a selector to the first message with this id. */
function withId(id: string | undefined, selector: Selector | undefined): Selector | undefined {
  if (id === undefined) return selector;
  let isFound = false;
  return (message) => !isFound && (isFound = message.id === id) && (selector?.(message) ?? true);
}

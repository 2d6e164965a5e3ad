import type { Envelope } from '../model/envelope.js';
import { ignore } from '../model/errors.js';
import { ACK, type CommitOutcome, DELIVER, type DiagnosticEvent, RELEASE, SEND } from '../model/events.js';
import type { Delivery, Release } from '../model/provider.js';
import type { Link } from './link.js';

// These run only while a channel has subscribers.

/** Publishes how `write` ends, ahead of those who wait for it. */
export function observeCommit(
  link: Link,
  write: Promise<void>,
  sends: readonly Envelope[],
  acks: readonly Delivery[],
): void {
  const start = link.clock.monotonic();
  const publish = (failure: Pick<CommitOutcome, 'error'>): void => {
    const outcome = { duration: link.clock.monotonic() - start, ...failure };
    for (const envelope of SEND.hasSubscribers ? sends : []) {
      const { bytes, duplicateOf } = envelope;
      SEND.publish({ ...about(link, envelope), ...outcome, bytes, ...(duplicateOf !== undefined && { duplicateOf }) });
    }
    for (const { envelope } of ACK.hasSubscribers ? acks : []) ACK.publish({ ...about(link, envelope), ...outcome });
  };
  write.then(
    () => publish({}),
    (error: unknown) => publish({ error }),
  );
}

export function observePoll(link: Link, found: Delivery[] | Promise<Delivery[]>): void {
  if (!Array.isArray(found)) return void found.then((later) => observePoll(link, later), ignore);
  for (const { envelope, deliveryCount } of found) {
    DELIVER.publish({ ...about(link, envelope), timestamp: envelope.timestamp, deliveryCount });
  }
}

export function observeRelease(link: Link, deliveries: readonly Delivery[], release: Release): void {
  for (const { envelope, deliveryCount } of deliveries) {
    RELEASE.publish({ ...about(link, envelope), ...release, deliveryCount });
  }
}

function about({ provider }: Link, { id, destination }: Envelope): DiagnosticEvent {
  return { storeId: provider.storeId, id, destination };
}

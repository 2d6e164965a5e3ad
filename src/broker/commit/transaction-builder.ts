import { type Destination, formatDestination } from '../../model/destination.js';
import { type Envelope, hashKey } from '../../model/envelope.js';
import { SpoolError, show } from '../../model/errors.js';
import type { MessageRef } from '../../model/headers.js';
import { MESSAGE_OVERHEAD_BYTES } from '../../model/provider.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { type SubscriberSet, WriteBatch } from '../../store/api/write-batch.js';
import { DONE } from '../../util/deferred.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { Route } from '../routing/route.js';
import type { Router } from '../routing/router.js';
import { DuplicateDetector, type InFlightKeys } from './duplicate-detector.js';
import { KeyChanges } from './key-changes.js';
import type { PreparedKeys } from './prepared-keys.js';

/** What a transaction needs to look for duplicates and keys. */
export interface KeyServices {
  readonly inFlightKeys: InFlightKeys;
  readonly preparedKeys: PreparedKeys;
  readonly consumerGroups: ConsumerGroups;
}

/** A `WriteBatch` that routes its messages. Requires: it is filled and written in one turn of the event loop. */
export class TransactionBuilder extends WriteBatch {
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #services: KeyServices;
  #keyChanges: KeyChanges | undefined = undefined;
  #duplicates: DuplicateDetector | undefined = undefined;
  /** How many messages it adds to each queue that has a cap. */
  #capped: Map<Route, number> | undefined = undefined;
  #isBridged: boolean = false;

  constructor(store: MessageStore, router: Router, services: KeyServices) {
    super();
    this.#store = store;
    this.#router = router;
    this.#services = services;
  }

  /** Applies the cancels among `sends`, and then the others. Requires: the acknowledgements have been added. */
  sendAll(sends: readonly Envelope[], clientId: string | undefined): void {
    let hasCancels = false;
    for (let i = 0; i < sends.length; i++) {
      if (!sends[i].isCancel) continue;
      hasCancels = true;
      this.cancel(sends[i].destination, sends[i].headers.cancel as MessageRef);
    }
    for (let i = 0; i < sends.length; i++) if (!hasCancels || !sends[i].isCancel) this.send(sends[i], clientId);
  }

  /** Removes a waiting message. False if it is absent, in flight or prepared. */
  cancel(from: Destination, ref: MessageRef): boolean {
    const log = this.#router.isDeleted(from) ? undefined : this.#store.catalog.findLog(from);
    return log !== undefined && this.#keys.cancel(log, ref);
  }

  /** Whether `envelope` would hold a key at `route` that a stored, unconfirmed or prepared message holds already. */
  isKeyTaken(route: Route, envelope: Envelope): boolean {
    return this.#takenBy(route, envelope) !== undefined;
  }

  /** Adds an application's message, unless it is a duplicate or no subscription wants it. */
  send(envelope: Envelope, clientId: string | undefined): void {
    const route = this.#router.to(envelope.destination);
    const mayRepeat = envelope.isBridged || envelope.dedupId !== undefined || envelope.holdsKey;
    if (mayRepeat && !this.#admit(route, envelope)) return;
    if (route.destination.kind === 'queue') return this.add(route, envelope);
    const subscribers = route.matcher.match(envelope, clientId);
    if (subscribers !== undefined) this.add(route, envelope, subscribers);
  }

  /** Adds a message without looking for duplicates. Requires: `isKeyTaken` is false. */
  add(route: Route, envelope: Envelope, subscribers?: SubscriberSet): void {
    if (route.cap < Infinity) (this.#capped ??= new Map()).set(route, (this.#capped.get(route) ?? 0) + 1);
    if (subscribers !== undefined) this.#router.publishedBytes += envelope.bytes + MESSAGE_OVERHEAD_BYTES;
    if (envelope.holdsKey && route.destination.kind === 'queue') {
      const key = envelope.headers.key as string;
      envelope.keyHash = hashKey(key);
      this.#keys.add(route.log as ReadonlyLog, key, envelope);
    }
    this.append((route.log ??= this.#router.logOf(route.destination)), envelope, subscribers);
  }

  /** Whether one more message fits under the route's cap. */
  hasRoomIn(route: Route): boolean {
    return route.cap === Infinity || (this.#capped?.get(route) ?? 0) < route.room(this.#store);
  }

  /** Throws QUEUE_FULL, or BUSY for too many keys. Messages that it removes from a queue count as room in that queue. */
  checkCaps(): void {
    this.#keyChanges?.checkRoom();
    if (this.#capped === undefined) return;
    for (const [route, added] of this.#capped) {
      let removed = 0;
      for (const { ackState, bounds } of this.removals ?? []) {
        for (let i = 0; ackState.log === route.log && i < bounds.length; i += 2) removed += bounds[i + 1] - bounds[i];
      }
      route.checkRoom(this.#store, added, removed);
    }
  }

  /** Throws BUSY or STORE_FULL if it is refused at once. Returns `DONE` if there is nothing to wait for. */
  write(durability: Durability): Promise<void> {
    const keys = this.#keyChanges;
    if (keys !== undefined && this.kind !== 'settle') keys.checkRoom();
    const write = this.#write(durability);
    keys?.blockUntil(write);
    return write;
  }

  get #keys(): KeyChanges {
    const { consumerGroups, preparedKeys } = this.#services;
    return (this.#keyChanges ??= new KeyChanges(this.#store, consumerGroups, preparedKeys, this));
  }

  #takenBy({ destination, log }: Route, envelope: Envelope): string | undefined {
    if (!envelope.holdsKey || destination.kind !== 'queue') return undefined;
    return this.#keys.takenBy(log as ReadonlyLog, envelope.headers.key as string);
  }

  /** Applies `onDuplicate`. False if the send is ignored. A prepared send was admitted then, and cannot fail now. */
  #admit(route: Route, envelope: Envelope): boolean {
    const { isBridged, dedupId, destination } = envelope;
    const rejects = envelope.onDuplicate === 'reject' && this.kind !== 'settle';
    const holder = this.#takenBy(route, envelope);
    const isIgnored = holder !== undefined && envelope.onDuplicate === 'ignore';
    // An earlier attempt to commit the same envelope may have set it.
    envelope.duplicateOf = undefined;
    if (isBridged || dedupId !== undefined) {
      this.#isBridged ||= isBridged;
      const duplicates = (this.#duplicates ??= new DuplicateDetector(this.#store, this.#services.inFlightKeys, this));
      if (isBridged && duplicates.hasArrived(envelope, route)) return false;
      if (dedupId !== undefined) {
        const isSeen = duplicates.isSeen(envelope, route, !isIgnored);
        const first = rejects
          ? (envelope.duplicateOf ?? this.#services.preparedKeys.find('dedupId', destination, dedupId))
          : undefined;
        if (first !== undefined) throw conflict(`dedupId ${show(dedupId)} was used`, destination, first);
        if (isSeen) return false;
      }
    }
    if (holder === undefined) return true;
    const key = envelope.headers.key as string;
    if (rejects) throw conflict(`key ${show(key)} is held`, destination, holder);
    if (isIgnored) envelope.duplicateOf = holder;
    else this.#keys.displace(route.log as ReadonlyLog, key);
    return !isIgnored;
  }

  #write(durability: Durability): Promise<void> {
    const store = this.#store;
    if (this.#duplicates !== undefined)
      return this.#duplicates.commit(this.#isBridged ? Durability.synced : durability);
    if (!this.isEmpty || this.#keyChanges?.mustWait) return store.commit(this, durability);
    if (store.failure !== undefined) throw store.failure;
    return DONE;
  }
}

function conflict(what: string, destination: Destination, id: string): SpoolError {
  return new SpoolError(
    'CONFLICT',
    `In ${formatDestination(destination)}, the ${what} by the message ${id}. Nothing was stored.`,
  );
}

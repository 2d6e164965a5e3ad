import { type Destination, formatDestination } from '../../model/destination.js';
import { type Envelope, hashKey } from '../../model/envelope.js';
import type { Origin, Place } from '../../model/headers.js';
import type { IdPrefix } from '../../model/ids.js';
import { DEFAULT_DEDUP_WINDOW_MS } from '../../model/policies.js';
import { extendBounds } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import type { WriteBatch } from '../../store/api/write-batch.js';
import { DONE } from '../../util/deferred.js';
import type { Route } from '../routing/route.js';

const FIRST_HAND_SUFFIX = '!';

/** A send with a `dedupId` or an origin that is not yet confirmed. */
interface InFlightKey {
  readonly key: string;
  readonly prefix: IdPrefix;
  readonly serial: number;
  /** Set once its transaction has been accepted. */
  write: Promise<void> | undefined;
}

/** The keys of the sends that are accepted and not yet confirmed. Until then, only memory knows them. */
export class InFlightKeys {
  readonly #byKey: Map<string, InFlightKey> = new Map();
  /** Transactions that share a write share one list, and one callback that empties it. */
  #write: Promise<void> | undefined = undefined;
  #ofWrite: InFlightKey[] = [];

  get(key: string): InFlightKey | undefined {
    return this.#byKey.get(key);
  }

  add(first: InFlightKey, write: Promise<void>): void {
    if (write !== this.#write) {
      const firsts: InFlightKey[] = (this.#ofWrite = []);
      const forget = (): void => {
        for (const done of firsts) if (this.#byKey.get(done.key) === done) this.#byKey.delete(done.key);
      };
      this.#write = write;
      write.then(forget, forget);
    }
    first.write = write;
    this.#ofWrite.push(first);
    this.#byKey.set(first.key, first);
  }

  clear(): void {
    this.#byKey.clear();
  }
}

/** Finds the duplicates among the sends of one transaction, and adds the records that identify later duplicates. */
export class DuplicateDetector {
  readonly #store: MessageStore;
  readonly #pending: InFlightKeys;
  readonly #batch: WriteBatch;
  // Most transactions have one send, so the collections are made only when they are needed.
  #lastFirst: InFlightKey | undefined = undefined;
  #otherFirsts: Map<string, InFlightKey> | undefined = undefined;
  /** The writes of earlier transactions that this one repeats. */
  #awaited: Set<Promise<void>> | undefined = undefined;
  #bridgeOffsets: Map<string, number[]> | undefined = undefined;
  /** The last reading of the steady clock. */
  #now: number = 0;

  constructor(store: MessageStore, pending: InFlightKeys, batch: WriteBatch) {
    this.#store = store;
    this.#pending = pending;
    this.#batch = batch;
  }

  /** Whether a bridge has brought the message before. Sets the envelope's `duplicateOf` if so. */
  hasArrived(envelope: Envelope, { destination }: Route): boolean {
    const place = this.#dedupOrigin(envelope.headers.origin as Origin, destination);
    return (envelope.duplicateOf = this.#checkPlace(envelope, destination, place)) !== undefined;
  }

  /** The same for its `dedupId`, which is remembered only for a message that `isStored` otherwise. */
  isSeen(envelope: Envelope, route: Route, isStored: boolean): boolean {
    const window = route.policy.dedupWindow ?? DEFAULT_DEDUP_WINDOW_MS;
    if (window > 0) envelope.duplicateOf = this.#checkKey(envelope, route, window, isStored);
    return envelope.duplicateOf !== undefined;
  }

  /** Commits the transaction. Returns `DONE` if there is nothing to wait for. */
  commit(durability: Durability): Promise<void> {
    const store = this.#store;
    const batch = this.#batch;
    if (this.#bridgeOffsets !== undefined) this.#addBridgeOffsets(this.#bridgeOffsets);
    if (batch.isEmpty) {
      if (store.failure !== undefined) throw store.failure;
      const writes = [...(this.#awaited ?? [])];
      // The first sends may have asked for less durability than their repeats do. An empty transaction syncs them.
      if (durability !== Durability.written) writes.push(store.commit(batch, durability));
      return writes.length === 0 ? DONE : Promise.all(writes).then(() => undefined);
    }

    if (batch.dedupKeys > 0) store.steadyClock.save(this.#now);
    batch.isRefusable = true;
    const write = store.commit(batch, durability);
    if (this.#lastFirst !== undefined) this.#pending.add(this.#lastFirst, write);
    if (this.#otherFirsts !== undefined)
      for (const first of this.#otherFirsts.values()) this.#pending.add(first, write);
    return write;
  }

  #addBridgeOffsets(bridgeOffsets: ReadonlyMap<string, number[]>): void {
    for (const [key, bounds] of bridgeOffsets) this.#batch.command({ op: 'origins', key, bounds });
    const { catalog } = this.#store;
    const key = ownIdKey(catalog.storeId);
    if (!catalog.bridgeOffsets.has(key)) this.#batch.command({ op: 'origins', key, bounds: [0, 1] });
  }

  #checkKey(envelope: Envelope, route: Route, window: number, isStored: boolean): string | undefined {
    const store = this.#store;
    const key = route.dedupKey(envelope.dedupId as string);
    const hash = hashKey(key);
    const now = (this.#now = store.steadyClock.now());
    const first = this.#findUnconfirmed(key) ?? store.findKey(key, hash, now);
    if (first !== undefined || !isStored) return first;
    this.#addFirst(key, envelope);
    this.#batch.appendKey(store.catalog.dedup, key, hash, envelope, now + window);
    return undefined;
  }

  #addFirst(key: string, { prefix, serial }: Envelope): void {
    const last = this.#lastFirst;
    if (last !== undefined) (this.#otherFirsts ??= new Map()).set(last.key, last);
    this.#lastFirst = { key, prefix, serial, write: undefined };
  }

  /**
   * The place whose offset identifies a duplicate. That is the message's first place, unless the message returns to
   * `to`. Then it is the place at which the message last left `to`. Topics copy messages and do not move them, so
   * topic hops after the last queue are ignored.
   */
  #dedupOrigin(origin: Origin, to: Destination): Place {
    const { via } = origin;
    if (via === undefined) return origin;
    const lastQueue = via.findLastIndex(({ destination }) => destination.kind === 'queue');
    const { storeId, bridgeOffsets } = this.#store.catalog;
    for (let i = lastQueue; i >= 0; i--) {
      const { store, destination } = via[i];
      if (destination.kind !== to.kind || destination.name !== to.name) continue;
      if (store === storeId || bridgeOffsets.has(ownIdKey(store))) return via[i];
    }
    return origin;
  }

  /** The id of the first message is not stored, so a duplicate resolves with its own id. */
  #checkPlace(envelope: Envelope, to: Destination, place: Place): string | undefined {
    const { offset } = place;
    const { bridgeOffsets } = this.#store.catalog;
    const firstHandKey = bridgeKey(to, place);
    const otherKey = firstHandKey.slice(0, -FIRST_HAND_SUFFIX.length);
    const key = otherKey + offset;
    const firstHand = bridgeOffsets.get(firstHandKey);
    // A message that has come by way of another broker may still be new, long after its source has settled it.
    const isFirstHand = envelope.headers.firstHand === true && envelope.headers.origin?.via === undefined;
    const isSettled = isFirstHand && offset <= (firstHand?.settled ?? 0);
    if (this.#findUnconfirmed(key) !== undefined || isSettled) return envelope.id;
    if (firstHand?.has(offset) || bridgeOffsets.get(otherKey)?.has(offset)) return envelope.id;
    const source = isFirstHand ? firstHandKey : otherKey;
    this.#addFirst(key, envelope);
    const bounds = (this.#bridgeOffsets ??= new Map<string, number[]>()).get(source) ?? [];
    this.#bridgeOffsets.set(source, bounds);
    extendBounds(bounds, offset);
    return undefined;
  }

  #findUnconfirmed(key: string): string | undefined {
    const first =
      this.#pending.get(key) ?? (this.#lastFirst?.key === key ? this.#lastFirst : this.#otherFirsts?.get(key));
    if (first?.write !== undefined) (this.#awaited ??= new Set()).add(first.write);
    return first?.prefix.id(first.serial);
  }
}

/**
 * Marks, among the origins, an id under which this store has taken bridged messages. A backup or a repaired store has
 * those origins under a new id, and without the mark would take a message that returns for a repeat.
 */
function ownIdKey(storeId: string): string {
  return JSON.stringify([storeId]);
}

/** The key of the offsets that a bridge has brought to `to` straight from the source. Only those are ever pruned. */
export function bridgeKey(to: Destination, { store, destination, subscription }: Place): string {
  const parts = [formatDestination(to), store, formatDestination(destination), subscription ?? null];
  return JSON.stringify(parts) + FIRST_HAND_SUFFIX;
}

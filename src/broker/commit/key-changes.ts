import { SpoolError } from '../../model/errors.js';
import type { Envelope } from '../../model/envelope.js';
import type { MessageRef } from '../../model/headers.js';
import type { ReadonlyAckState, ReadonlyLog } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import { type KeyHolder, MAX_KEYS } from '../../store/api/key-index.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { WriteBatch } from '../../store/api/write-batch.js';
import { getOrCreate } from '../../util/maps.js';
import { OffsetSet } from '../../util/offset-set.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { hasExpired } from '../delivery/message-state.js';
import type { PreparedKeys } from './prepared-keys.js';

/** What one transaction does to one queue. */
class QueueChanges {
  /** The last message with each key that the transaction has asked for, its own included. */
  readonly holders: Map<string, KeyHolder | undefined> = new Map();
  readonly removed: OffsetSet = new OffsetSet();
  appended: number = 0;
}

/**
 * The keys, cancels and replacements of one transaction. It sees the commits that are accepted and not yet confirmed. A
 * decision that rests on one of those makes the batch refusable, so that a full disk refuses the two together.
 */
export class KeyChanges {
  /** Whether the outcome must wait for earlier commits, even if the transaction writes nothing. */
  mustWait: boolean = false;
  readonly #store: MessageStore;
  readonly #consumerGroups: ConsumerGroups;
  readonly #preparedKeys: PreparedKeys;
  readonly #batch: WriteBatch;
  readonly #queues: Map<ReadonlyLog, QueueChanges> = new Map();
  /** The waiting messages that it removes. */
  readonly #removing: [DeliveryTracker, number][] = [];
  #appendsCounted: number = 0;
  #newKeys: number = 0;

  /** Requires: `batch` has its acknowledgements already. */
  constructor(store: MessageStore, consumerGroups: ConsumerGroups, preparedKeys: PreparedKeys, batch: WriteBatch) {
    this.#store = store;
    this.#consumerGroups = consumerGroups;
    this.#preparedKeys = preparedKeys;
    this.#batch = batch;
    for (const { ackState, bounds } of batch.removals ?? []) {
      for (let i = 0; i < bounds.length; i += 2) this.#of(ackState.log).removed.addRange(bounds[i], bounds[i + 1]);
    }
  }

  /** The id of the message that holds `key`. A prepared send counts, except when a prepared transaction commits. */
  takenBy(log: ReadonlyLog, key: string): string | undefined {
    const holder = this.#holder(log, key);
    // The holder may have been sent with less durability than this transaction asks for.
    if (holder !== undefined) this.mustWait = true;
    if (holder !== undefined || this.#batch.kind === 'settle') return holder?.id;
    const prepared = this.#preparedKeys.find('key', log.destination, key);
    if (prepared !== undefined) this.#dependOnPending();
    return prepared;
  }

  /** Requires: the key is free, and `envelope` is appended next. */
  add(log: ReadonlyLog, key: string, { id, expiration }: Envelope): void {
    const appends = this.#batch.appends ?? [];
    while (this.#appendsCounted < appends.length) this.#of(appends[this.#appendsCounted++].log).appended++;
    const { holders, appended } = this.#of(log);
    if (holders.get(key) === undefined) this.#newKeys++;
    holders.set(key, { offset: log.end + this.#store.pendingMessages(log) + appended, id, expiration });
  }

  /** Removes the holder of `key`, if there is one. If it is in flight, its handler goes on. */
  displace(log: ReadonlyLog, key: string): void {
    const holder = this.#holder(log, key);
    if (holder !== undefined) this.#remove(log, holder.offset, Reason.replaced);
  }

  /** False if the message is absent, in flight or prepared. */
  cancel(log: ReadonlyLog, ref: MessageRef): boolean {
    const offset = 'key' in ref ? this.#holder(log, ref.key)?.offset : this.#findById(log, ref.id);
    if (offset === undefined || !this.#isWaiting(log, offset)) return false;
    this.#remove(log, offset, Reason.cancelled);
    return true;
  }

  /** Throws BUSY. A key that only passes from one message to the next needs no room. */
  checkRoom(): void {
    if (this.#newKeys === 0 || this.#store.keys.size + this.#preparedKeys.size + this.#newKeys <= MAX_KEYS) return;
    const message = `At most ${MAX_KEYS} messages of a store can have a key. Consume or cancel some first.`;
    throw new SpoolError('BUSY', message, { permanent: this.#newKeys > MAX_KEYS });
  }

  /** Keeps what the transaction removes from consumers while `write` is under way. */
  blockUntil(write: Promise<void>): void {
    if (this.#removing.length === 0) return;
    for (const [tracker, offset] of this.#removing) tracker.startRemoval(offset);
    write.catch(() => this.#removing.forEach(([tracker, offset]) => tracker.cancelRemoval(offset)));
  }

  #holder(log: ReadonlyLog, key: string): KeyHolder | undefined {
    const { holders, removed } = this.#of(log);
    if (!holders.has(key)) holders.set(key, this.#store.keys.find(log, key));
    const holder = holders.get(key);
    if (holder === undefined) return undefined;
    const { offset, expiration } = holder;
    const isLeaving = this.#store.keys.isLeaving(log, offset);
    if (isLeaving || offset >= log.end) this.#dependOnPending();
    if (isLeaving || removed.has(offset)) return undefined;
    return expiration !== 0 && hasExpired(this.#trackerOf(log), offset, expiration) ? undefined : holder;
  }

  #findById(log: ReadonlyLog, id: string): number | undefined {
    const store = this.#store;
    const tracker = this.#trackerOf(log);
    const { removed } = this.#of(log);
    for (const offset of store.findById(tracker.ackState, id)) {
      if (tracker.removing.has(offset)) this.#dependOnPending();
      else if (!removed.has(offset) && !hasExpired(tracker, offset, store.read(log, offset, false).expiration))
        return offset;
    }
    const pending = store.findPending(log, id);
    if (pending !== undefined) this.#dependOnPending();
    return pending === undefined || removed.has(pending) ? undefined : pending;
  }

  #isWaiting(log: ReadonlyLog, offset: number): boolean {
    const tracker = this.#trackerOf(log);
    return offset < log.end ? tracker.isRemovable(offset) : !tracker.removing.has(offset);
  }

  #remove(log: ReadonlyLog, offset: number, reason: Reason): void {
    const batch = this.#batch;
    const { kind } = batch;
    batch.remove(log.queue as ReadonlyAckState, reason, offset);
    // Only an acknowledgement earns a send the room that is kept for draining a full store.
    batch.kind = kind;
    this.#of(log).removed.add(offset);
    if (this.#isWaiting(log, offset)) this.#removing.push([this.#trackerOf(log), offset]);
  }

  #dependOnPending(): void {
    this.mustWait = this.#batch.isRefusable = true;
  }

  #trackerOf(log: ReadonlyLog): DeliveryTracker {
    return this.#consumerGroups.trackersOf(this.#consumerGroups.of(log))[0];
  }

  #of(log: ReadonlyLog): QueueChanges {
    return getOrCreate(this.#queues, log, () => new QueueChanges());
  }
}

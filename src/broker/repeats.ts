import { type Destination, formatDestination } from '../model/destination.js';
import type { Envelope, Origin } from '../model/envelope.js';
import { DEFAULT_DEDUP_WINDOW_MS } from '../model/policies.js';
import { type Command, extendBounds } from '../store/records.js';
import type { Store } from '../store/store.js';
import type { Route } from './routes.js';

/** A send with a `dedupId` or an origin that is accepted and not yet confirmed. */
interface First {
  readonly id: string;
  readonly write: Promise<void>;
}

export type PendingFirsts = Map<string, First>;

/** Finds the repeats among the sends of one transaction, and collects the records that will give away later ones. */
export class Repeats {
  /** For the log of dedup keys. */
  readonly entries: Envelope[] = [];
  /** The writes of earlier transactions that this one repeats. */
  readonly awaited: Set<Promise<void>> = new Set();
  readonly #store: Store;
  readonly #pending: PendingFirsts;
  /** The id that each key of this transaction stands for. */
  readonly #own: Map<string, string> = new Map();
  readonly #origins: Map<string, number[]> = new Map();

  constructor(store: Store, pending: PendingFirsts) {
    this.#store = store;
    this.#pending = pending;
  }

  /** Sets the envelope's `duplicateOf` if so. */
  isRepeat(envelope: Envelope, { destination, policy }: Route): boolean {
    const { b: origin } = envelope.headers;
    const window = policy.dedupWindow ?? DEFAULT_DEDUP_WINDOW_MS;
    if (origin !== undefined) envelope.duplicateOf = this.#checkOrigin(envelope, destination, origin.via ?? origin);
    if (envelope.dedupId !== undefined && window > 0) envelope.duplicateOf ??= this.#checkKey(envelope, window);
    return envelope.duplicateOf !== undefined;
  }

  get commands(): Command[] {
    return [...this.#origins].map(([key, bounds]) => ({ op: 'origins', key, bounds }));
  }

  /** The transaction has been accepted. Until `write` settles, only memory knows its keys. */
  publish(write: Promise<void>): void {
    const pending = this.#pending;
    for (const [key, id] of this.#own) pending.set(key, { id, write });
    const forget = (): void => {
      for (const key of this.#own.keys()) if (pending.get(key)?.write === write) pending.delete(key);
    };
    write.then(forget, forget);
  }

  #checkKey(envelope: Envelope, window: number): string | undefined {
    const { dedupKeys, clock } = this.#store;
    const key = JSON.stringify([formatDestination(envelope.destination), envelope.dedupId]);
    const now = clock.now();
    const first = this.#findUnconfirmed(key) ?? dedupKeys.find(key, now);
    if (first !== undefined) return first;
    this.#own.set(key, envelope.id);
    this.entries.push(dedupKeys.entryFor(key, envelope, now + window));
    return undefined;
  }

  /** The id of the first is not kept, so a repeat resolves with its own. */
  #checkOrigin(
    envelope: Envelope,
    to: Destination,
    { store, destination, subscription, offset }: Origin,
  ): string | undefined {
    const source = JSON.stringify([formatDestination(to), store, formatDestination(destination), subscription ?? null]);
    const key = source + offset;
    if (this.#findUnconfirmed(key) !== undefined || this.#store.state.origins.get(source)?.has(offset))
      return envelope.id;
    this.#own.set(key, envelope.id);
    const bounds = this.#origins.get(source) ?? [];
    this.#origins.set(source, bounds);
    extendBounds(bounds, offset);
    return undefined;
  }

  #findUnconfirmed(key: string): string | undefined {
    const first = this.#pending.get(key);
    if (first !== undefined) this.awaited.add(first.write);
    return first?.id ?? this.#own.get(key);
  }
}

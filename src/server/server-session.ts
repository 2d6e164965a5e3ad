import { checkConsumerOptions, checkSelection } from '../client/arguments.js';
import type { AckTarget } from '../client/consume/unacked-messages.js';
import { checkName } from '../model/checks.js';
import { tooLarge } from '../model/codec/refusal.js';
import { type Destination, isTemporary, topic } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { SpoolError, ignore } from '../model/errors.js';
import type { Selection } from '../model/options.js';
import type { Delivery, Feed, FeedOptions, Provider, Release } from '../model/provider.js';
import { selectorCost } from '../selector/cost.js';
import { MAX_LENGTH } from '../selector/parser.js';
import { resolveWhere } from '../selector/where.js';
import type { Acl } from './acl.js';
import { type Limits, OBJECTS_WEIGHT, OVERHEAD_BYTES, checkRoom } from './limits.js';
import { HEAP_WEIGHT, type MemoryAccount } from './memory-pool.js';
import type { ServerSettings } from './options.js';
import type { ServerConnection } from './server-connection.js';

/** What a feed, a browser or a temporary queue takes on the heap, without a selector. */
const CONSUMER_HEAP_BYTES = 4096;
/** It keeps a selector to a few milliseconds over the largest header. */
const MAX_SEARCH_LENGTH = 2048;
/** One send may run all searches of a connection. Each subscription that it may have can still afford a short search. */
const SEARCH_LENGTH_PER_SUBSCRIPTION = 32;

/**
 * A client that has logged in, whatever its protocol. It applies the client's access rules and limits to its provider.
 * A temporary queue needs no right: only clients that know its name can send to it, and only its creator can consume it.
 */
export class ServerSession implements AckTarget {
  readonly provider: Provider;
  readonly acl: Acl;
  readonly limits: Limits;
  readonly maxMessageBytes: number;
  readonly memory: MemoryAccount;
  /** When the store stops, the server ends the whole connection. So a session itself has nothing to report. */
  readonly ended: undefined = undefined;
  readonly warn: () => void = ignore;
  /** The weight of the messages that are delivered and not settled. */
  heldBytes: number = 0;
  /** Called when `isFull` turns false. */
  onRoom: () => void = ignore;
  readonly #connection: ServerConnection;
  readonly #clientId: string | undefined;
  readonly #claims: Set<string> = new Set();
  #temporaryQueues: number = 0;
  #searchLength: number = 0;

  constructor(
    provider: Provider,
    connection: ServerConnection,
    acl: Acl,
    clientId: string | undefined,
    settings: ServerSettings,
  ) {
    this.provider = provider;
    this.acl = acl;
    this.limits = settings.limits;
    this.maxMessageBytes = settings.maxMessageBytes;
    this.memory = connection.memory;
    this.memory.onRoom = () => this.onRoom();
    this.#connection = connection;
    this.#clientId = clientId;
  }

  get isFull(): boolean {
    return this.heldBytes >= this.limits.heldBytes || !this.memory.hasRoomOrWait();
  }

  /** A protocol must call this for every send, before it commits it. */
  checkSend(envelope: Envelope): void {
    const { acl, maxMessageBytes } = this;
    // A cancel takes a message from its queue, as a consumer does.
    if (envelope.isCancel) acl.check('read', envelope.destination);
    else if (!isTemporary(envelope.destination)) acl.check('write', envelope.destination);
    const deadLetter = envelope.isDeadLetter ? envelope.headers.failure : undefined;
    if (deadLetter !== undefined) {
      // A redrive does not check the right to write where a dead letter returns to, so its sender must have that right.
      acl.check('admin', envelope.destination);
      if (!isTemporary(deadLetter.from)) acl.check('write', deadLetter.from);
    }
    if (envelope.bytes > maxMessageBytes) throw tooLarge(`A message of ${envelope.bytes} bytes`, maxMessageBytes);
  }

  /** `heapBytes` is what the protocol keeps for the feed. */
  async subscribe(from: Destination, feedOptions: FeedOptions, heapBytes: number = 0): Promise<Feed> {
    const { selector, subscription, startAt, noLocal, sequential, ordered, pinsGroups, wake, id } = feedOptions;
    const options = { selector, subscription, startAt, noLocal };
    checkConsumerOptions(from, options);
    if (!isTemporary(from)) this.acl.check('read', from);
    const free = this.#reserveConsumer(selector, heapBytes);
    const backlogLimit = {
      bytes: this.limits.backlogBytes,
      onExceeded: (error: SpoolError) => void this.#connection.fail(error),
    };
    try {
      const feed = await this.provider.subscribe(from, {
        ...options,
        sequential,
        ordered,
        pinsGroups,
        pushesAhead: feedOptions.pushesAhead === true,
        wake,
        onSeek: feedOptions.onSeek,
        id,
        backlogLimit,
      });
      return {
        poll: (max, mode) => feed.poll(max, mode),
        bookBatch: () => feed.bookBatch?.(),
        close: () => feed.close().finally(free),
      };
    } catch (error) {
      free();
      throw error;
    }
  }

  browse(from: Destination, selection: Selection, heapBytes: number = 0): AsyncIterator<Delivery, unknown> {
    checkSelection(from, selection);
    this.acl.check('read', from);
    const free = this.#reserveConsumer(resolveWhere(selection).selector, heapBytes);
    const browser = this.provider.browse(from, selection)[Symbol.asyncIterator]();
    return {
      next: () => browser.next().catch((error: unknown) => (free(), Promise.reject(error))),
      return: async () => (free(), (await browser.return?.()) ?? { done: true, value: undefined }),
    };
  }

  /** Runs `work`, which compiles the selector, if there is memory for that. */
  async withSelector<T>(selection: Selection, work: () => Promise<T>): Promise<T> {
    const free = this.#reserveConsumer(resolveWhere(selection).selector, 0);
    return work().finally(free);
  }

  /** Deletes a durable subscription. That needs the right to read its topic, which is found in the stats. */
  async unsubscribe(name: unknown): Promise<void> {
    checkName('A subscription name', name);
    for (const row of this.acl.readsAll ? [] : (await this.provider.stats()).subscriptions) {
      if (row.name === name && row.clientId === this.#clientId) this.acl.check('read', topic(row.topic));
    }
    await this.provider.unsubscribe(name);
  }

  createTemporaryQueue(key?: string): Promise<Destination> {
    checkRoom('temporary queues', this.#temporaryQueues++, this.limits.subscriptions);
    this.memory.take('another temporary queue', HEAP_WEIGHT * CONSUMER_HEAP_BYTES);
    return this.provider.createTemporaryQueue(key);
  }

  async claim(name: string, again: boolean): Promise<void> {
    checkRoom('claims', this.#claims.size, this.limits.subscriptions);
    await this.provider.claim(name, again);
    this.#claims.add(name);
  }

  async unclaim(name: string): Promise<void> {
    if (this.#claims.delete(name)) await this.provider.unclaim(name);
  }

  /** Counts a delivery in `heldBytes`, until it is passed to `settle`, `commit` or `release`. */
  hold(delivery: Delivery): void {
    this.heldBytes += weightOf(delivery);
    this.memory.add(memoryOf(delivery));
  }

  /** Returns `write`, a call of the provider that acknowledges `acks`. If it fails, they count as held again. */
  settle(acks: readonly Delivery[], write: Promise<void>): Promise<void> {
    if (acks.length > 0) write.catch(() => acks.forEach((delivery) => this.hold(delivery)));
    this.#free(acks);
    return write;
  }

  commit(sends: readonly Envelope[], acks: readonly Delivery[], lazy?: boolean): Promise<void> {
    return this.settle(acks, this.provider.commit(sends, acks, lazy));
  }

  release(deliveries: readonly Delivery[], release: Release): Promise<void> {
    this.#free(deliveries);
    return this.provider.release(deliveries, release);
  }

  /** `release`, for a caller that cannot act on a failure. Never rejects. */
  async handBack(deliveries: readonly Delivery[], release: Release): Promise<void> {
    if (deliveries.length > 0) await this.release(deliveries, release).catch(ignore);
  }

  /** Throws BUSY or INVALID_SELECTOR. The function that it returns gives the memory back, once. */
  #reserveConsumer(selector: unknown, heapBytes: number): () => void {
    const cost = selectorCost(typeof selector === 'string' ? selector.slice(0, MAX_LENGTH) : '');
    if (cost.searchLength > MAX_SEARCH_LENGTH) {
      const limit = `A broker takes at most ${MAX_SEARCH_LENGTH} characters of LIKE searches in a selector`;
      throw new SpoolError('INVALID_SELECTOR', `${limit}, and this selector has ${cost.searchLength}.`);
    }
    const maxTotal = Math.max(SEARCH_LENGTH_PER_SUBSCRIPTION * this.limits.subscriptions, MAX_SEARCH_LENGTH);
    if (cost.searchLength > 0)
      checkRoom('characters of LIKE searches', this.#searchLength + cost.searchLength - 1, maxTotal);
    let bytes = HEAP_WEIGHT * (CONSUMER_HEAP_BYTES + heapBytes + cost.heapBytes);
    this.memory.take(selector === undefined ? 'another subscription' : 'this selector', bytes);
    this.#searchLength += cost.searchLength;
    return () => {
      if (bytes > 0) this.#searchLength -= cost.searchLength;
      this.memory.add(-bytes);
      bytes = 0;
    };
  }

  #free(deliveries: readonly Delivery[]): void {
    const wasFull = this.isFull;
    for (const delivery of deliveries) {
      this.heldBytes -= weightOf(delivery);
      this.memory.add(-memoryOf(delivery));
    }
    if (wasFull && !this.isFull) this.onRoom();
  }
}

/** A protocol may decode the headers, which then stay on the heap. */
function memoryOf({ envelope }: Delivery): number {
  return envelope.bytes + OBJECTS_WEIGHT + HEAP_WEIGHT * 2 * envelope.content.headerBytes;
}

/** What a delivery counts in `heldBytes`. */
export function weightOf({ envelope }: Delivery): number {
  return envelope.bytes + OVERHEAD_BYTES;
}

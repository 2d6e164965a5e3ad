import { checkInteger, checkType, invalid } from '../../../model/checks.js';
import { type Target, toDestination } from '../../../model/destination.js';
import { SpoolError, ignore } from '../../../model/errors.js';
import type { Selection } from '../../../model/options.js';
import type { Delivery, Feed, FeedOptions, PollMode } from '../../../model/provider.js';
import { checkRoom } from '../../../server/limits.js';
import { HEAP_WEIGHT } from '../../../server/memory-pool.js';
import { type ServerSession, weightOf } from '../../../server/server-session.js';
import { type PacketBatch, PacketKind, packet } from '../batch.js';
import { writeDeliveries } from '../wire.js';
import type { DeliveryTags } from './delivery-tags.js';

/** A reply ends with the message that takes it past this size. */
export const REPLY_BYTES = 2 ** 20;
/** The same, while the connection is near its share of memory. */
const TIGHT_REPLY_BYTES = 16 * 1024;
const MAX_STEP = 16;
const MODES: readonly PollMode[] = ['normal', 'batch', 'ack-first', 'holding', 'ahead'];

interface Slot<Consumer> {
  /** Undefined while it is being opened or used. */
  consumer: Consumer | undefined;
}

/** A client's feeds and browsers, by the numbers that it gave them. Each serves one call at a time. */
export class Consumers {
  readonly #session: ServerSession;
  readonly #tags: DeliveryTags;
  readonly #replies: PacketBatch;
  readonly #isDraining: () => boolean;
  readonly #feeds: Map<number, Slot<Feed>> = new Map();
  readonly #browsers: Map<number, Slot<AsyncIterator<Delivery, unknown>>> = new Map();

  constructor(session: ServerSession, tags: DeliveryTags, replies: PacketBatch, isDraining: () => boolean) {
    this.#session = session;
    this.#tags = tags;
    this.#replies = replies;
    this.#isDraining = isDraining;
  }

  async subscribe(id: number, target: Target, options: Omit<FeedOptions, 'wake'>): Promise<void> {
    const from = toDestination(target);
    checkType('sequential', options.sequential, 'boolean');
    checkType('ordered', options.ordered, 'boolean');
    checkType('pinsGroups', options.pinsGroups, 'boolean');
    const slot = this.#enlist(this.#feeds, id, 'consumers');
    try {
      slot.consumer = await this.#session.subscribe(from, {
        ...options,
        wake: () => this.#replies.add(packet(PacketKind.wake, id)),
        onSeek: () => this.#replies.add(packet(PacketKind.seek, id)),
      });
    } catch (error) {
      this.#feeds.delete(id);
      throw error;
    }
  }

  poll(id: number, max: number, mode: PollMode): Promise<Buffer> {
    const { heldBytes, limits, memory } = this.#session;
    if (!MODES.includes(mode)) throw invalid('The mode of a poll', MODES.join(' or '), mode);
    checkRoom('bytes of unacknowledged messages', heldBytes, limits.heldBytes);
    // With nothing to acknowledge, the client could do nothing about a refusal.
    if (heldBytes > 0 && !memory.hasRoom()) throw memory.refusal('more unacknowledged messages', 0);
    return this.#collect(id, max, mode, memory.hasRoom(HEAP_WEIGHT * REPLY_BYTES) ? REPLY_BYTES : TIGHT_REPLY_BYTES);
  }

  /** It leaves half of `heldBytes`, and of the connection's memory, to the messages that the application asks for. */
  fetchAhead(id: number, max: number): Promise<Buffer> {
    const { heldBytes, limits, memory } = this.#session;
    const room = this.#isDraining() || !memory.hasRoom(memory.bytes) ? 0 : limits.heldBytes / 2 - heldBytes;
    return this.#collect(id, max, 'ahead', Math.min(room, REPLY_BYTES));
  }

  /** The feed is not busy meanwhile: a listener that stops does not wait for the answer. */
  bookBatch(id: number): Promise<number> | number {
    return this.#feeds.get(id)?.consumer?.bookBatch?.() ?? 0;
  }

  closeFeed(id: number): Promise<void> {
    return use(this.#feeds, id, (feed) => {
      this.#feeds.delete(id);
      return feed.close();
    });
  }

  browse(id: number, target: Target, selection: Selection): Promise<Buffer> {
    const slot = this.#enlist(this.#browsers, id, 'browsers');
    try {
      slot.consumer = this.#session.browse(toDestination(target), selection);
    } catch (error) {
      this.#browsers.delete(id);
      throw error;
    }
    return this.page(id);
  }

  /** The page is empty at the end. */
  page(id: number): Promise<Buffer> {
    return use(this.#browsers, id, async (browser) => {
      const page: Delivery[] = [];
      for (let bytes = 0; bytes < REPLY_BYTES;) {
        const next = await browser.next();
        if (next.done) break;
        page.push(next.value);
        bytes += weightOf(next.value);
      }
      return writeDeliveries(page, 0);
    });
  }

  closeBrowser(id: number): Promise<void> {
    return use(this.#browsers, id, async (browser) => {
      this.#browsers.delete(id);
      await browser.return?.();
    });
  }

  /** Requires: none is in use. */
  async close(): Promise<void> {
    const feeds = [...this.#feeds.keys()].map((id) => this.closeFeed(id).catch(ignore));
    await Promise.all([...feeds, ...[...this.#browsers.keys()].map((id) => this.closeBrowser(id).catch(ignore))]);
  }

  /** Polls the feed in small steps, because the size of a message is known only once it is read. */
  #collect(id: number, max: number, mode: PollMode, maxBytes: number): Promise<Buffer> {
    checkInteger('max', max ?? null, 1);
    return use(this.#feeds, id, async (feed) => {
      const found: Delivery[] = [];
      let isDry = false;
      for (let bytes = 0, step = 1; !isDry && found.length < max && bytes < maxBytes;) {
        let more: Delivery[];
        try {
          const polled = feed.poll(step, mode === 'batch' && found.length > 0 ? 'normal' : mode);
          more = Array.isArray(polled) ? polled : await polled;
        } catch (error) {
          if (found.length === 0) throw error;
          break;
        }
        let taken = 0;
        for (; taken < more.length && bytes < maxBytes; taken++) bytes += weightOf(more[taken]);
        found.push(...more.slice(0, taken));
        if (taken < more.length)
          await this.#session.provider.release(more.slice(taken), { outcome: 'unseen' }).catch(ignore);
        else isDry = taken < step;
        step = Math.min(max - found.length, MAX_STEP, Math.ceil((maxBytes * found.length) / bytes));
      }
      if (!isDry && found.length < max) this.#replies.add(packet(PacketKind.wake, id));
      return writeDeliveries(found, this.#tags.add(found, mode));
    });
  }

  #enlist<Consumer>(slots: Map<number, Slot<Consumer>>, id: number, what: string): Slot<Consumer> {
    if (id !== id >>> 0 || slots.has(id)) throw invalid('An id', 'a 32-bit integer that is not in use', id);
    checkRoom(what, slots.size, this.#session.limits.subscriptions);
    const slot = { consumer: undefined };
    slots.set(id, slot);
    return slot;
  }
}

async function use<Consumer, T>(
  slots: Map<number, Slot<Consumer>>,
  id: number,
  work: (consumer: Consumer) => Promise<T>,
): Promise<T> {
  const slot = slots.get(id);
  const consumer = slot?.consumer;
  if (slot === undefined || consumer === undefined) {
    throw new SpoolError('ILLEGAL_STATE', 'That consumer or browser is not open, or is busy.');
  }
  slot.consumer = undefined;
  try {
    return await work(consumer);
  } finally {
    slot.consumer = consumer;
  }
}

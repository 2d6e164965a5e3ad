import { BodyKind, Content } from '../../model/codec/content.js';
import { type KeyList, NO_KEY_LISTS, readKeyList } from '../../model/codec/key-list.js';
import type { Destination } from '../../model/destination.js';
import { Envelope } from '../../model/envelope.js';
import { ID_PREFIX_BYTES, IdPrefix } from '../../model/ids.js';
import { type Delivery, MESSAGE_STATES } from '../../model/provider.js';

// A list of messages: the sender's time, and then each message. The content of a message is copied, never decoded.
// Numbers are little-endian, and are doubles unless `ListWriter` says otherwise.

/** The bits above a message's body kind (2 bits) and priority (4 bits). */
const Flag = {
  persistent: 1 << 6,
  /** `expiration` and `due`. */
  hasTimes: 1 << 7,
  hasDedupId: 1 << 8,
  // Without one of these, that field is the same as in the message before.
  hasDestination: 1 << 9,
  hasPrefix: 1 << 10,
  hasTimestamp: 1 << 11,
  hasKeyLists: 1 << 12,
  // Without either, `onDuplicate` is 'ignore'.
  rejects: 1 << 13,
  replaces: 1 << 14,
} as const;

/** More than all fields of one message take, apart from its texts, key lists and content. */
const MAX_FIELD_BYTES = 96;

/** `time` is the clock that stamped the sends, if the broker may have another. */
export function writeSends(sends: readonly Envelope[], own: IdPrefix, time: number = 0): Buffer {
  const writer = new ListWriter(sends, own);
  writer.double(time);
  for (const envelope of sends) writer.message(envelope);
  return writer.finish();
}

/** The deliveries have consecutive tags. Those of a get or a browse have a state, and the first tag 0. */
export function writeDeliveries(deliveries: readonly Delivery[], firstTag: number): Buffer {
  const writer = new ListWriter(deliveries.map(({ envelope }) => envelope));
  writer.double(Date.now());
  writer.double(firstTag);
  for (const { envelope, deliveryCount, redelivered, state = 'ready' } of deliveries) {
    writer.message(envelope);
    writer.double(envelope.offset);
    writer.double(envelope.groupHash);
    writer.uint(2 * deliveryCount + (redelivered ? 1 : 0), 4);
    if (firstTag === 0) writer.uint(MESSAGE_STATES.indexOf(state), 1);
  }
  return writer.finish();
}

export function readDeliveries(bytes: Buffer): { time: number; firstTag: number; deliveries: Delivery[] } {
  const reader = new ListReader(bytes);
  const [time, firstTag] = [reader.double(), reader.double()];
  const deliveries: Delivery[] = [];
  while (reader.hasMore) {
    const envelope = reader.message();
    // The application may keep a body of bytes, and a view would keep the whole reply in memory.
    if (envelope.content.bodyKind === BodyKind.bytes) envelope.content = envelope.content.copy();
    envelope.offset = reader.double();
    envelope.groupHash = reader.double();
    const count = reader.uint(4);
    const delivery = { envelope, deliveryCount: count >>> 1, redelivered: (count & 1) === 1 };
    deliveries.push(firstTag === 0 ? { ...delivery, state: MESSAGE_STATES[reader.uint(1)] } : delivery);
  }
  return { time, firstTag, deliveries };
}

class ListWriter {
  readonly #bytes: Buffer;
  #at: number = 0;
  #last: Envelope | undefined = undefined;
  #prefix: IdPrefix | undefined;
  /** The number of each key list that has been written. */
  #listNumbers: Map<KeyList, number> | undefined = undefined;

  /** `own` is a prefix that the reader knows already. */
  constructor(envelopes: readonly Envelope[], own?: IdPrefix) {
    let room = 16;
    for (const { bytes, content, destination, dedupId = '' } of envelopes) {
      room += MAX_FIELD_BYTES + bytes + 8 * content.keyLists.length + 2 * (destination.name.length + dedupId.length);
    }
    this.#bytes = Buffer.allocUnsafe(room);
    this.#prefix = own;
  }

  message(envelope: Envelope): void {
    const { content, destination, prefix, timestamp, expiration, due, dedupId } = envelope;
    const last = this.#last;
    const flags =
      content.bodyKind |
      (envelope.priority << 2) |
      (envelope.persistent ? Flag.persistent : 0) |
      (expiration === 0 && due === 0 ? 0 : Flag.hasTimes) |
      (dedupId === undefined ? 0 : Flag.hasDedupId) |
      (envelope.onDuplicate === 'ignore' ? 0 : envelope.onDuplicate === 'reject' ? Flag.rejects : Flag.replaces) |
      (destination === last?.destination ? 0 : Flag.hasDestination) |
      (prefix.text === this.#prefix?.text ? 0 : Flag.hasPrefix) |
      (timestamp === last?.timestamp ? 0 : Flag.hasTimestamp) |
      (areSame(content.keyLists, last?.content.keyLists ?? NO_KEY_LISTS) ? 0 : Flag.hasKeyLists);
    this.uint(flags, 2);
    if (flags & Flag.hasDestination) {
      this.uint(destination.kind === 'topic' ? 1 : 0, 1);
      this.#text(destination.name);
    }
    if (flags & Flag.hasPrefix) this.#at += this.#bytes.write(prefix.hex, this.#at, 'hex');
    if (flags & Flag.hasTimestamp) this.double(timestamp);
    if (flags & Flag.hasKeyLists) this.#keyLists(content.keyLists);
    this.double(envelope.serial);
    this.uint(content.headerBytes, 4);
    this.uint(content.length, 4);
    content.copyTo(this.#bytes, this.#at);
    this.#at += content.length;
    if (flags & Flag.hasTimes) [expiration, due].forEach((time) => this.double(time));
    if (dedupId !== undefined) this.#text(dedupId);
    this.#last = envelope;
    this.#prefix = prefix;
  }

  uint(value: number, width: 1 | 2 | 4): void {
    this.#at = this.#bytes.writeUIntLE(value, this.#at, width);
  }

  double(value: number): void {
    this.#at = this.#bytes.writeDoubleLE(value, this.#at);
  }

  finish(): Buffer {
    return this.#bytes.subarray(0, this.#at);
  }

  /** Each list is written as its number. The first use of a number is followed by the list itself. */
  #keyLists(lists: readonly KeyList[]): void {
    const numbers = (this.#listNumbers ??= new Map<KeyList, number>());
    this.uint(lists.length, 1);
    for (const list of lists) {
      this.uint(numbers.get(list) ?? numbers.size, 4);
      if (numbers.has(list)) continue;
      numbers.set(list, numbers.size);
      this.uint(list.encoded.length, 4);
      this.#at += list.encoded.copy(this.#bytes, this.#at);
    }
  }

  /** UTF-16 carries every string, even one with a lone surrogate. */
  #text(text: string): void {
    this.uint(2 * text.length, 4);
    this.#at += this.#bytes.write(text, this.#at, 'utf16le');
  }
}

/** It throws a RangeError if the list is cut short or a key list is malformed, and checks nothing else. */
export class ListReader {
  readonly #bytes: Buffer;
  readonly #knownLists: KeyList[] = [];
  #at: number = 0;
  #destination!: Destination;
  #prefix: IdPrefix;
  #timestamp: number = NaN;
  #keyLists: readonly KeyList[] = NO_KEY_LISTS;

  /** Without `own`, the first message must have a prefix. */
  constructor(bytes: Buffer, own?: IdPrefix) {
    this.#bytes = bytes;
    this.#prefix = own as IdPrefix;
  }

  get hasMore(): boolean {
    return this.#at < this.#bytes.length;
  }

  /** Converts the times of the message with `clock`. Its content is a view of the list's bytes. */
  message(clock?: { skewFor(timestamp: number): number }): Envelope {
    const flags = this.uint(2);
    if (flags & Flag.hasDestination) {
      this.#destination = Object.freeze({ kind: this.uint(1) === 1 ? 'topic' : 'queue', name: this.#text() });
    }
    if (flags & Flag.hasPrefix) this.#prefix = new IdPrefix(this.#bytes, this.#take(ID_PREFIX_BYTES));
    if (flags & Flag.hasTimestamp) this.#timestamp = this.double();
    const skewMs = clock?.skewFor(this.#timestamp) ?? 0;
    if (flags & Flag.hasKeyLists) this.#keyLists = this.#readKeyLists();
    const serial = this.double();
    const headerBytes = this.uint(4);
    const length = this.uint(4);
    const content = new Content(
      (flags & 3) as BodyKind,
      this.#keyLists,
      this.#bytes,
      this.#take(length),
      headerBytes,
      length,
    );
    const envelope = new Envelope(this.#destination, this.#prefix, serial, this.#timestamp + skewMs, content);
    envelope.priority = (flags >> 2) & 15;
    envelope.persistent = (flags & Flag.persistent) !== 0;
    if (flags & Flag.hasTimes) {
      const [expiration, due] = [this.double(), this.double()];
      // A time of 0 means none, and stays 0.
      envelope.expiration = expiration && expiration + skewMs;
      envelope.due = due && due + skewMs;
    }
    if (flags & Flag.hasDedupId) envelope.dedupId = this.#text();
    if (flags & (Flag.rejects | Flag.replaces)) envelope.onDuplicate = flags & Flag.rejects ? 'reject' : 'replace';
    return envelope;
  }

  uint(width: 1 | 2 | 4): number {
    return this.#bytes.readUIntLE(this.#take(width), width);
  }

  double(): number {
    return this.#bytes.readDoubleLE(this.#take(8));
  }

  #readKeyLists(): KeyList[] {
    const known = this.#knownLists;
    const lists: KeyList[] = [];
    for (let left = this.uint(1); left > 0; left--) {
      const number = this.uint(4);
      if (number > known.length) throw new RangeError('A message names a key list that was not sent.');
      lists.push((known[number] ??= readKeyList(this.#bytes, this.#take(this.uint(4)), this.#at)));
    }
    return lists;
  }

  #text(): string {
    return this.#bytes.toString('utf16le', this.#take(this.uint(4)), this.#at);
  }

  /** Moves past `length` bytes, and returns where they start. */
  #take(length: number): number {
    if (this.#at + length > this.#bytes.length) throw new RangeError('A list of messages ends too early.');
    return (this.#at += length) - length;
  }
}

function areSame(a: readonly KeyList[], b: readonly KeyList[]): boolean {
  return a === b || (a.length === b.length && a.every((list, i) => list === b[i]));
}

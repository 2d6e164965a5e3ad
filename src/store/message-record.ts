import { type Frame, RECORD_HEADER_BYTES, recordEnd } from '../journal/frame.js';
import type { FrameBuilder } from '../journal/frame-builder.js';
import { get16, get32, get48, getLarge48, getSigned32, put16, put32, put48 } from '../journal/integers.js';
import type { Destination } from '../model/destination.js';
import { BodyKind, Envelope } from '../model/envelope.js';
import { IdPrefix } from '../model/ids.js';
import { decodeAudience } from './audience.js';
import { RecordType } from './records.js';
import { type Copier, ONE_BY_ONE } from './slabs.js';

// Throughout, `at` is the record's type byte and `end` is where it ends. docs/format.md has the layout.
// A message either stands alone, or is a sequel to such a one, its lead. What reads a message takes both.

const TRAITS = 1;
const PARTS = 2;
const LOG = 3;
const OFFSET = 7;
const TIMESTAMP = 13;
const ID_PREFIX = 19;
const ID_SERIAL = 29;
export const MESSAGE_FIXED_BYTES = 35;

const DISTANCE = 3;
const STEP = 5;
export const SEQUEL_FIXED_BYTES = 6;
export const MAX_STEP = 255;
/** No message takes less, with its record's header. That bounds the index of a segment, and what a crash can lose. */
export const LEAST_MESSAGE_BYTES = 32;

const NON_PERSISTENT = 0x40;

/** The optional parts, in their order. The first three are doubles; the others are a length and bytes. */
export const Part = { due: 1, expiration: 2, group: 4, audience: 8, headers: 16 } as const;

export function traitsOf(priority: number, bodyKind: BodyKind, persistent: boolean): number {
  return priority | (bodyKind << 4) | (persistent ? 0 : NON_PERSISTENT);
}

export function partsOf(envelope: Envelope, audience: Uint8Array | undefined): number {
  return (
    (envelope.due === 0 ? 0 : Part.due) |
    (envelope.expiration === 0 ? 0 : Part.expiration) |
    (envelope.groupHash === 0 ? 0 : Part.group) |
    (audience === undefined ? 0 : Part.audience) |
    (envelope.packedHeaders === undefined ? 0 : Part.headers)
  );
}

export function partsBytes(parts: number, { packedHeaders }: Envelope, audience: Uint8Array | undefined): number {
  return (
    doublesBytes(parts) +
    (audience === undefined ? 0 : 4 + audience.length) +
    (packedHeaders === undefined ? 0 : 4 + packedHeaders.length)
  );
}

/** Leaves out the offset, which is stamped just before the record goes to disk. */
export function writeFixed(
  buffer: Buffer,
  at: number,
  log: number,
  prefix: IdPrefix,
  serial: number,
  timestamp: number,
): void {
  buffer[at] = RecordType.message;
  put32(buffer, at + LOG, log);
  put48(buffer, at + TIMESTAMP, timestamp);
  put32(buffer, at + ID_PREFIX, prefix.first);
  put32(buffer, at + ID_PREFIX + 4, prefix.second);
  put16(buffer, at + ID_PREFIX + 8, prefix.third);
  put48(buffer, at + ID_SERIAL, serial);
}

export function writeSequelFixed(
  buffer: Buffer,
  at: number,
  traits: number,
  parts: number,
  lead: number,
  step: number,
): void {
  buffer[at] = RecordType.sequel;
  buffer[at + TRAITS] = traits;
  buffer[at + PARTS] = parts;
  put16(buffer, at + DISTANCE, at - lead);
  buffer[at + STEP] = step;
}

export function writeTraits(buffer: Buffer, at: number, traits: number, parts: number): void {
  buffer[at + TRAITS] = traits;
  buffer[at + PARTS] = parts;
}

/** Writes the optional parts from `next` on, and returns where the body goes. */
export function writeParts(buffer: Buffer, next: number, envelope: Envelope, audience: Uint8Array | undefined): number {
  if (envelope.due !== 0) next = buffer.writeDoubleLE(envelope.due, next);
  if (envelope.expiration !== 0) next = buffer.writeDoubleLE(envelope.expiration, next);
  if (envelope.groupHash !== 0) next = buffer.writeDoubleLE(envelope.groupHash, next);
  if (audience !== undefined) next = writeSized(buffer, next, audience);
  return envelope.packedHeaders === undefined ? next : writeSized(buffer, next, envelope.packedHeaders);
}

export function writeBody(buffer: Buffer, at: number, payload: string | Uint8Array): void {
  if (typeof payload === 'string') buffer.write(payload, at);
  else buffer.set(payload, at);
}

/** Adds a copy of the message that stands alone. */
export function copyMessage(frames: FrameBuilder, buffer: Buffer, at: number, end: number): void {
  const target = frames.add(aloneBytes(buffer, at, end));
  const copy = frames.buffer;
  if (buffer[at] === RecordType.message) return void buffer.copy(copy, target, at, end);
  const lead = leadOf(buffer, at);
  buffer.copy(copy, target, lead, lead + MESSAGE_FIXED_BYTES);
  buffer.copy(copy, target + MESSAGE_FIXED_BYTES, at + SEQUEL_FIXED_BYTES, end);
  writeTraits(copy, target, buffer[at + TRAITS], buffer[at + PARTS]);
  stampOffset(copy, target, messageOffset(buffer, at));
  put48(copy, target + ID_SERIAL, get48(buffer, lead + ID_SERIAL) + stepOf(buffer, at));
}

function writeSized(buffer: Buffer, at: number, bytes: Uint8Array): number {
  put32(buffer, at, bytes.length);
  buffer.set(bytes, at + 4);
  return at + 4 + bytes.length;
}

export function isMessage(buffer: Buffer, at: number): boolean {
  return buffer[at] === RecordType.message || buffer[at] === RecordType.sequel;
}

/** Whether its fixed fields are there and make sense. `start` is where the records of its frame start. */
export function isWellFormed(buffer: Buffer, start: number, at: number, end: number): boolean {
  const lead = leadOf(buffer, at);
  if (end - at < fixedBytes(buffer, at) || messagePriority(buffer, at) > 9) return false;
  return lead > start && buffer[lead] === RecordType.message && (lead === at || lead + MESSAGE_FIXED_BYTES < at);
}

/**
 * Finds up to `max` sequels that directly follow the message at `at`, each the next of its lead, with its traits and
 * no optional parts. `ends` gets where that message and each of them ends. Returns how many there are.
 */
export function findSuccessors(buffer: Buffer, at: number, limit: number, max: number, ends: Int32Array): number {
  const header = RECORD_HEADER_BYTES;
  const fixed = SEQUEL_FIXED_BYTES;
  const { sequel } = RecordType;
  const lead = leadOf(buffer, at);
  const traits = buffer[at + TRAITS];
  const firstStep = stepOf(buffer, at) + 1;
  let end = (ends[0] = recordEnd(buffer, at - header));
  let count = 0;
  // This loop runs for nearly every message under load, so it calls nothing.
  while (count < max && end + header + fixed <= limit) {
    at = end + header;
    const length = buffer[end] | (buffer[end + 1] << 8) | (buffer[end + 2] << 16) | ((buffer[end + 3] & 0x3f) << 24);
    if (buffer[at] !== sequel || buffer[at + TRAITS] !== traits || buffer[at + PARTS] !== 0) break;
    if ((buffer[at + DISTANCE] | (buffer[at + DISTANCE + 1] << 8)) !== at - lead) break;
    if (buffer[at + STEP] !== firstStep + count || length < fixed || at + length > limit) break;
    ends[++count] = end = at + length;
  }
  return count;
}

/** The length of its record when it stands alone. */
export function aloneBytes(buffer: Buffer, at: number, end: number): number {
  return end - at + MESSAGE_FIXED_BYTES - fixedBytes(buffer, at);
}

function fixedBytes(buffer: Buffer, at: number): number {
  return buffer[at] === RecordType.sequel ? SEQUEL_FIXED_BYTES : MESSAGE_FIXED_BYTES;
}

function leadOf(buffer: Buffer, at: number): number {
  return buffer[at] === RecordType.sequel ? at - get16(buffer, at + DISTANCE) : at;
}

function stepOf(buffer: Buffer, at: number): number {
  return buffer[at] === RecordType.sequel ? buffer[at + STEP] : 0;
}

export function messageLog(buffer: Buffer, at: number): number {
  return get32(buffer, leadOf(buffer, at) + LOG);
}

export function messageOffset(buffer: Buffer, at: number): number {
  return get48(buffer, leadOf(buffer, at) + OFFSET) + stepOf(buffer, at);
}

/** Requires: it stands alone. */
export function stampOffset(buffer: Buffer, at: number, offset: number): void {
  put48(buffer, at + OFFSET, offset);
}

/** Requires: it stands alone. */
export function stampTime(buffer: Buffer, at: number, time: number): void {
  put48(buffer, at + TIMESTAMP, time);
}

export function messagePriority(buffer: Buffer, at: number): number {
  return buffer[at + TRAITS] & 0xf;
}

export function messageTimestamp(buffer: Buffer, at: number): number {
  return getLarge48(buffer, leadOf(buffer, at) + TIMESTAMP);
}

export function messageParts(buffer: Buffer, at: number): number {
  return buffer[at + PARTS];
}

/** One of the three doubles, or 0 if the message lacks it. */
export function messageDouble(buffer: Buffer, at: number, part: number): number {
  const parts = buffer[at + PARTS];
  return (parts & part) === 0 ? 0 : buffer.readDoubleLE(afterDoubles(buffer, at, parts & (part - 1)));
}

function afterDoubles(buffer: Buffer, at: number, parts: number): number {
  return at + fixedBytes(buffer, at) + doublesBytes(parts);
}

function doublesBytes(parts: number): number {
  return 8 * ((parts & 1) + ((parts >> 1) & 1) + ((parts >> 2) & 1));
}

function sizedEnd(buffer: Buffer, at: number, end: number): number {
  const partEnd = at + 4 + get32(buffer, at);
  if (partEnd > end) throw new RangeError('a part of a message overruns its record');
  return partEnd;
}

/** The audience of a topic's message, as half-open ranges of subscription ids. Requires: it has one. */
export function messageAudience(buffer: Buffer, at: number, end: number): number[] {
  const start = afterDoubles(buffer, at, buffer[at + PARTS]);
  return decodeAudience(buffer, start + 4, sizedEnd(buffer, start, end));
}

/** Reads on from a message through the plain sequels that follow it, for less than `readMessage` takes. */
export class Successors {
  /** The offset that `next` gives, if it gives one. */
  offset: number = 0;
  #frame!: Frame;
  #lead: number = 0;
  #step: number = 0;
  /** Where the last message ends. */
  #end: number = 0;
  #to!: Destination;
  #prefix!: IdPrefix;
  #serial: number = 0;
  #timestamp: number = 0;

  /** `envelope` has just been read from `at` in `frame`. */
  begin(frame: Frame, at: number, end: number, envelope: Envelope): void {
    this.offset = envelope.offset + 1;
    this.#frame = frame;
    this.#lead = leadOf(frame.buffer, at);
    this.#step = stepOf(frame.buffer, at);
    this.#end = end;
    this.#to = envelope.destination;
    this.#prefix = envelope.prefix;
    this.#serial = envelope.serial;
    this.#timestamp = envelope.timestamp;
  }

  /** Requires: the frame is still good. */
  next(copier: Copier): Envelope | undefined {
    const { buffer, end: limit } = this.#frame;
    const at = this.#end + RECORD_HEADER_BYTES;
    const start = at + SEQUEL_FIXED_BYTES;
    if (start > limit || buffer[at] !== RecordType.sequel || buffer[at + PARTS] !== 0) return undefined;
    const traits = buffer[at + TRAITS];
    const kind = bodyKindOf(traits);
    const end = recordEnd(buffer, this.#end);
    const isNext = buffer[at + STEP] === this.#step + 1 && get16(buffer, at + DISTANCE) === at - this.#lead;
    if (!isNext || end < start || end > limit || kind > BodyKind.data) return undefined;
    const payload = readBody(buffer, start, end, kind, copier);
    const envelope = new Envelope(this.#to, this.#prefix, ++this.#serial, this.#timestamp, kind, payload);
    envelope.offset = this.offset++;
    envelope.priority = traits & 0xf;
    envelope.persistent = (traits & NON_PERSISTENT) === 0;
    this.#step++;
    this.#end = end;
    return envelope;
  }
}

function bodyKindOf(traits: number): BodyKind {
  return ((traits >> 4) & 3) as BodyKind;
}

function readBody(buffer: Buffer, start: number, end: number, kind: BodyKind, copier: Copier): string | Buffer {
  return kind === BodyKind.text ? buffer.toString('utf8', start, end) : copier.copy(buffer, start, end);
}

// Neighbouring messages mostly come from one connection.
let lastPrefix = new IdPrefix(Buffer.alloc(10));

/** The envelope owns its bytes. Without `withBody`, its payload is empty. */
export function readMessage(
  buffer: Buffer,
  at: number,
  end: number,
  to: Destination,
  withBody: boolean,
  copier: Copier = ONE_BY_ONE,
): Envelope {
  const traits = buffer[at + TRAITS];
  const parts = buffer[at + PARTS];
  const bodyKind = bodyKindOf(traits);
  const lead = leadOf(buffer, at);
  const step = stepOf(buffer, at);
  let next = afterDoubles(buffer, at, parts);
  let packedHeaders: Buffer | undefined;
  if (next > end || bodyKind > BodyKind.data) throw new RangeError('a message record is malformed');
  if ((parts & Part.audience) !== 0) next = sizedEnd(buffer, next, end);
  if ((parts & Part.headers) !== 0) packedHeaders = copier.copy(buffer, next + 4, (next = sizedEnd(buffer, next, end)));
  const payload = withBody ? readBody(buffer, next, end, bodyKind, copier) : '';
  if (
    lastPrefix.first !== getSigned32(buffer, lead + ID_PREFIX) ||
    lastPrefix.second !== getSigned32(buffer, lead + ID_PREFIX + 4) ||
    lastPrefix.third !== get16(buffer, lead + ID_PREFIX + 8)
  ) {
    lastPrefix = new IdPrefix(buffer, lead + ID_PREFIX);
  }
  const serial = get48(buffer, lead + ID_SERIAL) + step;
  const envelope = new Envelope(to, lastPrefix, serial, getLarge48(buffer, lead + TIMESTAMP), bodyKind, payload);
  envelope.offset = get48(buffer, lead + OFFSET) + step;
  envelope.priority = traits & 0xf;
  envelope.persistent = (traits & NON_PERSISTENT) === 0;
  if (parts === 0) return envelope;
  envelope.due = messageDouble(buffer, at, Part.due);
  envelope.expiration = messageDouble(buffer, at, Part.expiration);
  envelope.groupHash = messageDouble(buffer, at, Part.group);
  envelope.packedHeaders = packedHeaders;
  return envelope;
}

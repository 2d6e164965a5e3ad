import type { Destination } from '../model/destination.js';
import { BodyKind, Envelope } from '../model/envelope.js';
import { IdPrefix } from '../model/ids.js';
import { get16, get32, get48, getLarge48, getSigned32, put16, put32, put48 } from '../journal/integers.js';
import { RecordType } from './records.js';
import { type Copier, ONE_BY_ONE } from './slabs.js';

// Throughout, `at` is the record's type byte and `end` is where it ends. docs/format.md has the layout.

const TRAITS = 1;
const PARTS = 2;
const LOG = 3;
const OFFSET = 7;
const TIMESTAMP = 13;
const ID_PREFIX = 19;
const ID_SERIAL = 29;
export const MESSAGE_FIXED_BYTES = 35;

const NON_PERSISTENT = 0x40;

/** The optional parts, in their order. The first three are doubles; the others are a length and bytes. */
export const Part = { due: 1, expiration: 2, group: 4, audience: 8, headers: 16 } as const;

export function messageBytes(envelope: Envelope, audience: Uint8Array | undefined): number {
  let bytes = MESSAGE_FIXED_BYTES + envelope.payloadBytes;
  if (envelope.due !== 0) bytes += 8;
  if (envelope.expiration !== 0) bytes += 8;
  if (envelope.groupHash !== 0) bytes += 8;
  if (audience !== undefined) bytes += 4 + audience.length;
  if (envelope.packedHeaders !== undefined) bytes += 4 + envelope.packedHeaders.length;
  return bytes;
}

/** Writes all but the offset, which is stamped just before the record goes to disk. */
export function writeMessage(
  buffer: Buffer,
  at: number,
  log: number,
  envelope: Envelope,
  audience: Uint8Array | undefined,
): void {
  const { prefix, payload, packedHeaders } = envelope;
  buffer[at] = RecordType.message;
  buffer[at + TRAITS] = envelope.priority | (envelope.bodyKind << 4) | (envelope.persistent ? 0 : NON_PERSISTENT);
  put32(buffer, at + LOG, log);
  put48(buffer, at + TIMESTAMP, envelope.timestamp);
  put32(buffer, at + ID_PREFIX, prefix.first);
  put32(buffer, at + ID_PREFIX + 4, prefix.second);
  put16(buffer, at + ID_PREFIX + 8, prefix.third);
  put48(buffer, at + ID_SERIAL, envelope.serial);
  let parts = 0;
  let next = at + MESSAGE_FIXED_BYTES;
  if (envelope.due !== 0) {
    parts |= Part.due;
    next = buffer.writeDoubleLE(envelope.due, next);
  }
  if (envelope.expiration !== 0) {
    parts |= Part.expiration;
    next = buffer.writeDoubleLE(envelope.expiration, next);
  }
  if (envelope.groupHash !== 0) {
    parts |= Part.group;
    next = buffer.writeDoubleLE(envelope.groupHash, next);
  }
  if (audience !== undefined) {
    parts |= Part.audience;
    next = writeSized(buffer, next, audience);
  }
  if (packedHeaders !== undefined) {
    parts |= Part.headers;
    next = writeSized(buffer, next, packedHeaders);
  }
  buffer[at + PARTS] = parts;
  if (typeof payload === 'string') buffer.write(payload, next);
  else buffer.set(payload, next);
}

function writeSized(buffer: Buffer, at: number, bytes: Uint8Array): number {
  put32(buffer, at, bytes.length);
  buffer.set(bytes, at + 4);
  return at + 4 + bytes.length;
}

export function messageLog(buffer: Buffer, at: number): number {
  return get32(buffer, at + LOG);
}

export function messageOffset(buffer: Buffer, at: number): number {
  return get48(buffer, at + OFFSET);
}

export function stampOffset(buffer: Buffer, at: number, offset: number): void {
  put48(buffer, at + OFFSET, offset);
}

export function messagePriority(buffer: Buffer, at: number): number {
  return buffer[at + TRAITS] & 0xf;
}

export function messageTimestamp(buffer: Buffer, at: number): number {
  return getLarge48(buffer, at + TIMESTAMP);
}

export function messageParts(buffer: Buffer, at: number): number {
  return buffer[at + PARTS];
}

/** One of the three doubles, or 0 if the message lacks it. */
export function messageDouble(buffer: Buffer, at: number, part: number): number {
  const parts = buffer[at + PARTS];
  return (parts & part) === 0 ? 0 : buffer.readDoubleLE(afterDoubles(at, parts & (part - 1)));
}

function afterDoubles(at: number, parts: number): number {
  return at + MESSAGE_FIXED_BYTES + 8 * ((parts & 1) + ((parts >> 1) & 1) + ((parts >> 2) & 1));
}

function sizedEnd(buffer: Buffer, at: number, end: number): number {
  const partEnd = at + 4 + get32(buffer, at);
  if (partEnd > end) throw new RangeError('a part of a message overruns its record');
  return partEnd;
}

/** A set of subscription ids, as varints: for each run, the gap before it and its length. */
export function encodeAudience(ascendingIds: readonly number[]): Uint8Array {
  const bytes: number[] = [];
  const putVarint = (value: number): void => {
    for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
    bytes.push(value);
  };
  for (let i = 0, previous = 0; i < ascendingIds.length;) {
    const first = ascendingIds[i];
    let length = 0;
    while (ascendingIds[i] === first + length) [i, length] = [i + 1, length + 1];
    putVarint(first - previous);
    putVarint(length);
    previous = first + length;
  }
  return Uint8Array.from(bytes);
}

/** The audience of a topic's message, as half-open ranges of subscription ids. Requires: it has one. */
export function messageAudience(buffer: Buffer, at: number, end: number): number[] {
  const start = afterDoubles(at, buffer[at + PARTS]);
  const partEnd = sizedEnd(buffer, start, end);
  const bounds: number[] = [];
  for (let i = start + 4, bound = 0, scale = 1; i < partEnd; i++) {
    bound += (buffer[i] & 0x7f) * scale;
    scale = buffer[i] < 0x80 ? 1 : scale * 0x80;
    if (scale === 1) bounds.push(bound);
  }
  return bounds;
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
  const bodyKind = ((traits >> 4) & 3) as BodyKind;
  let next = afterDoubles(at, parts);
  let packedHeaders: Buffer | undefined;
  if (next > end || bodyKind > BodyKind.data) throw new RangeError('a message record is malformed');
  if ((parts & Part.audience) !== 0) next = sizedEnd(buffer, next, end);
  if ((parts & Part.headers) !== 0) packedHeaders = copier.copy(buffer, next + 4, (next = sizedEnd(buffer, next, end)));
  let payload: string | Buffer = '';
  if (withBody)
    payload = bodyKind === BodyKind.text ? buffer.toString('utf8', next, end) : copier.copy(buffer, next, end);
  if (
    lastPrefix.first !== getSigned32(buffer, at + ID_PREFIX) ||
    lastPrefix.second !== getSigned32(buffer, at + ID_PREFIX + 4) ||
    lastPrefix.third !== get16(buffer, at + ID_PREFIX + 8)
  ) {
    lastPrefix = new IdPrefix(buffer, at + ID_PREFIX);
  }
  const serial = get48(buffer, at + ID_SERIAL);
  const envelope = new Envelope(to, lastPrefix, serial, messageTimestamp(buffer, at), bodyKind, payload);
  envelope.offset = messageOffset(buffer, at);
  envelope.priority = traits & 0xf;
  envelope.persistent = (traits & NON_PERSISTENT) === 0;
  if (parts === 0) return envelope;
  envelope.due = messageDouble(buffer, at, Part.due);
  envelope.expiration = messageDouble(buffer, at, Part.expiration);
  envelope.groupHash = messageDouble(buffer, at, Part.group);
  envelope.packedHeaders = packedHeaders;
  return envelope;
}

import { createHash } from 'node:crypto';
import type { Message, Options } from 'amqplib';
import { MAX_NAME_BYTES } from '../../model/checks.js';
import { Content } from '../../model/codec/content.js';
import { packHeaders, unpackHeaders } from '../../model/codec/packed-headers.js';
import type { Destination } from '../../model/destination.js';
import { DEFAULT_PRIORITY, Envelope, hashKey } from '../../model/envelope.js';
import { SpoolError } from '../../model/errors.js';
import type { Headers, Properties } from '../../model/headers.js';
import { isIdentifier } from '../../model/identifier.js';
import { IdPrefix, parseId } from '../../model/ids.js';
import { decodeContent } from './body.js';
import { MAX_DELAY_MS } from '../topology/delay.js';
import { queueName } from '../topology/names.js';

/** For what AMQP has no property. No application property can have these names, since they are no identifiers. */
export const Header = {
  /** Epoch milliseconds, all three. */
  timestamp: 'spoolmq-timestamp',
  expiration: 'spoolmq-expiration',
  due: 'spoolmq-due',
  /** The rest of `Headers`, as MessagePack. */
  rest: 'spoolmq-headers',
  /** Set if the large integers of a JSON body were BigInts. */
  bigInts: 'spoolmq-bigints',
  /** On a topic's message: the sender's clientId. */
  client: 'spoolmq-client',
  /** On a copy that waits out a back-off: the deliveries so far, and for a topic's message the topic. */
  deliveries: 'spoolmq-deliveries',
  topic: 'spoolmq-topic',
  /** On any copy that waits: when the wait began and when it ends, in epoch milliseconds. */
  waitStart: 'spoolmq-wait-start',
  waitEnd: 'spoolmq-wait-end',
} as const;

export type Table = Record<string, unknown>;
export type Publish = Omit<Options.Publish, 'headers'> & { headers: Table };

/** amqplib encodes up to 64 KiB of headers. The rest is for a dead letter's history and the broker's own. */
const MAX_HEADER_BYTES = 40 * 1024;

/** An envelope's headers as AMQP properties. Requires: `now` is when it will be published. */
export function encodeProperties(envelope: Envelope, now: number): Publish {
  const { timestamp, expiration, due } = envelope;
  const headers: Table = { [Header.timestamp]: timestamp };
  const options: Publish = {
    headers,
    messageId: envelope.id,
    timestamp: Math.floor(timestamp / 1000),
    priority: envelope.priority === DEFAULT_PRIORITY ? undefined : envelope.priority,
    persistent: envelope.persistent,
  };
  if (due !== 0) headers[Header.due] = due;
  if (expiration !== 0) {
    headers[Header.expiration] = expiration;
    if (expiration - now <= MAX_DELAY_MS) options.expiration = Math.max(Math.ceil(expiration - now), 0);
  }
  if (envelope.content.headerBytes > 0) addHeaders(options, envelope.headers);
  return options;
}

function addHeaders(options: Publish, { properties, type, correlationId, replyTo, ...others }: Headers): void {
  const rest: Headers = others;
  if (type !== undefined && isShort(type)) options.type = type;
  else rest.type = type;
  if (correlationId !== undefined && isShort(correlationId)) options.correlationId = correlationId;
  else rest.correlationId = correlationId;
  if (replyTo?.kind === 'queue') options.replyTo = queueName(replyTo.name);
  if (replyTo?.name !== options.replyTo) rest.replyTo = replyTo;
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (fitsTable(name, value)) options.headers[name] = value;
    else rest.properties = properties;
  }
  const packed = packHeaders(rest);
  if (packed !== undefined) options.headers[Header.rest] = packed;
}

function isShort(text: string): boolean {
  return Buffer.byteLength(text) <= MAX_NAME_BYTES;
}

/** RabbitMQ routes by the headers CC and BCC, and Erlang has no NaN or Infinity. */
function fitsTable(name: string, value: Properties[string]): boolean {
  if (!isIdentifier(name)) return false;
  if (name === 'CC' || name === 'BCC' || name === '__proto__' || !isShort(name)) return false;
  return typeof value !== 'number' || Number.isFinite(value);
}

export function checkHeaderBytes({ headers }: Publish): void {
  let bytes = 0;
  for (const [name, value] of Object.entries(headers)) {
    bytes += Buffer.byteLength(name) + 10;
    if (typeof value === 'string' || value instanceof Uint8Array) bytes += Buffer.byteLength(value);
  }
  if (bytes <= MAX_HEADER_BYTES) return;
  throw new SpoolError(
    'MESSAGE_TOO_LARGE',
    `On RabbitMQ a message has at most ${MAX_HEADER_BYTES} bytes of properties, not ${bytes}. Move some to the body.`,
  );
}

/** Takes the message of any client. Requires: it has a `messageId`. */
export function decode({ content, properties }: Message, destination: Destination, now: number): Envelope {
  const given = properties as Options.Publish;
  const table: Table = properties.headers ?? {};
  const messageId = given.messageId as string;
  const { prefix, serial } = parseId(messageId) ?? replaceId(messageId, content);
  const timestamp = numberOr(table[Header.timestamp], given.timestamp === undefined ? now : given.timestamp * 1000);
  // Only spoolmq's own messages are known to write a double as a large integer.
  const large = Header.timestamp in table && !(Header.bigInts in table) ? 'doubles' : 'bigints';
  const headers = decodeHeaders(given, table);
  const encoded = decodeContent(content, given.contentType, large, headers);
  const envelope = new Envelope(destination, prefix, serial, timestamp, encoded);
  envelope.priority = Math.min(given.priority ?? DEFAULT_PRIORITY, 9);
  envelope.persistent = given.deliveryMode === 2;
  envelope.expiration = numberOr(table[Header.expiration], 0);
  envelope.due = numberOr(table[Header.due], 0);
  if (typeof headers.group === 'string') envelope.groupHash = hashKey(headers.group);
  return envelope;
}

function decodeHeaders(given: Options.Publish, table: Table): Headers {
  const headers: Headers = {};
  for (const name in table) {
    const value = table[name];
    const isSimple = typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean';
    if (isSimple && isIdentifier(name)) (headers.properties ??= {})[name] = value;
  }
  if (given.type !== undefined) headers.type = given.type;
  if (given.correlationId !== undefined) headers.correlationId = given.correlationId;
  if (given.replyTo) headers.replyTo = { kind: 'queue', name: given.replyTo };
  if (Header.rest in table) Object.assign(headers, restOf(table[Header.rest]));
  return headers;
}

/**
 * What is left of its delay or back-off. It is never more than the whole, so a clock that is behind the sender's, or was
 * set back, costs one more wait of that length and not the difference of the clocks.
 */
export function remainingWait({ properties: { headers } }: Message, { timestamp, due }: Envelope, now: number): number {
  const start = numberOr(headers?.[Header.waitStart], timestamp);
  return Math.max(numberOr(headers?.[Header.waitEnd], due) - Math.max(start, now), 0);
}

export function numberOr(value: unknown, fallback: number): number {
  return typeof value === 'number' && value >= 0 ? value : fallback;
}

function restOf(packed: unknown): Headers {
  try {
    const rest = unpackHeaders(packed as Buffer);
    // What could not be encoded must not get into an envelope.
    Content.encode('', rest);
    return rest;
  } catch {
    return {};
  }
}

/** Another client's id need not be unique, so the id that replaces it is a hash of that id and the body. */
function replaceId(messageId: string, content: Buffer): { prefix: IdPrefix; serial: number } {
  return { prefix: new IdPrefix(createHash('sha256').update(`${messageId}\0`).update(content).digest()), serial: 0 };
}

/** The properties of a received message, fit to be published again: without its route so far and its counts. */
export function republishOptions({ properties }: Message): Publish {
  const isStale = (name: string): boolean =>
    /^(x-(first-|last-)?death|x-(delivery|acquired)-count|spoolmq-(after-|wait-|deliveries|topic)|B?CC$)/.test(name);
  const headers = Object.fromEntries(Object.entries(properties.headers ?? {}).filter(([name]) => !isStale(name)));
  // The broker accepts a user id only from that user.
  return { ...(properties as Options.Publish), headers, userId: undefined, expiration: undefined };
}

import { MAX_NAME_BYTES } from './checks.js';
import { type Destination, formatDestination, queue } from './destination.js';
import { type Envelope, type Headers, hashKey } from './envelope.js';
import type { Policy } from './policy.js';

const DEFAULT_MAX_DELIVERIES = 10;
const MAX_REASON_LENGTH = 2000;
const PROPERTIES = ['deadLetterSource', 'deadLetterSubscription', 'deadLetterReason', 'deadLetterDeliveries'];

/** Where and why a message failed. */
export interface Failure {
  readonly from: Destination;
  /** For a durable subscription: its name, and what the provider finds it by. */
  readonly subscription?: { readonly name: string; readonly key: string };
  readonly reason: string;
  readonly deliveries: number;
}

/** Whether a failure of delivery number `deliveries` is the last. A dead letter has no last. */
export function isLastDelivery(policy: Policy, envelope: Envelope, deliveries: number): boolean {
  return deliveries >= (policy.maxDeliveries ?? DEFAULT_MAX_DELIVERIES) && envelope.headers.o === undefined;
}

/** For a last failure that came without a reason of its own. */
export function rolledBackReason(deliveries: number): string {
  return `Its delivery was rolled back or refused ${deliveries} times`;
}

/** Where the failures of the queue or subscription `name` go. */
export function deadLetterQueue({ deadLetter }: Policy, name: string): Destination {
  return deadLetter === undefined ? defaultDeadLetterQueue(name) : queue(deadLetter);
}

/** 'DLQ.' and the name. One that would be too long is cut, and ends in a hash that keeps it distinct. */
function defaultDeadLetterQueue(name: string): Destination {
  const full = `DLQ.${name}`;
  if (Buffer.byteLength(full) <= MAX_NAME_BYTES) return queue(full);
  const suffix = `~${hashKey(name).toString(36)}`;
  const { read } = new TextEncoder().encodeInto(full, new Uint8Array(MAX_NAME_BYTES - suffix.length));
  return queue(full.slice(0, read) + suffix);
}

export function toDeadLetter(envelope: Envelope, to: Destination, failure: Failure): Envelope {
  const { from, subscription, reason, deliveries } = failure;
  const p = {
    ...envelope.properties,
    deadLetterSource: formatDestination(from),
    ...(subscription !== undefined && { deadLetterSubscription: subscription.name }),
    deadLetterReason: reason.slice(0, MAX_REASON_LENGTH),
    deadLetterDeliveries: deliveries,
  };
  const o = { from, ...(subscription !== undefined && { subscription: subscription.key }) };
  const letter = envelope.forward(to, { ...envelope.headers, p, o });
  letter.expiration = letter.due = 0;
  return letter;
}

/** The message as it was before it failed, bound for `to`. It no longer expires. */
export function fromDeadLetter(letter: Envelope, to: Destination): Envelope {
  const headers: Headers = { ...letter.headers };
  const kept = Object.entries(letter.properties).filter(([name]) => !PROPERTIES.includes(name));
  delete headers.o;
  if (kept.length > 0) headers.p = Object.fromEntries(kept);
  else delete headers.p;
  return letter.forward(to, headers);
}

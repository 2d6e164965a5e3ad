import { checkDuration, checkOptions } from '../../model/checks.js';
import { fromSourceHeader } from '../../model/dead-letter.js';
import { DONE } from '../../util/deferred.js';
import { SpoolError } from '../../model/errors.js';
import { releaseFor } from '../../model/handler-errors.js';
import { GROUP_PROPERTY } from '../../model/headers.js';
import type { Delivery, Release } from '../../model/provider.js';
import { type Schema, parseBody } from '../../model/schema.js';
import type { Message } from '../types.js';

const NACK_OPTIONS = new Set(['delay']);

/** Implements `message.ack()` and `message.nack()`. */
export interface Acknowledger {
  ack(): Promise<void>;
  nack(delay: number | undefined): Promise<void>;
}

/** For messages that are settled some other way, or not at all. */
export const NO_ACKNOWLEDGER: Acknowledger = {
  ack: () => DONE,
  nack: () =>
    Promise.reject(
      new SpoolError(
        'ILLEGAL_STATE',
        "nack needs a session in 'individual' or 'client' mode, not 'auto', 'dups-ok' or 'transacted'. " +
          'In a handler, throw an error instead. In a transacted session, call rollback.',
      ),
    ),
};

type Fields<Body> = { -readonly [Name in keyof Omit<Message<Body>, 'ack' | 'nack'>]: Message<Body>[Name] };

// The class takes its fields from `Message`. Declared in the class, each optional field would exist as undefined.
/* eslint-disable @typescript-eslint/no-empty-object-type, @typescript-eslint/no-unsafe-declaration-merging */
export interface ReceivedMessage<Body> extends Fields<Body> {}

/** Its fields are its own and plain, so that it can be spread, cloned and logged. */
export class ReceivedMessage<Body> implements Message<Body> {
  readonly #acknowledger: Acknowledger;

  constructor(delivery: Delivery, acknowledger: Acknowledger) {
    const { envelope } = delivery;
    const headers = envelope.decodeHeaders();
    this.#acknowledger = acknowledger;
    this.id = envelope.id;
    this.offset = envelope.offset;
    this.destination = envelope.destination;
    this.body = envelope.decodeBody() as Body;
    this.properties = headers.properties ?? {};
    this.priority = envelope.priority;
    this.persistent = envelope.persistent;
    this.timestamp = envelope.timestamp;
    this.deliveryCount = delivery.deliveryCount;
    this.redelivered = delivery.redelivered;
    if (envelope.expiration !== 0) this.expiration = envelope.expiration;
    if (envelope.due !== 0) this.deliveryTime = envelope.due;
    if (headers.type !== undefined) this.type = headers.type;
    if (headers.correlationId !== undefined) this.correlationId = headers.correlationId;
    if (headers.replyTo !== undefined) this.replyTo = headers.replyTo;
    if (headers.key !== undefined) this.key = headers.key;
    if (delivery.state !== undefined) this.state = delivery.state;
    if (headers.untyped) this.untyped = true;
    if (headers.origin !== undefined) this.origin = headers.origin;
    if (headers.failure !== undefined) this.deadLetter = fromSourceHeader(headers.failure);
    if (headers.group === undefined) return;
    this.group = headers.group;
    // The group can be read as a property. It is not enumerable, so the properties still equal those that were sent.
    if (!(GROUP_PROPERTY in this.properties)) {
      Object.defineProperty(this.properties, GROUP_PROPERTY, {
        value: headers.group,
        writable: true,
        configurable: true,
      });
    }
  }

  ack(): Promise<void> {
    return this.#acknowledger.ack();
  }

  async nack(options: { delay?: number } = {}): Promise<void> {
    checkOptions('the nack options', options, NACK_OPTIONS);
    checkDuration('delay', options.delay);
    return this.#acknowledger.nack(options.delay);
  }
}

/** Replaces the body with the schema's output. Throws INVALID_MESSAGE if the body does not match. */
export function applySchema<Body>(message: Message<Body>, schema: Schema | undefined): Message<Body> {
  if (schema === undefined) return message;
  (message as { body: unknown }).body = parseBody(schema, message.body, `The message ${message.id}`);
  return message;
}

/** How a listener releases a message that does not match its schema. */
export function rejectionFor(error: unknown): Release {
  return { ...releaseFor(error), outcome: 'rejected' };
}

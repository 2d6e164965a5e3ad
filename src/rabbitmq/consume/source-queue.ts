import type { Channel, Message } from 'amqplib';
import type { Destination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, describeThrown, show } from '../../model/errors.js';
import type { IdPrefix } from '../../model/ids.js';
import type { ConsumerOptions } from '../../model/options.js';
import { noSubscription, subscriptionKey } from '../../model/subscription.js';
import { Pattern } from '../../model/wildcard.js';
import { compileSelector } from '../../selector/selector.js';
import { Reply, isReply, unsupported } from '../connection/errors.js';
import { TOPIC_EXCHANGE, bindingKey, digest, isTemporary, queueName, subscriptionQueue } from '../topology/names.js';
import { type Declaration, declaration, exclusiveQueue, quorumQueue } from '../topology/declarations.js';
import type { AmqpConnection } from '../connection/amqp-connection.js';
import { Header } from '../codec/properties.js';

/** The queue on the broker that a consumer reads, and which of its messages are for that consumer. */
export interface SourceQueue {
  readonly queue: string;
  readonly from: Destination;
  readonly subscription?: { readonly name: string; readonly key: string };
  /** A plain subscription's queue has this one consumer, and ends with it. */
  readonly isPrivate: boolean;
  /** Whether the queue goes with the AMQP connection. */
  readonly isExclusive: boolean;
  readonly declarations: readonly Declaration[];
  /** What it does not accept is discarded. */
  accepts(envelope: Envelope, message: Message): boolean;
}

interface Subscriber {
  readonly idPrefix: IdPrefix;
  readonly clientId: string | undefined;
}

export function queueSource(from: Destination, { selector, noLocal }: ConsumerOptions): SourceQueue {
  if (compileSelector(selector ?? '') !== undefined) {
    throw unsupported('selectors on a queue (queueSelectors)', 'Use a topic, or a queue for each kind of message.');
  }
  if (noLocal) throw unsupported('noLocal on a queue', 'Use a topic.');
  const queue = queueName(from.name);
  const isExclusive = isTemporary(queue);
  const declarations = [isExclusive ? exclusiveQueue(queue) : quorumQueue(queue)];
  return { queue, from, isPrivate: false, isExclusive, declarations, accepts: () => true };
}

/** A plain subscription gets the queue `privateQueue`. */
export function topicSource(
  from: Destination,
  options: ConsumerOptions,
  who: Subscriber,
  privateQueue: string,
): SourceQueue {
  const { subscription: name, startAt = 'new', noLocal = false } = options;
  const selector = compileSelector(options.selector ?? '');
  const pattern = new Pattern(from.name);
  if (startAt !== 'new') throw unsupported('startAt (replay)');
  const isLocal = ({ prefix }: Envelope, { properties }: Message): boolean =>
    name === undefined || who.clientId === undefined
      ? prefix.text === who.idPrefix.text
      : properties.headers?.[Header.client] === who.clientId;
  const accepts = (envelope: Envelope, message: Message): boolean =>
    pattern.matches(envelope.destination.name) &&
    !(noLocal && isLocal(envelope, message)) &&
    (selector?.(envelope) ?? true);
  const binding = (queue: string): Declaration =>
    declaration(`binding ${queue}`, (channel) => channel.bindQueue(queue, TOPIC_EXCHANGE, bindingKey(from.name)));

  if (name === undefined) {
    const declarations = [exclusiveQueue(privateQueue), binding(privateQueue)];
    return { queue: privateQueue, from, isPrivate: true, isExclusive: true, declarations, accepts };
  }
  const { queue, key, record } = locate(who.clientId, name);
  const terms = [from.name, options.selector?.trim(), noLocal && 'noLocal'];
  const declarations = [recordOf(record, name, terms), quorumQueue(queue), binding(queue)];
  return { queue, from, subscription: { name, key }, isPrivate: false, isExclusive: false, declarations, accepts };
}

/** Where a durable subscription lives on the broker. */
function locate(clientId: string | undefined, name: string): { queue: string; key: string; record: string } {
  const key = subscriptionKey(clientId, name);
  return { queue: subscriptionQueue(name, key), key, record: `spoolmq.${digest(key).slice(0, 16)}` };
}

/**
 * AMQP cannot read a queue's bindings. So an unused exchange stores the subscription's topic, selector and noLocal in
 * an argument. Declaring it with another value fails, and the error quotes the stored one. The value is shortened to
 * fit.
 */
function recordOf(exchange: string, name: string, terms: unknown[]): Declaration {
  const summary = terms
    .filter(Boolean)
    .join(', ')
    .replace(/[^ -~]/g, '?');
  const alternateExchange = `${summary.slice(0, 40)} ${digest(JSON.stringify(terms.map((term) => term || null))).slice(0, 12)}`;
  const make = async (connection: AmqpConnection): Promise<void> => {
    try {
      await connection.withChannel((on) =>
        on.assertExchange(exchange, 'fanout', { internal: true, alternateExchange }),
      );
    } catch (cause) {
      if (!isReply(cause, Reply.preconditionFailed)) throw cause;
      const current = / but current is '(.*) [0-9a-f]{12}'/.exec(describeThrown(cause))?.[1];
      throw new SpoolError(
        'CONFLICT',
        `The subscription ${show(name)} has another topic, selector or noLocal${current ? ` (${current})` : ''}. ` +
          'Use the same settings, or unsubscribe first, which deletes its backlog.',
        { cause },
      );
    }
  };
  return { key: `record ${exchange}`, make };
}

export async function deleteSubscription(
  connection: AmqpConnection,
  clientId: string | undefined,
  name: string,
): Promise<void> {
  const { queue, record } = locate(clientId, name);
  const find = <T>(check: (channel: Channel) => Promise<T>): Promise<T | undefined> =>
    connection
      .withChannel(check)
      .catch((error: unknown) => (isReply(error, Reply.notFound) ? undefined : Promise.reject(error)));
  if ((await find((channel) => channel.checkExchange(record))) === undefined) throw noSubscription(clientId, name);
  // A crash may have left the record without its queue.
  const found = await find((channel) => channel.checkQueue(queue));
  if (found !== undefined && found.consumerCount > 0) throw stillInUse(name);
  await connection.withChannel(async (channel) => {
    await channel.deleteQueue(queue);
    await channel.deleteExchange(record);
  });
}

export function stillInUse(name: string): SpoolError {
  return new SpoolError(
    'ILLEGAL_STATE',
    `The subscription ${show(name)} still has a consumer or unacknowledged messages. Close the consumer and acknowledge its messages first.`,
  );
}

import type { Channel } from 'amqplib';
import { show } from '../../model/errors.js';
import { Reply, isReply } from '../connection/errors.js';
import type { AmqpConnection } from '../connection/amqp-connection.js';

/** Leads from the end of a delay to the queue that the routing key names. */
export const DUE_EXCHANGE = 'spoolmq.due';

/** Something that must exist on the broker. Making it again changes nothing. */
export interface Declaration {
  readonly key: string;
  make(connection: AmqpConnection): Promise<unknown>;
}

const QUORUM = {
  'x-queue-type': 'quorum',
  // By default the broker drops a message after 21 deliveries. With no limit at all, it returns one to the back.
  'x-delivery-limit': 2 ** 31 - 1,
  // Should an operator's policy set a length, the default would be to drop the oldest.
  'x-overflow': 'reject-publish',
};

export function declaration(key: string, make: (channel: Channel) => Promise<unknown>): Declaration {
  return { key, make: (connection) => connection.withChannel(make) };
}

export function assertQuorumQueue(channel: Channel, name: string, more: object = {}): Promise<unknown> {
  return channel.assertQueue(name, { durable: true, arguments: { ...QUORUM, ...more } });
}

/** A queue that someone else has declared is used as it is. */
export function quorumQueue(name: string): Declaration {
  const make = async (connection: AmqpConnection): Promise<void> => {
    try {
      await connection.withChannel((channel) => assertQuorumQueue(channel, name));
    } catch (cause) {
      if (!isReply(cause, Reply.preconditionFailed) && !isReply(cause, Reply.accessRefused)) throw cause;
      await connection.withChannel((channel) => channel.checkQueue(name)).catch(() => Promise.reject(cause));
      const risk = 'Unless it is a quorum queue with a high delivery-limit, RabbitMQ may drop its messages.';
      connection.warn(
        new Error(
          `The queue ${show(name)} was declared by another client, and is used with its existing settings. ${risk}`,
          { cause },
        ),
      );
    }
  };
  return { key: `queue ${name}`, make };
}

export async function bindForDelays(channel: Channel, queue: string): Promise<void> {
  await channel.assertExchange(DUE_EXCHANGE, 'direct');
  await channel.bindQueue(queue, DUE_EXCHANGE, queue);
}

/** It goes with the AMQP connection, and no other may bind it. */
export function exclusiveQueue(name: string): Declaration {
  return declaration(`queue ${name}`, async (channel) => {
    await channel.assertQueue(name, { durable: false, exclusive: true, arguments: { 'x-queue-type': 'classic' } });
    await bindForDelays(channel, name);
  });
}

import { createHash } from 'node:crypto';
import { type Connection, type Message, topic } from '../../../src/index.js';
import { originOf } from './specimen.js';

/** A waiting message, as an application sees it. */
export interface Waiting {
  /** A queue's name, or `topic:NAME for SUBSCRIPTION`. */
  readonly holder: string;
  readonly id: string;
  readonly offset: number;
  readonly body: unknown;
  readonly headers: object;
  readonly deliveryCount: number;
  readonly redelivered: boolean;
}

export interface Contents {
  readonly messages: Waiting[];
  readonly subscriptions: string[];
  readonly prepared: { xid: string; sends: number; acks: number }[];
}

export const keyOf = ({ holder, offset }: Pick<Waiting, 'holder' | 'offset'>) => `${holder} #${offset}`;

/** All that waits in a store. It changes nothing. */
export async function readContents(connection: Connection): Promise<Contents> {
  const stats = await connection.admin.stats();
  const session = connection.createSession('individual');
  const messages: Waiting[] = [];
  for (const { name } of stats.queues) {
    for await (const message of session.browse(name)) messages.push(describe(name, message));
  }
  for (const { name, topic: from } of stats.subscriptions) {
    for await (const message of session.browse(topic(from), { subscription: name })) {
      if (message.destination.name === from) messages.push(describe(`topic:${from} for ${name}`, message));
    }
  }
  await session.close();
  return {
    messages: messages.sort((a, b) => (a.holder === b.holder ? a.offset - b.offset : a.holder < b.holder ? -1 : 1)),
    subscriptions: [...new Set(stats.subscriptions.map(({ name }) => name))].sort(),
    prepared: stats.prepared.map(({ xid, sends, acks }) => ({ xid, sends, acks })),
  };
}

/** One line for each message. */
export function listMessages({ messages }: Contents): string[] {
  return messages.map((message) => {
    const { id, body, headers, deliveryCount } = message;
    const json = JSON.stringify(body, (_, value) => (typeof value === 'bigint' ? `${value}n` : value));
    const shown = json.length < 200 ? json : `sha256:${createHash('sha256').update(json).digest('hex')}`;
    return `${keyOf(message)} ${id} delivery ${deliveryCount} ${shown} ${JSON.stringify(headers)}`;
  });
}

function describe(holder: string, message: Message): Waiting {
  const { id, offset, body, deliveryCount, redelivered } = message;
  const { properties, priority, persistent, timestamp, expiration, deliveryTime } = message;
  const { type, correlationId, replyTo, group, origin } = message;
  const headers = {
    ...{ properties, priority, persistent, timestamp, expiration, deliveryTime },
    ...{ type, correlationId, replyTo, group, origin },
  };
  return { holder, id, offset, body, headers, deliveryCount, redelivered };
}

/** Finds out, by using it, what `exercise` left under `tag` that browsing does not show. */
export async function probe(connection: Connection, tag: string) {
  const session = connection.createSession('auto');
  const bodiesOf = async (...from: Parameters<typeof session.browse>) => {
    const bodies = [];
    for await (const { body } of session.browse(...from)) bodies.push(body);
    return bodies;
  };
  await connection.send(`once.${tag}`, 'repeated key', { dedupId: 'key' });
  await connection.send(`once.${tag}`, 'repeated origin', { origin: originOf(tag) });
  await connection.xa.commit(`pending-${tag}`);
  await session
    .createConsumer(topic(`news.${tag}`), { subscription: 'probe', startAt: 'earliest' })
    .then((c) => c.close());
  const found = {
    once: await bodiesOf(`once.${tag}`),
    left: await bodiesOf(`left.${tag}`),
    input: await bodiesOf(`input.pending-${tag}`),
    retained: await bodiesOf(topic(`news.${tag}`), { subscription: 'probe' }),
    memos: [
      await connection.xa.remember(`kept-${tag}`, 'new'),
      await connection.xa.remember(`forgotten-${tag}`, 'new'),
    ],
  };
  await session.unsubscribe('probe');
  await session.close();
  return found;
}

/** What `probe` finds in a store that has lost nothing. */
export function wholeProbe(tag: string): Awaited<ReturnType<typeof probe>> {
  return {
    once: [`once ${tag}`, `bridged ${tag}`],
    left: ['moved', 'committed', 'pending'].map((ending) => `left ${ending}-${tag}`),
    input: [],
    retained: [1, 2, 3, 4, 5, 6].map((n) => `news ${n} ${tag}`),
    memos: ['first', 'new'],
  };
}

import { connectOn } from '../../../src/connect/connect.js';
import { type ConnectOptions, type Connection, type Consumer, type Target, queue, topic } from '../../../src/index.js';
import { SimulatedClock, SimulatedMachine } from '../../support/simulated/index.js';

/** A store's directory, by file name. */
export type Files = ReadonlyMap<string, Buffer>;

export const STORE = '/store';
export const EPOCH = Date.UTC(2026, 0, 1);
/** Three centuries: a time to live or a delay that is stored, and never ends. */
export const AGES = 1e13;

export const SETTINGS = {
  policy: { dedupWindow: AGES },
  policies: {
    'topic:news.>': { retention: AGES },
    'capped.>': { maxMessages: 1, overflow: 'drop-oldest' },
    'poison.>': { maxDeliveries: 1 },
  },
} satisfies ConnectOptions;

export const originOf = (tag: string) => ({ store: `far-${tag}`, destination: queue('outbox'), offset: 7 });

export async function receive(consumer: Consumer) {
  const message = await consumer.receive({ timeout: 10_000 });
  if (message === null) throw new Error('No message came.');
  return message;
}

/** Uses every feature that reaches the disk, under names that end in `tag`. It leaves a consumer holding a message. */
export async function exercise(connection: Connection, tag: string): Promise<void> {
  await useQueues(connection, tag);
  await useTopics(connection, tag);
  await useTransactions(connection, tag);
  await useRemovals(connection, tag);

  await connection.send(`once.${tag}`, `once ${tag}`, { dedupId: 'key' });
  await connection.send(`once.${tag}`, `bridged ${tag}`, { origin: originOf(tag) });
  await connection.xa.remember(`kept-${tag}`, 'first');
  await connection.xa.remember(`forgotten-${tag}`, 'first');
  await connection.xa.forget(`forgotten-${tag}`);

  const session = connection.createSession('individual');
  await connection.send(await session.createTemporaryQueue(), `temporary ${tag}`);
  await connection.send(`held.${tag}`, `held ${tag}`);
  await receive(await session.createConsumer(`held.${tag}`));
  await connection.send(`last.${tag}`, `last ${tag}`);
}

async function useQueues(connection: Connection, tag: string): Promise<void> {
  const orders = `orders.${tag}`;
  for (let n = 1; n <= 8; n++) await connection.send(orders, `order ${n} ${tag}`, { properties: { n } });
  await connection.sendBatch(orders, [
    { body: Buffer.from([0, 1, 254, 255]), priority: 9, type: 'raw', correlationId: 'c1', replyTo: topic('replies') },
    { body: { at: new Date(EPOCH), big: 2n ** 60n, list: [1.5, null, undefined, true, 'é'] }, group: 'g', ttl: AGES },
    { body: { constructor: '\ufeffescaped' }, delay: AGES, priority: 0 },
  ]);
  await connection.send(orders, `fleeting ${tag}`, { persistent: false });
  const session = connection.createSession('individual');
  const consumer = await session.createConsumer(orders, { selector: 'n < 3 OR n = 5 OR n = 6' });
  for (let i = 0; i < 3; i++) await (await receive(consumer)).ack();
  await (await receive(consumer)).nack({ delay: AGES });
  await session.close();
}

async function useTopics(connection: Connection, tag: string): Promise<void> {
  const news = topic(`news.${tag}`);
  const session = connection.createSession('individual');
  const all = await session.createConsumer(news, { subscription: `all-${tag}` });
  await session.createConsumer(topic(`*.${tag}`), { subscription: `even-${tag}`, selector: 'even' });
  await session.createConsumer(news);
  await (await session.createConsumer(news, { subscription: `gone-${tag}` })).close();
  for (let n = 1; n <= 6; n++) await connection.send(news, `news ${n} ${tag}`, { properties: { even: n % 2 === 0 } });
  await connection.send(topic(`sport.${tag}`), `sport ${tag}`, { properties: { even: true } });
  for (let i = 0; i < 2; i++) await (await receive(all)).ack();
  await session.unsubscribe(`gone-${tag}`);
  await session.createConsumer(news, { subscription: `late-${tag}`, startAt: 'earliest', selector: 'NOT even' });
  await session.close();
}

async function useTransactions(connection: Connection, tag: string): Promise<void> {
  const endings = ['moved', 'committed', 'rolled-back', 'pending'];
  const session = connection.createSession('transacted');
  for (const ending of endings) {
    const xid = `${ending}-${tag}`;
    await connection.send(`input.${xid}`, `input ${xid}`);
    await receive(await session.createConsumer(`input.${xid}`));
    for (const side of ['left', 'right']) await session.send(`${side}.${tag}`, `${side} ${xid}`);
    await (ending === 'moved' ? session.commit() : session.prepare(xid));
  }
  await session.close();
  await connection.xa.commit(`committed-${tag}`);
  await connection.xa.rollback(`rolled-back-${tag}`);
}

async function useRemovals(connection: Connection, tag: string): Promise<void> {
  for (const body of ['dropped', 'capped']) await connection.send(`capped.${tag}`, `${body} ${tag}`);
  await connection.send(`expired.${tag}`, `expired ${tag}`, { ttl: 0.01 });
  await connection.send(`purged.${tag}`, `purged ${tag}`);
  await connection.admin.purge(`purged.${tag}`);
  await connection.send(`poison.${tag}`, `poison ${tag}`);
  const session = connection.createSession('individual');
  await (await receive(await session.createConsumer(`poison.${tag}`))).nack();
  await session.close();
  await connection.admin.stats();
}

/** One process's time with the store. */
export interface Run {
  readonly work: (connection: Connection, connectAnother: () => Promise<Connection>) => Promise<unknown>;
  readonly options?: ConnectOptions;
  readonly isKilled?: boolean;
}

export function newMachine(seed = 1): SimulatedMachine {
  return new SimulatedMachine(seed, undefined, new SimulatedClock(EPOCH));
}

/** The files that these runs leave, which are the same every time. The reserve holds only noise, and is left out. */
export async function grow(runs: readonly Run[], seed = 1): Promise<Files> {
  const machine = newMachine(seed);
  for (const { work, options, isKilled } of runs) {
    const platform = machine.boot();
    const connection = await machine.run(connectOn(platform, STORE, options));
    await machine.run(work(connection, () => connectOn(platform, STORE)));
    if (isKilled) machine.kill();
    else await machine.run(connection.close());
  }
  const names = machine.drive.list(STORE).filter((name) => name !== 'reserve');
  return new Map(names.map((name) => [name, machine.drive.read(`${STORE}/${name}`)]));
}

const SMALL = { ...SETTINGS, segmentBytes: 2048 };

function exercising(tag: string, more: Partial<Run> = {}): Run {
  return { work: (connection) => exercise(connection, tag), ...more };
}

const compacting: Run = { work: ({ admin }) => admin.compact() };

/** Stores that use every feature, with the tags that they use. */
export const SPECIMENS = {
  closed: { tags: ['a'], runs: [exercising('a', { options: SMALL })] },
  compacted: { tags: ['a', 'b'], runs: [exercising('a', { options: SMALL }), compacting, exercising('b')] },
  killed: { tags: ['a'], runs: [exercising('a', { options: { ...SETTINGS, segmentBytes: 16_384 }, isKilled: true })] },
  'compacted and killed twice': {
    tags: ['a', 'b', 'c'],
    runs: [
      exercising('a', { options: SMALL }),
      compacting,
      exercising('b', { isKilled: true }),
      exercising('c', { isKilled: true }),
    ],
  },
} satisfies Record<string, { tags: string[]; runs: Run[] }>;

export function numbered(count: number, from = 1): string[] {
  return Array.from({ length: count }, (_, i) => `message ${String(from + i).padStart(4, '0')}`);
}

/** Sends each in a frame of its own. */
export async function sendEach(connection: Connection, to: Target, bodies: readonly unknown[]): Promise<void> {
  for (const body of bodies) await connection.send(to, body);
}

/** The queue `q` with `count` numbered messages, in several small segments. */
export function growQueue(count: number, more: Partial<Run> = {}, seed = 1): Promise<Files> {
  const work = (connection: Connection) => sendEach(connection, 'q', numbered(count));
  return grow([{ work, options: { segmentBytes: 1024 }, ...more }], seed);
}

/** As if the process had been killed before it wrote any checkpoint but the first: all of the journal is tail. */
export async function growTail(run: Run): Promise<Files> {
  const first = await grow([{ ...run, work: async () => undefined }]);
  const segments = [...(await grow([run]))].filter(([name]) => name.endsWith('.seg'));
  return new Map([...first, ...segments]);
}

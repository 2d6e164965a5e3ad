import { readFileSync, readdirSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { connectOn } from '../../src/connect/connect.js';
import { type ConnectOptions, type Connection, type Message, connect, topic } from '../../src/index.js';
import type { Lock } from '../../src/platform/disk.js';
import { nodeIpc } from '../../src/platform/node-ipc.js';
import { nodePlatform } from '../../src/platform/node-platform.js';
import { Deferred } from '../../src/util/deferred.js';
import { connectForTest } from '../server/broker.js';
import { bodies, collect, drain, eventually, range } from '../support/messages.js';
import { rejectsWith, tempDirectory } from '../support/temp.js';
import { connectElsewhere } from './elsewhere.js';

const share = (directory: string, options?: ConnectOptions) =>
  connectForTest(directory, { share: true, ...options }, connectElsewhere);

/** A process that does not come back after a handover until `wake`. To the kernel, `die` is its death. */
async function shareAsleep(directory: string, options?: ConnectOptions) {
  let gate: Deferred | undefined;
  let lock: Lock | undefined;
  const disk: typeof nodePlatform.disk = {
    ...nodePlatform.disk,
    identify: async (path) => (await gate?.promise, nodePlatform.disk.identify(path)),
    tryLockFile: async (path) => (lock = await nodePlatform.disk.tryLockFile(path)),
  };
  const open: typeof connect = (url, given) => connectOn({ ...nodePlatform, disk }, url, given);
  const connection = await connectForTest(directory, { share: true, ...options }, open);
  const { resolve } = (gate = new Deferred());
  const close = connection.close.bind(connection);
  return Object.assign(connection, { wake: resolve, die: () => lock!.release(), close: () => (resolve(), close()) });
}

const consume = (connection: Connection, from: Parameters<Connection['send']>[0] = 'q') =>
  connection.createSession('individual').createConsumer(from);
const shown = async (connection: Connection, queue = 'q') =>
  bodies(await collect(connection.createSession('auto').browse(queue)));
const counted = (messages: Message[]) => messages.map(({ body, deliveryCount }) => `${String(body)}#${deliveryCount}`);

/** Closes the holder. Then `heir` either takes the store over itself, or attaches to another process that did. */
const HEIRS = [
  ['it takes over', false],
  ['another takes over', true],
] as const;
async function handOver(directory: string, holder: Connection, heir: { wake(): void }, toAnother: boolean) {
  await holder.close();
  if (toAnother) await share(directory);
  heir.wake();
}

test.each(HEIRS)('a running handler commits once, and its signal stays quiet, when %s', async (_, toAnother) => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const [runs, finish] = [[] as string[], new Deferred()];
  await holder.sendBatch('q', [{ body: 'a' }, { body: 'b' }]);
  const handler = async (message: Message, tx: any) => {
    runs.push(...counted([message]));
    await finish.promise;
    tx.signal.throwIfAborted();
    await tx.send('out', message.body);
  };
  await worker.listen('q', handler, { concurrency: 3 });
  await eventually(() => expect(runs).toHaveLength(2));
  await handOver(directory, holder, worker, toAnother);
  const other = await (await worker.admin.stats(), share(directory));
  expect(await drain(await consume(other))).toEqual([]);
  finish.resolve();
  await eventually(async () => expect([await shown(other), await shown(other, 'out')]).toEqual([[], ['a', 'b']]));
  expect(runs).toEqual(['a#1', 'b#1']);
});

test.each(HEIRS)('an ordered listener keeps its turn when %s', async (_, toAnother) => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const [runs, finish] = [[] as unknown[], new Deferred()];
  await holder.sendBatch('q', [{ body: 'a' }, { body: 'b' }, { body: 'c' }]);
  const handler = (messages: Message[]) => (runs.push(...bodies(messages)), finish.promise);
  await worker.listenBatch('q', handler, { size: 2, ordered: true });
  await eventually(() => expect(runs).toHaveLength(2));
  await handOver(directory, holder, worker, toAnother);
  const other = await (await worker.admin.stats(), share(directory));
  await other.listenBatch('q', handler, { size: 2, ordered: true });
  await sleep(100);
  expect(runs).toEqual(['a', 'b']);
  finish.resolve();
  await eventually(() => expect(runs).toEqual(['a', 'b', 'c']));
});

test.each(HEIRS)('an open transaction keeps its group and its delivery counts when %s', async (_, toAnother) => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  for (const body of ['a', 'b', 'c']) await holder.send('q', body, { group: 'g' });
  const session = worker.createSession('transacted');
  const consumer = await session.createConsumer('q');
  await consumer.receive();
  await session.rollback();
  expect(counted([(await consumer.receive())!])).toEqual(['a#2']);
  await handOver(directory, holder, worker, toAnother);
  expect(counted([(await consumer.receive())!])).toEqual(['b#1']);
  const other = await consume(await share(directory));
  expect(await drain(other)).toEqual([]);
  await session.rollback();
  expect(counted(await drain(other))).toEqual(['a#3', 'b#2', 'c#1']);
});

test.each(HEIRS)('messages that were fetched ahead stay in order and uncounted when %s', async (_, toAnother) => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  await Promise.all(range(200).map((n) => holder.send('q', n)));
  const consumer = await worker.createSession('individual').createConsumer('q', { prefetch: 50 });
  const received: Message[] = [];
  while (received.length < 60) received.push((await consumer.receive())!);
  await handOver(directory, holder, worker, toAnother);
  while (received.length < 200) received.push((await consumer.receive())!);
  await Promise.all(received.map((message) => message.ack()));
  expect(bodies(received)).toEqual(range(200));
  expect(received.filter(({ redelivered }) => redelivered)).toEqual([]);
  expect(await shown(worker)).toEqual([]);
});

test('an ordered listener keeps its turn', async () => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const [log, finish] = [[] as string[], new Deferred()];
  const handler = async ({ body }: Message) => {
    if (log.push(`start ${String(body)}`) === 1) await finish.promise;
    log.push(`end ${String(body)}`);
  };
  await holder.sendBatch('q', [{ body: 1 }, { body: 2 }]);
  await worker.listen('q', handler, { ordered: true });
  await eventually(() => expect(log).toEqual(['start 1']));
  await holder.close();
  await (await share(directory)).listen('q', handler, { ordered: true });
  worker.wake();
  await worker.admin.stats();
  finish.resolve();
  await eventually(() => expect(log).toEqual(['start 1', 'end 1', 'start 2', 'end 2']));
});

test('all that a process has is kept through three handovers and a holder that does not share', async () => {
  const directory = tempDirectory();
  const [first, worker] = [await share(directory), await shareAsleep(directory, { clientId: 'w' })];
  const session = worker.createSession('individual');
  const temporary = await session.createTemporaryQueue();
  const [replies, news] = [await consume(worker, temporary), await consume(worker, topic('news.>'))];
  const claim = await worker.claim('leader');
  await first.send('q', 'held');
  const held = await (await consume(worker)).receive();
  let holder = first;
  for (const n of range(4)) {
    await holder.send(temporary, n);
    await holder.send(topic(`news.${n}`), n);
    await rejectsWith(holder.claim('leader'), 'CONFLICT');
    expect(await drain(await consume(holder))).toEqual([]);
    await holder.close();
    holder = await share(directory, { share: n !== 1 });
    expect((await holder.admin.stats()).recovery.clean).toBe(true);
  }
  await rejectsWith(share(directory, { clientId: 'w' }), 'CONFLICT');
  worker.wake();
  await held!.ack();
  expect([bodies(await drain(replies)), bodies(await drain(news))]).toEqual([range(4), range(4)]);
  await rejectsWith(holder.claim('leader'), 'CONFLICT');
  await claim.release();
  await holder.claim('leader');
  expect(await shown(holder)).toEqual([]);
});

test.each(['before', 'after'])('a process that dies %s the next holder opens loses all at once', async (when) => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory, { clientId: 'w' })];
  const temporary = await worker.createSession('auto').createTemporaryQueue();
  await consume(worker, topic('news'));
  await worker.claim('leader');
  await holder.send('q', 'held', { group: 'g' });
  await holder.send('q', 'next', { group: 'g' });
  await (await consume(worker)).receive();
  await holder.close();
  if (when === 'before') worker.die();
  const next = await share(directory);
  const consumer = await consume(next);
  if (when === 'after') worker.die();
  const first = await consumer.receive(when === 'before' ? { timeout: 0 } : {});
  await first!.ack();
  expect(counted([first!, ...(await drain(consumer))])).toEqual(['held#2', 'next#1']);
  await (await share(directory, { clientId: 'w' })).claim('leader');
  await rejectsWith(next.send(temporary, 'x'), 'NOT_FOUND');
  expect((await next.admin.stats()).subscriptions).toEqual([]);
});

test('a consumer or a claim that is given up between two holders is free afterwards', async () => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const [news, claim] = [await consume(worker, topic('news')), await worker.claim('leader')];
  await holder.close();
  const next = await share(directory);
  const givenUp = Promise.all([news.close(), claim.release()]);
  await sleep(10);
  worker.wake();
  await givenUp;
  await next.claim('leader');
  expect((await next.admin.stats()).subscriptions).toEqual([]);
});

test.each(HEIRS)('a prepared transaction, a request and a browser go on when %s', async (_, toAnother) => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const large = range(40).map((n) => String(n).padEnd(100_000));
  await Promise.all([...large.map((body) => holder.send('large', body)), holder.send('q', 'a'), holder.send('q', 'b')]);
  const [before, after] = [worker.createSession('transacted'), worker.createSession('transacted')];
  for (const session of [before, after]) await (await session.createConsumer('q')).receive();
  await before.prepare('before');
  const browser = worker.createSession('auto').browse('large')[Symbol.asyncIterator]();
  const first = await browser.next();
  const reply = worker.request('echo', 'ping');
  await eventually(async () => expect(await shown(holder, 'echo')).toEqual(['ping']));
  await handOver(directory, holder, worker, toAnother);
  await after.prepare('after');
  await Promise.all([worker.xa.commit('before'), worker.xa.commit('after')]);
  expect(await shown(worker)).toEqual([]);
  expect(bodies([first.value, ...(await collect({ [Symbol.asyncIterator]: () => browser }))])).toEqual(large);
  await worker.listen('echo', (m, tx) => tx.send(m.replyTo!, m.body, { correlationId: m.correlationId }));
  expect((await reply).body).toBe('ping');
});

test('a prepared message of a temporary queue is not delivered again after a handover', async () => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const session = worker.createSession('transacted');
  const replies = await session.createTemporaryQueue();
  await worker.sendBatch(replies, [{ body: 'prepared' }, { body: 'free' }]);
  const consumer = await session.createConsumer(replies);
  await consumer.receive();
  await session.prepare('x');
  await handOver(directory, holder, worker, true);
  expect(bodies(await drain(consumer))).toEqual(['free']);
});

test.each([
  ['do not fit in the socket', 4_000_000],
  ['are discarded by a write to the closed socket', 1],
])('a blocked process learns the outcome of each call when its answers %s', async (_, size) => {
  const directory = tempDirectory();
  const holder = await share(directory, { policies: { full: { maxMessages: 1 } } });
  const sockets: Socket[] = [];
  const ipc: typeof nodeIpc = {
    ...nodeIpc,
    connect: (path) => nodeIpc.connect(path).then((socket) => (sockets.push(socket!), socket)),
  };
  const open: typeof connect = (url, given) => connectOn({ ...nodePlatform, ipc }, url, given);
  const worker = await connectForTest(directory, { share: true }, open);
  await Promise.all([holder.send('q', 'x'.repeat(size)), holder.send('full', 0), holder.send('old', 0)]);
  const firstId = await worker.send('out', 'first', { dedupId: 'k' });
  const consumer = await consume(worker);
  sockets[0].pause();
  const receiving = consumer.receive();
  await eventually(async () =>
    expect((await holder.admin.stats()).queues).toContainEqual(expect.objectContaining({ inFlight: 1 })),
  );
  const calls = [
    worker.send('full', 1).catch(({ code }) => code),
    worker.send('out', 'repeat', { dedupId: 'k' }),
    worker.admin.purge('old'),
    worker.send('out', 'before').then(() => 'sent'),
  ];
  await eventually(async () => expect(await shown(holder, 'out')).toEqual(['first', 'before']));
  const closing = holder.close();
  await sleep(50);
  calls.push(worker.send('out', 'during').then(() => 'sent'));
  await closing;
  calls.push(worker.send('out', 'after').then(() => 'sent'));
  if (size === 1) await sleep(50);
  sockets[0].resume();
  expect(await Promise.all(calls)).toEqual(['QUEUE_FULL', firstId, 1, 'sent', 'sent', 'sent']);
  expect(await shown(worker, 'out')).toEqual(['first', 'before', 'during', 'after']);
  expect((await receiving)!.deliveryCount).toBe(1);
  await worker.close();
  expect(readdirSync(directory).filter((name) => name.startsWith('share'))).toEqual([]);
});

test('a copy of a store that was handed over keeps nothing for the processes of the original', async () => {
  const [directory, copy, backup] = [tempDirectory(), tempDirectory(), tempDirectory()];
  const [holder, worker] = [await share(directory), await shareAsleep(directory, { clientId: 'w' })];
  await holder.send('q', 'held');
  await consume(worker, topic('news'));
  const held = await (await consume(worker)).receive();
  await holder.close();
  // Windows lets nobody read a file that is locked.
  for (const name of readdirSync(directory)) {
    writeFileSync(join(copy, name), name.endsWith('.lock') ? '' : readFileSync(join(directory, name)));
  }
  await (await share(directory)).admin.backup(backup);
  for (const other of [copy, backup]) {
    const connection = await connectForTest(other, { clientId: 'w' });
    expect(counted(await drain(await consume(connection)))).toEqual(['held#2']);
    expect((await connection.admin.stats()).subscriptions).toEqual([]);
  }
  worker.wake();
  await held!.ack();
});

test('when all processes close at once, each handler runs once and no file is left', async () => {
  const directory = tempDirectory();
  const workers = [await share(directory), await share(directory), await share(directory)];
  await Promise.all(range(30).map((n) => workers[0].send('q', n)));
  const started: unknown[] = [];
  const handlerFor =
    (ms: number) =>
    ({ body }: Message) => (started.push(body), sleep(ms));
  await Promise.all(workers.map((worker, i) => worker.listen('q', handlerFor(50 + 60 * i), { concurrency: 2 })));
  await eventually(() => expect(started.length).toBeGreaterThanOrEqual(6));
  await Promise.all(workers.map((worker) => worker.close()));
  expect(readdirSync(directory).filter((name) => name.startsWith('share'))).toEqual([]);
  const rest = await drain(await consume(await connectForTest(directory)));
  expect([...started, ...bodies(rest)].sort()).toEqual(range(30).sort());
  expect(rest.filter(({ redelivered }) => redelivered)).toEqual([]);
});

test('a listener that has lost its message does not run the group again beside the old handler', async () => {
  const directory = tempDirectory();
  const [holder, worker] = [await share(directory), await shareAsleep(directory)];
  const [log, finish, aborted] = [[] as string[], new Deferred(), new Deferred()];
  for (const body of [1, 2]) await holder.send('q', body, { group: 'g' });
  const handler = async ({ body }: Message, tx: any) => {
    tx.signal.onabort = () => aborted.resolve();
    if (log.push(`start ${String(body)}`) === 1) await finish.promise;
    log.push(`end ${String(body)}`);
  };
  await worker.listen('q', handler, { concurrency: 4, onError: () => undefined });
  await eventually(() => expect(log).toEqual(['start 1']));
  await holder.close();
  worker.die();
  const next = await share(directory);
  worker.wake();
  await aborted.promise;
  await eventually(async () => expect((await next.admin.stats()).queues[0].inFlight).toBe(1));
  finish.resolve();
  await eventually(() => expect(log).toEqual(['start 1', 'end 1', 'start 1', 'end 1', 'start 2', 'end 2']));
});

test.each([
  ['stays attached', false],
  ['sleeps through a handover', true],
])('a subscriber without a name that stops reading and %s does not fill the store', async (_, handsOver) => {
  const directory = tempDirectory();
  let holder = await share(directory, { maxBytes: 4_000_000, segmentBytes: 2 ** 17 });
  const slow = await shareAsleep(directory);
  const consumer = await consume(slow, topic('t'));
  if (handsOver) holder = await holder.close().then(() => share(directory));
  for (let i = 0; i < 120; i++) await holder.send(topic('t'), 'x'.repeat(50_000));
  await holder.send('q', 'x'.repeat(500_000));
  const warned = handsOver ? holder : slow;
  await eventually(() => expect(warned.warnings.map(({ message }) => message).join()).toContain('too slow'));
  slow.wake();
  await slow.send(topic('t'), 'again');
  expect(bodies(await drain(consumer))).toEqual(['again']);
});

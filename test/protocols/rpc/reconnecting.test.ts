import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { bridge } from '../../../src/bridge/index.js';
import { connectOn } from '../../../src/connect/connect.js';
import { connect, topic, type ConnectOptions } from '../../../src/index.js';
import { nodePlatform } from '../../../src/platform/node-platform.js';
import { Deferred } from '../../../src/util/deferred.js';
import { serve } from '../../../src/protocols/index.js';
import { bodies, eventually, expectNext, label, range } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import { connectForTest, startBroker } from '../../server/broker.js';
import { startProxy } from '../../server/proxy.js';

async function start(query = '', options?: ConnectOptions) {
  const broker = await startBroker();
  const proxy = await startProxy(broker.port);
  const remote = await connectForTest(proxy.url + query, options);
  const cut = (unnoticed?: boolean) => {
    proxy.cut(unnoticed);
    return once(remote, 'warning');
  };
  return { ...broker, proxy, remote, cut };
}

test('listeners, subscriptions, requests and the clientId carry over, even if the broker saw no break', async () => {
  const { local, remote, cut } = await start('', { clientId: 'mé:\n' });
  const seen: unknown[] = [];
  await local.listen('echo', (m, tx) => tx.send(m.replyTo!, m.body, { correlationId: m.correlationId }));
  await remote.listen('q', ({ body }) => seen.push(body));
  await remote.listen(topic('t'), ({ body }) => seen.push(body));
  const claim = await remote.claim('leader');
  for (const round of ['first', 'noticed', 'unnoticed']) {
    if (round !== 'first') await cut(round === 'unnoticed');
    expect((await remote.request('echo', round)).body).toBe(round);
    await Promise.all([local.send('q', round), local.send(topic('t'), round)]);
    await eventually(() => expect(seen.filter((body) => body === round)).toHaveLength(2));
    await rejectsWith(local.claim('leader'), 'CONFLICT');
    await remote.stop();
    remote.start();
  }
  await claim.release();
  expect(remote.errors).toEqual([]);
});

test('a disconnection dooms a transaction, and the next one works', async () => {
  const { local, remote, cut, browse } = await start();
  await local.send('q', 'a');
  const session = remote.createSession('transacted');
  const consumer = await session.createConsumer('q');
  await expectNext(consumer, 'a');
  await session.send('out', 'doomed');
  await cut();
  await rejectsWith(session.commit(), 'ROLLED_BACK', 'delivered again');
  await expectNext(consumer, 'a#2R');
  await session.send('out', 'kept');
  await session.commit();
  expect([bodies(await browse()), bodies(await browse('out'))]).toEqual([[], ['kept']]);
});

test("a handler's signal aborts on disconnection, and its message is handled once more", async () => {
  const { local, remote, cut, browse } = await start();
  const started = new Deferred();
  const reasons: unknown[] = [];
  await local.send('q', 'a');
  await remote.listen('q', async (message, tx) => {
    await tx.send('out', label(message));
    if (message.redelivered) return;
    started.resolve();
    await once(tx.signal, 'abort');
    reasons.push(tx.signal.reason.code);
  });
  await started.promise;
  await cut();
  await eventually(async () => expect(bodies(await browse('out'))).toEqual(['a#2R']));
  expect(reasons).toEqual(['DISCONNECTED']);
});

test("an ack from before the break fails, and neither holds up a 'client' session nor ends a loop", async () => {
  const { local, remote, cut, browse } = await start();
  await Promise.all([local.send('q', 'a'), local.send('loop', 'x')]);
  const consumer = await remote.createSession('client').createConsumer('q');
  const [stale] = await expectNext(consumer, 'a');
  for await (const message of await remote.createSession('auto').createConsumer('loop')) {
    if (message.redelivered) break;
    await cut();
  }
  await rejectsWith(stale.ack(), 'ROLLED_BACK');
  await (await expectNext(consumer, 'a#2R'))[0].ack();
  expect(await browse()).toEqual([]);
});

test('a send that is cut off in flight is IN_DOUBT and is not repeated, while later ones wait their turn', async () => {
  const { remote, proxy, cut, browse } = await start();
  proxy.isDroppingAnswers = true;
  const doubtful = rejectsWith(remote.send('q', 'cut off'), 'IN_DOUBT', 'dedupId');
  await eventually(async () => expect(await browse()).toHaveLength(1));
  await cut();
  const buffer = Buffer.from('as it was');
  const later = [remote.send('q', buffer), ...range(20).map((n) => remote.send('q', n))];
  buffer.fill(0);
  await Promise.all([doubtful, ...later]);
  expect(bodies(await browse())).toEqual(['cut off', Buffer.from('as it was'), ...range(20)]);
});

test('a broker that closes in good order leaves nothing in doubt', async () => {
  const { local, remote, proxy, server, browse } = await start();
  const next = await serve(local, { port: 0 });
  onTestFinished(() => next.close());
  const sends = range(3000).map((n) => remote.send('q', n));
  await sends[0];
  proxy.target = next.port;
  await Promise.all([server.close(), ...sends, ...range(100, 3000).map((n) => remote.send('q', n))]);
  expect(bodies(await browse())).toEqual(range(3100));
});

test('without a broker a call fails with DISCONNECTED, a receive times out, and close returns', async () => {
  const { remote, proxy, cut, browse } = await start('?timeout=2500');
  const consumer = await remote.createSession('auto').createConsumer('q');
  proxy.isRefusing = true;
  await cut();
  const [received] = await Promise.all([
    consumer.receive({ timeout: 10 }),
    rejectsWith(remote.send('q', 'a'), 'DISCONNECTED', 'no effect'),
  ]);
  expect(received).toBeNull();
  await remote.close();
  expect(await browse()).toEqual([]);
});

test('a call that waits for a connection does not time out because its own process was blocked', async () => {
  const { port, browse } = await startBroker();
  const proxy = await startProxy(port);
  let [blockedMs, fireLatest] = [0, () => {}];
  const clock: typeof nodePlatform.clock = {
    ...nodePlatform.clock,
    monotonic: () => nodePlatform.clock.monotonic() + blockedMs,
    timer: (delay, callback) => nodePlatform.clock.timer(delay, (fireLatest = callback)),
  };
  const url = `${proxy.url}?timeout=60000`;
  const remote = await connectForTest(url, {}, (to) => connectOn({ ...nodePlatform, clock }, to));
  proxy.isRefusing = true;
  proxy.cut();
  await once(remote, 'warning');
  const sent = remote.send('q', 'a');
  blockedMs = 90_000;
  fireLatest();
  proxy.isRefusing = false;
  await sent;
  expect(bodies(await browse())).toEqual(['a']);
});

test('a broker that falls silent is noticed by its heart-beats', async () => {
  const { remote, proxy } = await start('?heartbeat=200');
  proxy.isDroppingAnswers = true;
  const [warning] = await once(remote, 'warning');
  expect(warning).toMatchObject({ code: 'DISCONNECTED', message: expect.stringContaining('heart-beats') });
});

test('a bridge that loses its source while it waits for its target counts no delivery', async () => {
  const { local, remote, cut, browse } = await start('', { policy: { maxDeliveries: 1 } });
  const target = await connectForTest(':memory:', { policy: { maxMessages: 1 } });
  await Promise.all([local.send('q', 'a'), target.send('q', 'blocker')]);
  await bridge({ connection: remote, from: 'q' }, { connection: target });
  await eventually(() => expect(remote.warnings).toMatchObject([{ code: 'QUEUE_FULL' }]));
  await cut();
  // It is answered on the next connection, which the broker admits once it is done with the last.
  await remote.admin.stats();
  expect([await browse(), await browse('DLQ.q')]).toMatchObject([[{ body: 'a', deliveryCount: 1 }], []]);
});

test('a message that costs each consumer its connection is dead-lettered in the end', async () => {
  const { local, remote, cut, browse } = await start('', { policy: { maxDeliveries: 2 } });
  await local.send('q', 'poison');
  await remote.listen('q', () => cut());
  await eventually(async () => expect(bodies(await browse('DLQ.q'))).toEqual(['poison']));
});

test('a broker that comes back with another store ends the connection', async () => {
  const { remote, proxy } = await start();
  proxy.target = (await startBroker()).port;
  proxy.cut();
  await eventually(() => expect(remote.errors).toMatchObject([{ code: 'CONFLICT' }]));
  await rejectsWith(remote.send('q', 'a'), 'CONFLICT', 'a different store');
});

test('a URL that is wrong, or leads to no spoolmq, is refused with the cause', async () => {
  const { url, server } = await startBroker({}, { fsync: 'never' });
  await rejectsWith(connect(`${url}?hartbeat=1`), 'INVALID_ARGUMENT', 'hartbeat');
  await rejectsWith(connect(`${url}?timeout=soon`), 'INVALID_ARGUMENT', 'timeout');
  await rejectsWith(connect(`${url}/vhost`), 'INVALID_ARGUMENT', 'form');
  await rejectsWith(connect(url, { fsync: 'always' }), 'CONFLICT', 'weaker');
  await server.close();
  const error = await rejectsWith(connect(url.replace('//', '//me:secret@')), 'DISCONNECTED', 'ECONNREFUSED');
  expect(error.message).not.toContain('secret');

  const other = createServer((socket) => socket.on('error', String).resume().write('CONNECTED\nversion:1.2\n\n\0'));
  await once(other.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void other.close());
  await rejectsWith(
    connect(`stomp://127.0.0.1:${(other.address() as AddressInfo).port}`),
    'UNSUPPORTED',
    'not a spoolmq',
  );
});

test('a receive times out although the broker is silent, and takes nothing', async () => {
  const { local, remote, proxy, cut } = await start();
  const consumer = await remote.createSession('individual').createConsumer('q');
  proxy.isDroppingAnswers = true;
  await local.send('q', 'a');
  expect(await consumer.receive({ timeout: 10 })).toBeNull();
  expect(remote.errors).toEqual([]);
  await cut();
  expect((await consumer.receive())?.body).toBe('a');
}, 20_000);

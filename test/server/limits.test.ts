import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { bodies, collect, eventually, range } from '../support/messages.js';
import { rejectsWith } from '../support/temp.js';
import { connectForTest, startBroker } from './broker.js';
import { RawClient, frame } from './raw-client.js';

const q = { destination: '/queue/q' };

test('a frame past a limit ends its connection', async () => {
  const { client, url } = await startBroker({ limits: { frameBytes: 1000, headers: 10, headerBytes: 500 } });
  for (const [headers, cause] of [
    [{ 'content-length': 1001 }, '1000 bytes'],
    [{ long: 'x'.repeat(500) }, '500 bytes'],
    [Object.fromEntries(range(10).map((n) => [`h${n}`, n])), '10 lines'],
  ] as const) {
    const sender = await client();
    sender.write('SEND', { ...q, ...headers });
    await sender.expectFatal('MESSAGE_TOO_LARGE', cause);
  }
  const own = await connectForTest(url);
  await rejectsWith(own.send('q', 'x'.repeat(1000)), 'MESSAGE_TOO_LARGE', 'frameBytes');
  await own.send('q', 'fits');
  expect(own.warnings).toEqual([]);
});

test('connections are limited, and one that ends makes room', async () => {
  const { client, url } = await startBroker({ limits: { connections: 2 } });
  const [first] = [await client(), await client()];
  await rejectsWith(connect(url), 'BUSY', '2 connections');
  first.socket.destroy();
  await eventually(() => connectForTest(url));
});

test('a client that does not connect in time is dropped, whatever it has begun', async () => {
  const { port } = await startBroker({ limits: { connectTimeout: 100 } });
  const clients = await Promise.all(range(4).map(() => RawClient.open(port)));
  ['', '\n', 'CONNECT\nlogin:', 'GET / HTTP/1.1\r\n'].forEach((start, i) => clients[i].socket.write(start));
  await Promise.all(clients.map(({ closed }) => closed));
  expect(clients.flatMap(({ frames }) => frames).filter(({ command }) => command !== 'ERROR')).toEqual([]);
});

test('subscriptions, temporary queues and transactions are limited', async () => {
  const limits = { subscriptions: 1, transactions: 1, transactionBytes: 2000 };
  const { client, url } = await startBroker({ limits });
  const plain = await client();
  await plain.ok('SUBSCRIBE', { destination: '/temp-queue/a', id: 1 });
  await plain.refused('BUSY', '1 subscriptions', 'SUBSCRIBE', { ...q, id: 2 });
  await plain.refused('BUSY', '1 temporary queues', 'SEND', { ...q, 'reply-to': '/temp-queue/b' });
  await plain.ok('BEGIN', { transaction: 1 });
  await plain.refused('BUSY', '1 open transactions', 'BEGIN', { transaction: 2 });
  await plain.ok('SEND', { ...q, transaction: 1 }, 'x'.repeat(1000));
  await plain.refused('MESSAGE_TOO_LARGE', '2000', 'SEND', { ...q, transaction: 1 }, 'x'.repeat(1000));
  const own = await connectForTest(url);
  await own.listen('q', String);
  await rejectsWith(own.listen('q', String), 'BUSY', '1 consumers');
});

test('a client holds no more than heldBytes, and gets more once it acknowledges', async () => {
  const { client, url, local } = await startBroker({ limits: { heldBytes: 1000 } });
  const plain = await client();
  for (const to of ['q', 'q', 'own', 'own']) await local.send(to, 'x'.repeat(1000));
  await plain.ok('SUBSCRIBE', { ...q, id: 1, ack: 'client' });
  const { headers } = await plain.message();
  await plain.expectQuiet();
  await plain.ok('ACK', { id: headers.ack });
  await plain.message();

  const consumer = await (await connectForTest(url)).createSession('client').createConsumer('own');
  const first = await consumer.receive();
  await rejectsWith(consumer.receive(), 'BUSY', 'unacknowledged');
  await first!.ack();
  expect(await consumer.receive()).not.toBeNull();
});

test('a batch of large messages comes in small answers, with none touched that is left for the next', async () => {
  const { url, local } = await startBroker();
  const sizes = [1, ...range(5).map(() => 600_000)];
  await Promise.all(sizes.map((size) => local.send('q', Buffer.alloc(size))));
  const consumer = await (await connectForTest(url)).createSession('client').createConsumer<Buffer>('q');
  for (const expected of [sizes.slice(0, 3), sizes.slice(3, 5), sizes.slice(5)]) {
    const batch = await consumer.receiveBatch(100, { timeout: 0 });
    expect(batch.map(({ body, redelivered }) => redelivered || body.length)).toEqual(expected);
  }
});

test('a client that does not read is sent little, delays no other, and gets the rest when it reads again', async () => {
  const { client, local, row } = await startBroker();
  const [stalled, other] = [await client(), await client()];
  const body = 'x'.repeat(50_000);
  await stalled.ok('SUBSCRIBE', { ...q, id: 1 });
  stalled.socket.pause();
  await local.sendBatch(
    'q',
    range(800).map(() => ({ body })),
  );
  for (const word of ['a', 'b', 'c']) await other.sendAll('/queue/other', word);
  const { depth, inFlight } = (await row())!;
  expect(depth).toBeGreaterThan(400);
  expect(inFlight).toBeLessThan(20);
  stalled.socket.resume();
  await eventually(() => expect(stalled.frames.length).toBe(800));
});

test('a client that floods and never reads is no longer read from', async () => {
  const { client, row } = await startBroker();
  const [flooder, other] = [await client(), await client()];
  const count = 2000;
  const one = frame('SEND', { ...q, persistent: 'false', receipt: 'r'.repeat(50_000) });
  flooder.socket.pause();
  for (let i = 0; i < count; i++) flooder.socket.write(one);
  let [depth, unchanged] = [0, 0];
  while (unchanged < 20) {
    await other.sendAll('/queue/other', 'a');
    const now = (await row())?.depth ?? 0;
    [depth, unchanged] = [now, now === depth && now > 0 ? unchanged + 1 : 0];
  }
  expect(depth).toBeLessThan(count / 2);
});

test('a client that never acknowledges gets half of memoryBytes, and the next gets more once it leaves', async () => {
  const { client, local } = await startBroker({ limits: { memoryBytes: 4_000_000 } });
  await local.sendBatch(
    'q',
    range(100).map(() => ({ body: 'x'.repeat(100_000) })),
  );
  const held = async (hoarder: RawClient) => {
    for (let before = -1; hoarder.frames.length > before; await hoarder.sendAll('/queue/other', 'a'))
      before = hoarder.frames.length;
    return hoarder.frames.length;
  };
  const [first, second] = [await client(), await client()];
  await first.ok('SUBSCRIBE', { ...q, id: 1, ack: 'client' });
  await eventually(() => expect(first.frames.length).toBeGreaterThan(15));
  expect(await held(first)).toBeLessThan(21);
  await second.ok('SUBSCRIBE', { ...q, id: 1, ack: 'client' });
  await eventually(() => expect(second.frames.length).toBeGreaterThan(5));
  expect(await held(second)).toBeLessThan(13);
  first.socket.destroy();
  await eventually(() => expect(second.frames.length).toBeGreaterThan(15));
});

test('memory comes back from all that a connection has finished with', async () => {
  const { client, url } = await startBroker({ limits: { memoryBytes: 1_000_000 } });
  const [plain, own] = [await client(), await connectForTest(url)];
  const session = own.createSession('auto');
  const body = 'x'.repeat(100_000);
  for (const i of range(20)) {
    await plain.ok('SUBSCRIBE', { ...q, id: 1, ack: 'client' });
    await plain.ok('SUBSCRIBE', { destination: 'empty', id: 2, browser: 'true' });
    await plain.message();
    await plain.refused('INVALID_SELECTOR', 'position', 'SUBSCRIBE', {
      ...q,
      id: 3,
      selector: '=',
      browser: `${i % 2 > 0}`,
    });
    for (const end of ['ABORT', 'COMMIT']) {
      await plain.ok('BEGIN', { transaction: 1 });
      await plain.ok('SEND', { ...q, transaction: 1 }, body);
      await plain.ok(end, { transaction: 1 });
    }
    await plain.ok('ACK', { id: (await plain.message()).headers.ack });
    for (const id of [1, 2]) await plain.ok('UNSUBSCRIBE', { id });
    await own.sendBatch(
      'own',
      range(20).map(() => ({ body: i })),
    );
    await (await session.createConsumer('own')).close();
    await collect(session.browse('own'));
    expect(await own.admin.purge('own', { selector: 'TRUE' })).toBe(20);
    await (await client()).ok('DISCONNECT');
  }
});

test('a frame that does not fit memoryBytes is refused while it arrives', async () => {
  const sender = await (await startBroker({ limits: { memoryBytes: 2_000_000 } })).client();
  sender.socket.write(`SEND\ndestination:q\n\n${'x'.repeat(3_000_000)}`);
  await sender.expectFatal('BUSY', 'memoryBytes');
});

test('long text arrives unchanged, without a content-length unless it holds a NUL', async () => {
  const { client, local, browse } = await startBroker();
  const plain = await client();
  const text = '\uFEFF€😀'.repeat(5000);
  await plain.ok('SEND', q, text);
  await local.send('q', `${text}\0`);
  expect(bodies(await browse())).toEqual([text, `${text}\0`]);
  await plain.ok('SUBSCRIBE', { ...q, id: 1 });
  const seen = [await plain.message(), await plain.message()];
  expect(seen.map(({ body, headers }) => [body, headers['content-length'], headers['amq-msg-type']])).toEqual([
    [text, undefined, undefined],
    [`${text}\0`, '50001', 'text'],
  ]);
});

test('the LIKE searches of one connection are limited together, because one send may run them all', async () => {
  const { url } = await startBroker();
  const session = (await connectForTest(url)).createSession('auto');
  const open = () => session.createConsumer('q', { selector: `h LIKE '%${'_a'.repeat(1000)}%'` });
  const consumers = await Promise.all(range(16).map(open));
  await rejectsWith(open(), 'BUSY', 'LIKE searches');
  await session.createConsumer('q', { selector: "h LIKE '%a%'" });
  await consumers[0].close();
  await open();
});

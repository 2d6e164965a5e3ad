import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { type Connection, topic } from '../../src/index.js';
import { bodiesIn, newPath, ok, snapshot, spoolmq, storeWith, using } from './run.js';

test("a topic's history is browsed and exported, by offset too", async () => {
  const store = newPath();
  const entries = ['a', 'b', 'c', 'd'].map((body) => ({ body }));
  await using(store, (connection) => connection.sendBatch(topic('t'), entries), { policy: { retention: Infinity } });
  expect(await ok(['browse', store, 'topic:t', '--offset', '2-3'])).toBe('b\nc\n');
  expect(JSON.parse(await ok(['export', store, 'topic:t', '--offset', '4-']))).toMatchObject({ body: 'd' });
  expect(await ok(['receive', store, 'topic:t', '--all', '--start-at', '1h'])).toBe('a\nb\nc\nd\n');
  expect(await spoolmq(['browse', store, 'topic:absent'])).toMatchObject({ code: 1 });
});

test('a dry run changes no byte', async () => {
  const store = await storeWith(['a', 'b']);
  const before = snapshot(store);
  expect(await ok(['purge', store, 'q', '--dry-run'])).toBe('Would purge 2 messages from q.\n');
  expect(await ok(['redrive', store, 'q', '--dry-run'])).toBe('Would redrive 0 messages from q.\n');
  expect(snapshot(store)).toEqual(before);
});

test('--exec acknowledges only what its command succeeds for', async () => {
  const store = await storeWith(['good', 'bad', { n: 1 }], { policy: { maxDeliveries: 1 } });
  const command = 'body=$(cat); test "$body" != bad && echo "$SPOOLMQ_DELIVERY_COUNT $body"';
  const { code, stdout, stderr } = await spoolmq(['receive', store, 'q', '--exec', command]);
  expect({ code, stdout }).toEqual({ code: 1, stdout: '1 good\n1 {"n":1}\n' });
  expect(stderr).toContain('exited with 1');
  expect([await bodiesIn(store), await bodiesIn(store, 'DLQ.q')]).toEqual([[], ['bad']]);
  expect(await spoolmq(['receive', store, 'DLQ.q', '--exec', ' '])).toMatchObject({ code: 2 });
});

test('dump --json gives each entry as one object', async () => {
  const store = await storeWith(['text', Buffer.from([1, 2])]);
  const lines = (await ok(['dump', store, '--json'])).trimEnd().split('\n');
  const entries = lines.map((line) => JSON.parse(line));
  expect(entries.slice(0, 2)).toMatchObject([{ kind: 'store' }, { kind: 'segment', file: '0000000001.seg' }]);
  expect(entries.filter(({ type }) => type === 'message')).toMatchObject([
    { kind: 'record', destination: 'q', offset: 1, body: 'text' },
    { offset: 2, body: 'AQI=', types: [{ path: ['body'], type: 'bytes' }] },
  ]);
});

test('a dry run on a closed store leaves out what opening it would expire or drop', async () => {
  const store = newPath();
  const fill = async (connection: Connection) => {
    await connection.send('q', 'retained');
    await connection.admin.purge('q');
    await connection.send(topic('t'), 'retained');
    await connection.send('q', 'lasting');
    await connection.send('q', 'expiring', { ttl: 300 });
  };
  await using(store, fill, { policy: { retention: 300 }, policies: { q: { retention: 300 } } });
  await sleep(400);
  expect(await ok(['purge', store, 'q', '--dry-run'])).toMatch('Would purge 1 message ');
  expect(await ok(['move', store, 'q', 'r', '--dry-run'])).toMatch('Would move 1 message ');
  expect(await ok(['replay', store, 'q', '--since', '1h', '--dry-run'])).toMatch('Would replay 0 messages ');
  expect(await ok(['purge', store, 'topic:t', '--dry-run'])).toMatch('Would purge 0 retained messages ');
});

test('a dry run on a closed store fails at a taken key, and changes no byte', async () => {
  const store = newPath();
  const fill = async (connection: Connection) => {
    await connection.send('q', 'purged', { key: 'k' });
    await connection.admin.purge('q');
    for (const to of ['q', 'r']) await connection.send(to, 'waiting', { key: 'k' });
  };
  await using(store, fill, { policies: { q: { retention: Infinity } } });
  const before = snapshot(store);
  const refused = { code: 1, stderr: expect.stringMatching(/CONFLICT: .* 0 would be .*, and 1 would stay/) };
  expect(await spoolmq(['move', store, 'q', 'r', '--dry-run'])).toMatchObject(refused);
  expect(await spoolmq(['replay', store, 'q', '--since', '1h', '--dry-run'])).toMatchObject(refused);
  expect(snapshot(store)).toEqual(before);
});

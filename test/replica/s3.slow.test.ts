import { once } from 'node:events';
import { readFileSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { bridge } from '../../src/bridge/index.js';
import { serveConsole } from '../../src/console/index.js';
import { type Connection, type ConnectOptions, connect } from '../../src/index.js';
import { openS3Bucket } from '../../src/replica/bucket/s3-bucket.js';
import { BucketClient } from '../../src/replica/bucket/bucket-client.js';
import { nodeClock } from '../../src/platform/node-clock.js';
import { bodiesIn, eventually, launch, newPath, numbered, ok, spoolmq, start, using } from '../cli/run.js';
import { halt } from '../support/halt.js';
import { freePort } from '../support/ports.js';
import { S3Proxy } from '../support/s3-proxy.js';
import { ACCESS_KEY, BUCKET, S3Server, SECRET_KEY, useEndpoint } from '../support/s3.js';
import { sendAll, sendEach, shown, texts } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';
import { machineLossTests } from './machine-loss.js';

const HOLDER = fileURLToPath(new URL('fixtures/holder.js', import.meta.url));
const LEASE = 1500;

let s3: S3Server;
let proxy: S3Proxy;

beforeAll(async () => {
  s3 = await S3Server.seaweedFs();
  proxy = await S3Proxy.start(s3.port);
}, 900_000);
afterEach(() => {
  proxy.hook = undefined;
  useEndpoint(s3.endpoint);
});
afterAll(() => Promise.all([proxy?.stop(), s3?.stop()]));

async function open(directory: string, options: ConnectOptions): Promise<Connection> {
  const connection = await connect(directory, options);
  onTestFinished(() => connection.close({ timeout: 0 }).catch(() => {}));
  return connection.on('error', () => {}).on('warning', () => {});
}

function viaProxy(url = s3.newUrl(), lease = LEASE) {
  return { url, endpoint: proxy.endpoint, lease };
}

test('a store gains a replica, and another directory takes it over, through refusals and lost replies', async () => {
  const [first, replica] = [newPath(), viaProxy(s3.newUrl('ordres à/a+b%20c'))];
  const large = Buffer.alloc(9 * 2 ** 20, 'large');
  await using(first, (connection) => sendAll(connection, 'q', [large, ...texts(100, 1000)]), { segmentBytes: 2 ** 20 });
  const mishaps = [
    { status: 503, code: 'SlowDown' },
    'lose-reply',
    { status: 409, code: 'ConditionalRequestConflict' },
    'drop',
  ];
  let requests = 0;
  proxy.hook = () => (++requests % 5 === 0 ? mishaps[(requests / 5) % 4] : undefined);
  const storeId = await using(first, (holder) => sendEach(holder, 'q', numbered(10)).then(() => holder.storeId), {
    replica,
  });

  const next = await open(newPath(), { replica });
  const [body, ...rest] = await shown<Buffer>(next, 'q');
  expect([next.storeId, large.equals(body), rest]).toEqual([storeId, true, [...texts(100, 1000), ...numbered(10)]]);
  await next.admin.purge('q');
  await next.admin.compact();
  expect((await s3.list(replica.url)).reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThan(50_000);
  for (const name of readdirSync(first)) expect(readFileSync(join(first, name), 'latin1')).not.toMatch(/dummy-/);
});

test('listings and deletions go on past 1,000 objects', async () => {
  const url = s3.newUrl();
  const client = new BucketClient(await openS3Bucket({ url }), url, nodeClock);
  const keys = numbered(1010, 4).map((number) => `log/${number}`);
  for (let i = 0; i < keys.length; i += 50)
    await Promise.all(keys.slice(i, i + 50).map((key) => client.create(key, Buffer.of(1))));
  const listed: string[] = [];
  for await (const { key } of client.list('log/', keys[2])) listed.push(key);
  expect(listed).toEqual(keys.slice(3));
  await client.delete(keys);
  expect(await s3.list(url)).toEqual([]);
});

test('a bucket that is missing, unreachable or refuses access is an error that shows no credentials', async () => {
  const url = s3.newUrl();
  const fails = async (replica: ConnectOptions['replica'], code: Parameters<typeof rejectsWith>[1]) => {
    const directory = newPath();
    const error = await rejectsWith(connect(directory, { replica }), code, 's3://');
    expect(inspect(error, { depth: Infinity })).not.toMatch(new RegExp(`${ACCESS_KEY}|${SECRET_KEY}|wrong-secret`));
    expect(readdirSync(directory)).toEqual(['lock']);
  };
  await fails('s3://no-such-bucket/store', 'NOT_FOUND');
  await fails({ url, endpoint: `http://127.0.0.1:${await freePort()}` }, 'IO_FAILED');
  proxy.hook = () => ({ status: 200, body: '<html>Welcome</html>' });
  await fails(viaProxy(url), 'IO_FAILED');
  proxy.hook = () => ({ status: 403, code: 'AccessDenied' });
  await fails(viaProxy(url), 'UNAUTHORIZED');
  process.env.AWS_SECRET_ACCESS_KEY = 'wrong-secret';
  await fails(url, 'UNAUTHORIZED');
});

test('a service that lets several conditional writes win is refused', async () => {
  // It is right for writes in sequence. One that overlaps another to the same key is accepted too.
  const underWay = new Set<string>();
  proxy.hook = ({ method, url }, response) => {
    if (method !== 'PUT') return undefined;
    if (underWay.has(url)) return { status: 200, headers: { ETag: '"1"' }, body: '' };
    underWay.add(url);
    response.on('finish', () => underWay.delete(url));
    return undefined;
  };
  const replica = viaProxy();
  await rejectsWith(connect(newPath(), { replica }), 'UNSUPPORTED', /not atomic/);
  expect(await s3.list(replica.url)).toEqual([]);
});

test('lag shows in /metrics and never fails /healthz, and FENCED does', async () => {
  const replica = viaProxy();
  const holder = await open(newPath(), { replica });
  const web = await serveConsole(holder, { port: 0 });
  onTestFinished(() => web.close());
  const get = (path: string) => fetch(`http://127.0.0.1:${web.port}${path}`);
  expect(await (await get('/metrics')).text()).toMatch(/^spoolmq_replica_lag_bytes 0$/m);

  proxy.hook = () => ({ status: 503, code: 'SlowDown' });
  const sending = rejectsWith(holder.send('q', 'waits'), 'FENCED');
  await once(holder, 'warning');
  const metrics = await (await get('/metrics')).text();
  for (const line of [
    /^spoolmq_replica_lag_seconds [\d.]*[1-9]/m,
    /^spoolmq_replica_lag_bytes [1-9]/m,
    /^spoolmq_replica_failing 1$/m,
  ]) {
    expect(metrics).toMatch(line);
  }
  await open(newPath(), { replica: { url: replica.url, lease: LEASE } });
  expect((await get('/healthz')).status).toBe(200);
  proxy.hook = undefined;
  await sending;
  const health = await get('/healthz');
  expect([health.status, await health.json()]).toEqual([503, { status: 'failed', code: 'FENCED' }]);
});

test('a bridge ends with FENCED, and its successor doubles nothing', async () => {
  const replica = viaProxy();
  const [source, target] = [await open(newPath(), { replica }), await open(newPath(), {})];
  await sendAll(source, 'out', numbered(20));
  proxy.hook = () => 'drop';
  const moving = await bridge({ connection: source, from: 'out' }, { connection: target, to: 'in' });
  const next = await open(newPath(), { replica: { url: replica.url, lease: LEASE } });
  proxy.hook = undefined;
  expect(await moving.stopped).toMatchObject({ code: 'FENCED' });
  const again = await bridge({ connection: next, from: 'out' }, { connection: target, to: 'in' });
  await eventually(async () => expect(await shown(next, 'out')).toEqual([]));
  await again.close();
  expect(await shown(target, 'in')).toEqual(numbered(20));
});

describe('with share: true', () => {
  async function startHolder(directory: string, replica: object) {
    const holder = launch(process.execPath, [HOLDER, JSON.stringify([directory, { replica, share: true }])]);
    await holder.printed('open');
    return holder;
  }

  test('another process of the machine takes over at once, and goes on replicating', async () => {
    const [directory, replica] = [newPath(), { url: s3.newUrl(), lease: 60_000 }];
    const holder = await startHolder(directory, replica);
    await rejectsWith(connect(directory, { share: true, replica: s3.newUrl() }), 'CONFLICT');
    const attached = await open(directory, { share: true });
    await attached.send('q', 'before');
    expect((await attached.admin.stats()).replica).toEqual({ lagMs: 0, lagBytes: 0 });
    holder.child.kill('SIGKILL');
    await holder.done;
    await attached.send('q', 'after', { dedupId: 'after' });
    await attached.close();
    expect(await using(newPath(), (next) => shown(next, 'q'), { replica })).toEqual(['before', 'after']);
  });

  test('a holder that closes leaves the replica to an attached process, and not to a standby', async () => {
    const [directory, replica] = [newPath(), { url: s3.newUrl(), lease: 60_000 }];
    const holder = await startHolder(directory, replica);
    const attached = await open(directory, { share: true });
    holder.child.kill('SIGTERM');
    await holder.printed('closed');
    await attached.send('q', 'here', { dedupId: 'here' });
    const log = (await s3.list(replica.url)).filter(({ key }) => key.includes('/log/'));
    for (const { key } of log) {
      expect(await (await s3.send('GetObject', { Key: key })).Body.transformToString()).toContain('"status":"open"');
    }
  });

  test('the holder and the attached processes are fenced together', async () => {
    const [directory, replica] = [newPath(), { url: s3.newUrl(), lease: 2 * LEASE }];
    const holder = await startHolder(directory, replica);
    const attached = await open(directory, { share: true });
    const failed = once(attached, 'error');
    await halt(holder.child);
    const next = await open(newPath(), { replica, share: true });
    holder.child.kill('SIGCONT');
    await holder.printed('FENCED');
    expect(await failed).toMatchObject([{ code: 'FENCED' }]);
    await rejectsWith(connect(directory, { share: true }), 'LOCKED', replica.url);
    await next.send('q', 'still mine');
  });
});

test('the commands serve with a replica, take over, restore a copy and verify', async () => {
  const [url, first, second, copy] = [s3.newUrl(), newPath(), newPath(), newPath()];
  const serve = (directory: string) =>
    start(['serve', directory, '--port', '0', '--replica', url, '--lock-timeout', '2m']);
  const holder = serve(first);
  const [address] = (await holder.printed('Listening')).match(/stomp:\S+/)!;
  await ok(['send', address, 'q'], 'one');
  expect(await ok(['stats', address])).toContain('Replica: up to date.');
  const standby = serve(second);
  expect(await ok(['restore', url, copy])).toBe(`Restored to ${copy}.\n`);
  holder.child.kill('SIGTERM');
  await standby.printed('Listening');
  standby.child.kill('SIGTERM');
  expect(await Promise.all([holder.done, standby.done])).toMatchObject([{ code: 0 }, { code: 0 }]);
  await ok(['send', second, 'q'], 'two');
  rmSync(second, { recursive: true });
  expect(await ok(['verify', url])).toMatch(/^OK: .* 2 messages waiting/);
  expect(await bodiesIn(copy)).toEqual(['one']);

  const [{ key }] = await s3.list(url);
  await s3.send('DeleteObject', { Key: key });
  const named = expect.stringContaining(`s3://${BUCKET}/${key}`);
  expect(await spoolmq(['verify', url])).toMatchObject({ code: 1, stdout: named });
  expect(await spoolmq(['restore', url, newPath()])).toMatchObject({ code: 1, stderr: named });
});

describe('with PostgreSQL', () => machineLossTests(() => s3));

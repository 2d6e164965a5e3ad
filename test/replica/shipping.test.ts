import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { connectOn } from '../../src/connect/connect.js';
import { ignore } from '../../src/model/errors.js';
import { drained, sendAll, sendEach, shown, texts } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';
import { LEASE, URL, onSite } from './site.js';

const WEAK = { fsync: { interval: 1000 } };
const away = () => ({ reply: 'unreachable' as const });

describe('shipping', () => {
  test('a send takes one round trip, and many sends share one object', () =>
    onSite({}, async (site) => {
      site.bucket.latencyMs = 10;
      const connection = await site.host('a').open();
      await connection.send('q', 'first');
      const alone = await site.time(() => connection.send('q', 'alone'));
      expect([alone >= 20, alone < 22]).toEqual([true, true]);
      site.bucket.requests.length = 0;
      await sendAll(connection, 'q', texts(4096, 100));
      expect(site.bucket.requests).toHaveLength(1);
    }));

  test('an existing store is in the bucket when connect resolves, under the same id', () =>
    onSite({ segmentBytes: 4096 }, async (site) => {
      const a = site.host('a');
      await a.use((connection) => sendEach(connection, 'q', texts(50, 300)), { replica: undefined });
      const { storeId } = await a.open();
      a.lose();
      const b = await site.host('b').open();
      expect([b.storeId, await shown(b, 'q')]).toEqual([storeId, texts(50, 300)]);
    }));

  test('a store of format 1 gains a replica, and is restored whole', () =>
    onSite({}, async (site) => {
      const fixture = join(import.meta.dirname, '../fixtures/format-1');
      site.host('a').setFiles(new Map(readdirSync(fixture).map((name) => [name, readFileSync(join(fixture, name))])));
      const depthsOn = (name: string) =>
        site.host(name).use(async ({ admin }) => (await admin.stats()).queues.map(({ name, depth }) => [name, depth]));
      const depths = await depthsOn('a');
      expect(depths.some(([, depth]) => depth !== 0)).toBe(true);
      expect(await depthsOn('b')).toEqual(depths);
    }));

  test('a first upload that outlasts the lease keeps a standby out', () =>
    onSite({ segmentBytes: 4096 }, async (site) => {
      const a = site.host('a');
      await a.use((connection) => sendEach(connection, 'q', texts(200, 300)), { replica: undefined });
      site.bucket.hook = ({ kind, key }) =>
        kind === 'create' && key.startsWith('base/') ? { landsAfter: 2000 } : undefined;
      const opening = a.open();
      await site.sleep(500);
      await rejectsWith(site.host('b').open({ lockTimeout: 2 * LEASE }), 'LOCKED');
      await opening;
    }));

  test('under a weak policy calls resolve at local speed, and the bucket follows within the interval', () =>
    onSite({ fsync: { interval: 300 } }, async (site) => {
      const connection = await site.host('a').open();
      await connection.send('q', 'first');
      expect(await site.time(() => connection.send('q', 'quick'))).toBeLessThan(1);
      await site.sleep(100);
      expect((await connection.admin.stats()).replica).toEqual({
        lagMs: expect.closeTo(100, -1),
        lagBytes: expect.any(Number),
      });
      await site.sleep(220);
      site.host('a').lose();
      expect(await shown(await site.host('b').open(), 'q')).toEqual(['first', 'quick']);
    }));

  test('a prepare waits for the bucket under every policy', () =>
    onSite({ fsync: 'never' }, async (site) => {
      const connection = await site.host('a').open();
      await connection.send('q', 'first');
      const session = connection.createSession('transacted');
      await session.send('q', 'prepared');
      await session.prepare('xid');
      site.host('a').lose();
      expect(await (await site.host('b').open()).xa.recover()).toEqual(['xid']);
    }));

  test('an idle holder makes three requests per lease, and keeps no process alive', () =>
    onSite({}, async (site) => {
      await site.host('a').open();
      await site.sleep(LEASE);
      site.bucket.requests.length = 0;
      await site.sleep(10 * LEASE);
      expect(site.bucket.requests.length).toBeOneOf([29, 30, 31]);
      expect(site.machine.clock.keptAlive).toBe(false);
    }));

  test('the bucket follows live data, and never has 1,000 log objects', () =>
    onSite({ segmentBytes: 65_536 }, async (site) => {
      site.bucket.pageSize = 1000;
      const connection = await site.host('a').open();
      await connection.send('kept', 'stays');
      for (let round = 0; round < 20; round++) {
        await sendAll(connection, 'q', texts(100, 1000));
        await connection.admin.purge('q');
      }
      await connection.admin.compact();
      expect(site.bucket.bytes).toBeLessThan(20_000);
      let most = 0;
      for (let i = 0; i < 1100; i++)
        most = Math.max(most, await site.sleep(LEASE / 3).then(() => site.bucket.objects.size));
      expect(most).toBeLessThan(1000);
      site.host('a').lose();
      expect(await shown(await site.host('b').open(), 'kept')).toEqual(['stays']);
    }));

  test('short runs also get a base, and upload no sealed segment twice', () =>
    onSite({ segmentBytes: 16_384 }, async (site) => {
      site.bucket.pageSize = 1000;
      const a = site.host('a');
      await a.use((connection) => sendEach(connection, 'kept', texts(100, 1000)), { replica: undefined });
      await a.use(async () => {});
      const first = site.bucket.keys('base/');
      for (let run = 0; run < 8; run++) await a.use((connection) => sendEach(connection, 'q', texts(100, 1)));
      expect(site.bucket.keys('log/').length).toBeLessThan(200);
      expect(site.bucket.keys('base/').filter((key) => first.includes(key)).length).toBeGreaterThan(10);
    }));

  test('what a full disk refused never reaches the bucket', () =>
    onSite({}, async (site) => {
      const { drive } = site.machine;
      const connection = await site.host('a').open();
      await connection.send('q', 'before');
      drive.capacityBlocks = drive.usedBlocks;
      await rejectsWith(connection.send('q', 'x'.repeat(100_000)), 'STORE_FULL');
      drive.capacityBlocks = Infinity;
      await connection.admin.compact();
      await connection.send('q', 'after');
      site.host('a').lose();
      expect(await shown(await site.host('b').open(), 'q')).toEqual(['before', 'after']);
    }));

  test('a full disk still opens and drains', () =>
    onSite({}, async (site) => {
      const { drive } = site.machine;
      await site.host('a').use((connection) => sendAll(connection, 'q', texts(10, 100)));
      drive.capacityBlocks = drive.usedBlocks;
      expect(await site.host('a').use((connection) => drained(connection, 'q'))).toEqual(texts(10, 100));
    }));

  test('local damage does not replace the sound copy in the bucket', () =>
    onSite({ segmentBytes: 4096 }, async (site) => {
      const a = site.host('a');
      const connection = await a.open();
      await sendEach(connection, 'q', texts(30, 300));
      site.machine.drive.overwrite(`${a.directory}/0000000001.seg`, Buffer.from('rot'), 2000);
      await sendEach(connection, 'other', texts(800, 1));
      expect(a.warnings).toEqual([
        expect.stringMatching(/new base snapshot could not be uploaded.*0000000001\.seg is damaged/),
      ]);
      a.lose();
      expect(await shown(await site.host('b').open(), 'q')).toEqual(texts(30, 300));
    }));

  test.each(['busy', 'unreachable', 'none'] as const)(
    'after a write that landed with the reply %s, it counts once',
    (reply) =>
      onSite({}, async (site) => {
        const connection = await site.host('a').open();
        site.bucket.hook = () => ((site.bucket.hook = undefined), { reply, landsAfter: 1 });
        await sendEach(connection, 'q', ['one', 'two']);
        site.host('a').lose();
        expect(await shown(await site.host('b').open(), 'q')).toEqual(['one', 'two']);
      }),
  );
});

describe('an outage', () => {
  test.each(['unreachable', 'busy', 'denied', 'none'] as const)('with the reply %s is a slow disk', (reply) =>
    onSite({}, async (site) => {
      const a = site.host('a');
      const connection = await a.open();
      site.bucket.hook = () => ({ reply });
      const sending = connection.send('q', 'waits');
      expect(await site.isPendingAfter(60_000, sending)).toBe(true);
      expect(site.machine.clock.keptAlive).toBe(true);
      const { lagMs, lagBytes, error } = (await connection.admin.stats()).replica!;
      expect([lagMs >= 60_000, lagBytes > 0, error]).toEqual([true, true, expect.stringContaining(URL)]);
      expect(a.warnings).toEqual([expect.stringMatching(/not taking writes/)]);
      site.bucket.hook = undefined;
      await sending;
      expect((await connection.admin.stats()).replica).toEqual({ lagMs: 0, lagBytes: 0 });
      expect([await shown(connection, 'q'), a.errors]).toEqual([['waits'], []]);
    }),
  );

  test('is reported when each write takes longer than the lease', () =>
    onSite({ replica: { url: URL, lease: 200 } }, async (site) => {
      const connection = await site.host('a').open();
      site.bucket.hook = () => ({ landsAfter: 300 });
      const sending = connection.send('q', 'waits');
      expect(await site.isPendingAfter(5000, sending)).toBe(true);
      expect(site.host('a').warnings).toEqual([expect.stringMatching(/longer than the lease/)]);
      site.bucket.hook = undefined;
      await sending;
    }));

  test('leaves at most 16 MiB confirmed and unshipped, and then calls wait and are refused', () =>
    onSite({ ...WEAK, replica: { url: URL, lease: 3_600_000 } }, async (site) => {
      const connection = await site.host('a').open();
      await connection.send('q', 'first');
      site.bucket.hook = away;
      const body = Buffer.alloc(2 ** 20);
      let confirmed = 0;
      while (!(await site.isPendingAfter(10, connection.send('q', body)))) confirmed++;
      expect(confirmed).toBe(15);
      const calls = Array.from({ length: 300 }, () => connection.send('q', body));
      await rejectsWith(Promise.all(calls), 'BUSY');
    }));

  test('confirms nothing after the lease, not even a repeat or a send that is not persistent', () =>
    onSite(WEAK, async (site) => {
      const connection = await site.host('a').open();
      await connection.send('q', 'first', { dedupId: 'key' });
      site.bucket.hook = away;
      await connection.send('q', 'within the lease');
      await site.sleep(LEASE);
      const options = [{}, { dedupId: 'key' }, { persistent: false }, { dedupId: 'key', persistent: false }];
      const calls = options.toReversed().map((option) => connection.send('q', 'late', option));
      expect(await site.isPendingAfter(LEASE, Promise.race(calls))).toBe(true);
      site.bucket.hook = undefined;
      await Promise.all(calls);
    }));

  test.each([
    ['within the lease', undefined, LEASE],
    ['by its timeout', { timeout: 500 }, 500],
  ])('ends a close %s, and the directory has the rest', (_name, wait, limit) =>
    onSite(WEAK, async (site) => {
      const connection = await site.host('a').open();
      await connection.send('q', 'first');
      await connection.listen('other', () => {});
      site.bucket.hook = away;
      await connection.send('q', 'unshipped');
      const waiting = rejectsWith(connection.xa.recover(), 'IO_FAILED');
      const took = await site.time(() =>
        rejectsWith(connection.close(wait), 'IO_FAILED', /did not finish before the store closed/),
      );
      expect([took >= limit, took < limit + 100]).toEqual([true, true]);
      await waiting;
      site.bucket.hook = undefined;
      await site.host('a').open();
      site.host('a').lose();
      expect(await shown(await site.host('b').open(), 'q')).toEqual(['first', 'unshipped']);
    }),
  );

  test('ends the close of one connection, and leaves the store to another', () =>
    onSite({}, async (site) => {
      const [first, second] = [await site.host('a').open(), await site.host('a').open()];
      site.bucket.hook = away;
      const sending = first.send('q', 'waits');
      await rejectsWith(first.close(), 'IO_FAILED');
      site.bucket.hook = undefined;
      await sending;
      expect(await shown(second, 'q')).toEqual(['waits']);
    }));

  test('is not assumed by a close with no time, while the bucket answers', () =>
    onSite(WEAK, async (site) => {
      const connection = await site.host('a').open();
      await sendEach(connection, 'q', ['one', 'two']);
      await connection.close({ timeout: 0 });
      expect(await shown(await site.host('b').open(), 'q')).toEqual(['one', 'two']);
    }));
});

describe('the option', () => {
  test('is kept, so an open without it replicates, or fails before it writes', () =>
    onSite({}, async (site) => {
      const a = site.host('a');
      await a.use(async () => {});
      await a.use((connection) => connection.send('q', 'kept'), { replica: undefined });
      const files = a.files();
      site.bucket.hook = away;
      await rejectsWith(a.open({ replica: undefined }), 'IO_FAILED', URL);
      expect(a.files()).toEqual(files);
      site.bucket.hook = undefined;
      expect(await shown(await site.host('b').open(), 'q')).toEqual(['kept']);
    }));

  test('cannot name another URL, whether the store is open or closed', () =>
    onSite({}, async (site) => {
      const a = site.host('a');
      const connection = await a.open();
      await (await a.open({ replica: `${URL}/` })).close();
      for (const replica of ['s3://bucket/other', null]) await rejectsWith(a.open({ replica }), 'CONFLICT');
      await connection.close();
      await rejectsWith(a.open({ replica: 's3://bucket/other' }), 'CONFLICT', URL);
      await site.host('b').open({ replica: undefined });
      await rejectsWith(site.host('b').open(), 'CONFLICT', /without a replica/);
    }));

  test("is removed by null, only in the holder's directory, and the replica is then retired", () =>
    onSite({}, async (site) => {
      const [a, b] = [site.host('a'), site.host('b')];
      await a.use((connection) => connection.send('q', 'one'));
      await b.use(async () => {});
      await rejectsWith(a.open({ replica: null }), 'CONFLICT', /not the last/);
      await b.use((connection) => connection.send('q', 'two'), { replica: null });
      for (const host of [a, b, site.host('c')]) await rejectsWith(host.open(), 'CONFLICT', /retired/);
      site.bucket.hook = away;
      const connection = await b.open({ replica: undefined });
      expect([await shown(connection, 'q'), (await connection.admin.stats()).replica]).toEqual([
        ['one', 'two'],
        undefined,
      ]);
    }));

  test('is not kept by a store that loses the race for an empty prefix', () =>
    onSite({}, async (site) => {
      const [a, b] = [site.host('a'), site.host('b')];
      await a.use((connection) => connection.send('q', 'mine'), { replica: undefined });
      site.bucket.hook = ({ from, kind, key }) =>
        from === 'a' && kind === 'create' && key.startsWith('log/') ? { landsAfter: 1000 } : undefined;
      await Promise.all([rejectsWith(a.open(), 'CONFLICT', /different stores/), b.open()]);
      expect(await shown(await a.open({ replica: undefined }), 'q')).toEqual(['mine']);
    }));

  test('is removed by null if another store took the prefix after a first upload had failed', () =>
    onSite({}, async (site) => {
      const [a, b] = [site.host('a'), site.host('b')];
      await a.use((connection) => connection.send('q', 'mine'), { replica: undefined });
      site.bucket.hook = ({ kind, key }) => (kind === 'create' && key.startsWith('base/') ? away() : undefined);
      await rejectsWith(a.open(), 'IO_FAILED');
      site.bucket.hook = undefined;
      const other = await b.open();
      await rejectsWith(a.open(), 'CONFLICT', /different stores/);
      expect(await shown(await a.open({ replica: null }), 'q')).toEqual(['mine']);
      await other.send('q', 'still the holder');
    }));

  test('is not in a backup', () =>
    onSite({}, async (site) => {
      await site.host('a').use(({ admin }) => admin.backup(site.host('b').directory));
      site.bucket.hook = away;
      await site.host('b').use((connection) => connection.send('q', 'local'), { replica: undefined });
      expect([...site.host('b').files().keys()]).not.toContain('replica');
    }));

  test('waits for a service that stalls at the first writes to a bucket, but not for ever', () =>
    onSite({}, async (site) => {
      let stallsUntil = Infinity;
      site.bucket.hook = ({ kind }) => (kind === 'create' && site.now < stallsUntil ? { reply: 'none' } : undefined);
      await rejectsWith(site.host('a').open(), 'IO_FAILED', /no answer/);
      stallsUntil = site.now + 25_000;
      await site.host('a').open();
    }));

  test('refuses a service whose conditional writes are not atomic, and leaves nothing', () =>
    onSite({}, async (site) => {
      site.bucket.isAtomic = false;
      await rejectsWith(site.host('a').open(), 'UNSUPPORTED', /not atomic/);
      expect([site.bucket.keys(), site.host('a').files().size]).toEqual([[], 0]);
    }));

  test.each([
    'bucket/prefix',
    's3://',
    's3://key:secret@bucket/prefix',
    's3://bucket/prefix?token=secret',
    's3://bucket//prefix',
    's3://bucket/a/../b',
    `s3://bucket/${'x'.repeat(1000)}`,
    '',
    false,
    {},
    { url: URL, endpoint: 'http://key:secret@127.0.0.1' },
    { url: URL, endpoint: '127.0.0.1:9000' },
    { url: URL, lease: 0 },
    { url: URL, secretAccessKey: 'secret' },
  ])('%j is refused, and no secret is repeated', (replica) =>
    onSite({}, async (site) => {
      const { message } = await rejectsWith(site.host('a').open({ replica: replica as string }), 'INVALID_ARGUMENT');
      expect([message, site.bucket.requests]).toEqual([expect.not.stringMatching(/secret\b/), []]);
    }),
  );

  test('is only for directories', () =>
    onSite({}, (site) => rejectsWith(connectOn(site.host('a').platform, ':memory:', { replica: URL }), 'UNSUPPORTED')));
});

test('an open that cannot read all of its unshipped segments leaves a replica that restores', async () => {
  const sent = texts(6, 700);
  let hasFailed = true;
  for (let readsLeft = 0; hasFailed; readsLeft++) {
    await onSite({ segmentBytes: 1024, fsync: 'never' }, async (site) => {
      const host = site.host('a');
      const connection = await host.open();
      await connection.send('q', 'shipped');
      await site.sleep(LEASE);
      site.bucket.hook = () => ({ reply: 'unreachable' });
      await sendEach(connection, 'q', sent);
      host.process.kill();
      site.bucket.hook = undefined;
      let reads = 0;
      site.machine.drive.hook = ({ kind, path }) =>
        kind === 'read' && path.endsWith('.seg') && reads++ === readsLeft ? { error: 'EIO' } : undefined;
      await host.open().then((reopened) => reopened.close(), ignore);
      site.machine.drive.hook = undefined;
      hasFailed = reads > readsLeft;
      const restored = await site.host('b').use((other) => shown(other, 'q'));
      expect([['shipped'], ['shipped', ...sent]]).toContainEqual(restored);
    });
  }
});

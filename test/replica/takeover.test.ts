import { describe, expect, test } from 'vitest';
import type { Connection } from '../../src/index.js';
import { browse, sendAll, sendEach, shown, texts } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';
import { LEASE, URL, onSite } from './site.js';

const STANDBY = { lockTimeout: Infinity };

/** Has the holder name a new base, and delete the log objects before it. */
async function cleanUp(connection: Connection): Promise<void> {
  await sendAll(connection, 'filler', texts(10, 100));
  await connection.admin.purge('filler');
  await connection.admin.compact();
}

describe('a standby', () => {
  test('waits while the holder lives, and takes over at once when it closes', () =>
    onSite({}, async (site) => {
      const holder = await site.host('a').open();
      const standby = site.host('b').open(STANDBY);
      expect(await site.isPendingAfter(20 * LEASE, standby)).toBe(true);
      await holder.send('q', 'last');
      await holder.close();
      expect(await site.time(() => standby)).toBeLessThan(500);
      expect([(await standby).storeId, await shown(await standby, 'q')]).toEqual([holder.storeId, ['last']]);
    }));

  test('takes over soon from a holder that closes, though a clean-up has deleted the object that it waits for', () =>
    onSite({ replica: { url: URL, lease: 60_000 } }, async (site) => {
      const [holder, b] = [await site.host('a').open(), site.host('b')];
      const standby = b.open(STANDBY);
      await site.sleep(1000);
      b.suspend();
      await cleanUp(holder);
      await holder.close();
      b.resume();
      expect(await site.time(() => standby)).toBeLessThan(2000);
    }));

  test.each(['a segment is missing', 'its journal cannot be written'])(
    'takes over from a holder that restarts again and again, because %s',
    (fault) =>
      onSite({}, async (site) => {
        const a = site.host('a');
        const holder = await a.open();
        await holder.send('q', 'kept');
        await cleanUp(holder);
        const standby = site.host('b').open(STANDBY);
        await site.sleep(LEASE);
        a.kill();
        const sealed = [...a.files().keys()].filter((name) => name.endsWith('.seg')).sort()[0];
        if (fault === 'a segment is missing') site.machine.drive.delete(`${a.directory}/${sealed}`);
        else {
          site.machine.drive.hook = ({ kind, path }) =>
            kind === 'write' && path.startsWith(a.directory) && path.endsWith('.seg') ? { error: 'EIO' } : undefined;
        }
        for (let restarts = 0; restarts < 10 && (await site.isPendingAfter(LEASE / 3, standby)); restarts++) {
          await expect(a.open()).rejects.toMatchObject({ code: expect.stringMatching(/CORRUPT|IO_FAILED|LOCKED/) });
          a.kill();
        }
        expect(await site.isPendingAfter(0, standby)).toBe(false);
        expect(await shown(await standby, 'q')).toEqual(['kept']);
      }),
  );

  test.each([
    [LEASE, 1000, LEASE],
    [1000, LEASE, LEASE],
  ])('takes over from a dead holder with a lease of %i, its own being %i, after %i', (held, own, expected) =>
    onSite({}, async (site) => {
      await site.host('a').open({ replica: { url: URL, lease: held } });
      site.host('a').lose();
      const took = await site.time(() => site.host('b').open({ replica: { url: URL, lease: own } }));
      expect([took >= expected, took < expected + 500]).toEqual([true, true]);
    }),
  );

  test.each([0, 5000])('fails with LOCKED after a lockTimeout of %i, and changes nothing', (lockTimeout) =>
    onSite({}, async (site) => {
      const holder = await site.host('a').open();
      const took = await site.time(() => rejectsWith(site.host('b').open({ lockTimeout }), 'LOCKED', URL));
      expect([took >= lockTimeout, took < Math.max(lockTimeout, LEASE / 3) + 400]).toEqual([true, true]);
      expect(site.host('b').files().size).toBe(0);
      await holder.send('q', 'still mine');
    }),
  );

  test('does not take an outage of the bucket for the death of the holder', () =>
    onSite({}, async (site) => {
      const holder = await site.host('a').open();
      const standby = site.host('b').open(STANDBY);
      await site.sleep(LEASE);
      for (const ms of [2 * LEASE, 20 * LEASE]) {
        site.bucket.hook = () => ({ reply: 'busy' });
        await site.sleep(ms);
        site.bucket.hook = undefined;
        expect(await site.isPendingAfter(2 * LEASE, standby)).toBe(true);
      }
      await holder.send('q', 'still mine');
    }));

  test('loses a race with another, and goes back to watching', () =>
    onSite({}, async (site) => {
      await site.host('a').open();
      site.host('a').lose();
      const standbys = ['b', 'c'].map((name) => site.host(name).open(STANDBY));
      const winner = await Promise.race(standbys);
      expect(await site.isPendingAfter(5 * LEASE, Promise.all(standbys))).toBe(true);
      await winner.close();
      await Promise.all(standbys);
    }));

  test('that slept before its fence, through a clean-up, finds the fence void', () =>
    onSite({}, async (site) => {
      const [a, b] = [site.host('a'), site.host('b')];
      const holder = await a.open();
      a.suspend();
      let fence: string | undefined;
      site.bucket.hook = ({ kind, key, from }) => {
        if (from !== 'b' || kind !== 'create' || fence !== undefined) return undefined;
        fence = key;
        b.suspend();
        return { reply: 'unreachable' };
      };
      const standby = b.open(STANDBY);
      while (fence === undefined) await site.sleep(100);
      a.resume();
      await holder.send('q', 'confirmed');
      await cleanUp(holder);
      expect(site.bucket.objects.has(fence)).toBe(false);
      b.resume();
      expect(await site.isPendingAfter(5 * LEASE, standby)).toBe(true);
      expect(site.bucket.objects.has(fence)).toBe(true);
      await holder.send('q', 'too');
      a.lose();
      expect(await shown(await standby, 'q')).toEqual(['confirmed', 'too']);
    }));

  test('skips the offsets that the lost machine may have shown', () =>
    onSite({ fsync: 'never' }, async (site) => {
      const holder = await site.host('a').open();
      await sendEach(holder, 'q', ['shipped', 'lost']);
      const [, { offset }] = await browse(holder, 'q');
      site.host('a').lose();
      const next = await site.host('b').open();
      await next.send('q', 'new');
      const messages = await browse(next, 'q');
      expect([messages.map(({ body }) => body), messages[1].offset > offset]).toEqual([['shipped', 'new'], true]);
    }));
});

describe('the old holder', () => {
  test.each(['always', 'never'] as const)(
    'that slept through a takeover and a clean-up is fenced, with fsync %s',
    (fsync) =>
      onSite({ fsync }, async (site) => {
        const a = site.host('a');
        const old = await a.open();
        await old.send('q', 'old', { dedupId: 'key' });
        a.suspend();
        await site.host('b').use((next) => next.send('q', 'new').then(() => cleanUp(next)));
        const objects = new Map(site.bucket.objects);
        const calls = [
          old.send('q', 'x'),
          old.send('q', 'x', { dedupId: 'key' }),
          old.xa.recover(),
          old.admin.compact(),
        ];
        a.resume();
        await Promise.all(calls.map((call) => rejectsWith(call, 'FENCED', URL)));
        await site.sleep(5 * LEASE);
        expect([a.errors, site.bucket.objects]).toEqual([['FENCED'], objects]);
        expect(await shown(await a.open(), 'q')).toEqual(['old', 'new']);
        expect(a.warnings).toEqual([expect.stringMatching(/lacks \d+ bytes.*kept in .*\.torn/)]);
      }),
  );

  test('does not answer xa.recover from memory, even within its lease', () =>
    onSite({}, async (site) => {
      const old = await site.host('a').open();
      site.host('a').suspend();
      site.host('copy').setFiles(site.host('a').files());
      expect(await site.time(() => site.host('copy').open())).toBeLessThan(LEASE / 6);
      const recovering = old.xa.recover();
      site.host('a').resume();
      await rejectsWith(recovering, 'FENCED');
    }));

  test('that wakes in the middle of a base deletes nothing of the new holder', () =>
    onSite({}, async (site) => {
      for (let step = 0, isDone = false; !isDone; step++) {
        const [a, b] = [site.host(`a${step}`), site.host(`b${step}`)];
        const old = await a.open();
        await old.send('q', step);
        let requests = 0;
        site.bucket.hook = ({ from }) =>
          from === a.name && requests++ === step ? (a.suspend(), { reply: 'busy' }) : undefined;
        const cleaning = cleanUp(old).catch(() => {});
        isDone = !(await site.isPendingAfter(LEASE / 4, cleaning));
        site.bucket.hook = undefined;
        a.suspend();
        await b.use(cleanUp);
        a.resume();
        await site.sleep(LEASE);
        expect(a.errors).toEqual(['FENCED']);
        expect(await site.host(`c${step}`).use((next) => shown(next, 'q'))).toEqual([...Array(step + 1).keys()]);
        for (const host of [a, b, site.host(`c${step}`)]) host.lose();
      }
    }));

  test('hears from close that its last writes are lost', () =>
    onSite({ fsync: 'never' }, async (site) => {
      const old = await site.host('a').open();
      await sendEach(old, 'q', ['shipped', 'lost']);
      site.host('a').suspend();
      await site.host('b').open();
      const closing = old.close();
      site.host('a').resume();
      await rejectsWith(closing, 'FENCED');
    }));
});

describe("the last holder's directory", () => {
  test('takes the replica again at once, and first uploads what the bucket lacks', () =>
    onSite({ fsync: 'never', segmentBytes: 4096 }, async (site) => {
      const a = site.host('a');
      await sendEach(await a.open(), 'q', texts(30, 300));
      a.kill();
      expect(await site.time(() => a.open())).toBeLessThan(LEASE / 6);
      a.lose();
      expect(await shown(await site.host('b').open(), 'q')).toEqual(texts(30, 300));
    }));

  test('tries the next number if a request of the dead process lands first', () =>
    onSite({}, async (site) => {
      const a = site.host('a');
      const first = await a.open();
      site.bucket.hook = () => ({ landsAfter: 100 });
      void first.send('q', 'late');
      await site.sleep(5);
      a.kill();
      site.bucket.hook = ({ kind }) =>
        kind === 'create' ? ((site.bucket.hook = undefined), { landsAfter: 200 }) : undefined;
      const opening = a.open();
      expect(await site.time(() => opening)).toBeLessThan(LEASE / 3);
      expect(await shown(await opening, 'q')).toEqual(['late']);
    }));

  test('is restored if it is behind, as a volume snapshot is', () =>
    onSite({}, async (site) => {
      const a = site.host('a');
      const holder = await a.open();
      await holder.send('q', 'one');
      const snapshot = a.files();
      await holder.send('q', 'two');
      a.setFiles(snapshot);
      expect([await shown(await a.open(), 'q'), a.warnings]).toEqual([['one', 'two'], []]);
    }));

  test('is restored if a later run wrote other frames at its positions, and its own are kept aside', () =>
    onSite({ fsync: 'never' }, async (site) => {
      const a = site.host('a');
      const holder = await a.open();
      await holder.send('q', 'shipped');
      const before = a.files();
      await sendEach(holder, 'q', ['only here'.padEnd(1000)]);
      const ahead = a.files();
      a.setFiles(before);
      await a.use((connection) => connection.send('q', 'later'));
      a.setFiles(ahead);
      const connection = await a.open();
      expect(await shown(connection, 'q')).toEqual(['shipped', 'later']);
      const { cutFile, cutBytes } = (await connection.admin.stats()).recovery;
      const kept = a.files().get(cutFile!)!;
      expect([kept.length, kept.includes('only here'), kept.includes('shipped')]).toEqual([cutBytes, true, false]);
    }));

  test('repairs a replica that has lost an object', () =>
    onSite({}, async (site) => {
      const a = site.host('a');
      await a.use((connection) => sendEach(connection, 'q', ['one', 'two']));
      for (const key of [site.bucket.keys('base/')[0], undefined]) {
        const lost = key ?? site.bucket.keys('log/').at(-2)!;
        site.bucket.objects.delete(lost);
        await a.use(async () => {});
        expect(a.warnings.splice(0)).toEqual([expect.stringContaining(lost)]);
      }
      expect(await shown(await site.host('b').open(), 'q')).toEqual(['one', 'two']);
    }));
});

test("a second connection that cannot read the directory's replica file gets IO_FAILED", () =>
  onSite({}, async (site) => {
    await site.host('a').open();
    site.machine.drive.hook = ({ path }) => (path.endsWith('/replica') ? { error: 'EIO' } : undefined);
    await rejectsWith(site.host('a').open(), 'IO_FAILED');
  }));

import { describe, expect, test } from 'vitest';
import { MAX_UNSYNCED_BYTES } from '../../src/journal/journal.js';
import { bodies, next, range, take } from '../support/messages.js';
import { browse, drained, onMachine, sendAll, sendEach, shown, texts } from '../support/simulated/rig.js';

const POLICIES = ['always', { interval: 50 }, 'never'] as const;

describe('with the default options', () => {
  test('1,000 sends that resolved survive the loss of all that is unsynced', () =>
    onMachine({}, async (rig) => {
      await sendEach(await rig.open(), 'q', range(1000));
      expect(await drained(await rig.reboot(), 'q')).toEqual(range(1000));
      expect(await shown(await rig.reboot(), 'q')).toEqual([]);
    }));

  test.each([
    ['on the main thread', true, 10],
    ['on the thread pool', false, 10],
    ['too large for the main thread', true, 600_000],
  ])('a write %s is synced before its send resolves', (_, blockingSync, bytes) =>
    onMachine({ blockingSync }, async (rig) => {
      const connection = await rig.open();
      await sendEach(connection, 'warm-up', range(50));
      await connection.send('q', texts(1, bytes)[0]);
      expect(rig.drive.counters.blockingSyncs > 0).toBe(blockingSync);
      expect(await shown(await rig.reboot(), 'q')).toEqual(texts(1, bytes));
    }),
  );

  test.each([
    [1, true],
    [8, false],
  ])('with %i prepared at once, whether their syncs may block is %s, and they last', (count, blocks) =>
    onMachine({ blockingSync: true }, async (rig) => {
      const connection = await rig.open();
      await sendEach(connection, 'warm-up', range(50));
      const before = rig.drive.counters.blockingSyncs;
      const xids = range(count).map(String);
      await Promise.all(xids.map((xid) => connection.createSession('transacted').prepare(xid)));
      expect(rig.drive.counters.blockingSyncs > before).toBe(blocks);
      expect(await (await rig.reboot()).xa.recover()).toEqual(xids);
    }),
  );

  test('sends that are made together share one sync', () =>
    onMachine({}, async (rig) => {
      const connection = await rig.open();
      const before = rig.drive.counters.byKind.sync;
      await sendAll(connection, 'q', range(1000));
      expect(rig.drive.counters.byKind.sync - before).toBe(1);
    }));

  test('a consumer is not handed a message whose sync is still under way', () =>
    onMachine({ blockingSync: false }, async (rig) => {
      const connection = await rig.open();
      const consumer = await connection.createSession('individual').createConsumer('q');
      rig.drive.latency.sync = 1000;
      const sent = connection.send('q', 'a');
      expect(await consumer.receive({ timeout: 400 })).toBeNull();
      await sent;
      expect((await next(consumer)).body).toBe('a');
    }));

  test('a new store survives with the directories that were made for it', () =>
    onMachine({}, async (rig) => {
      await (await rig.open({}, '/a/b/c')).send('q', 'a');
      rig.machine.cutPower({ keep: 'none' });
      expect(await shown(await rig.open({ create: false }, '/a/b/c'), 'q')).toEqual(['a']);
    }));
});

describe.each(POLICIES)('with fsync %j', (fsync) => {
  test('what resolved survives a kill, and what was recovered survives a power cut', () =>
    onMachine({ fsync }, async (rig) => {
      await sendEach(await rig.open(), 'q', range(100));
      expect(await shown(await rig.restart(), 'q')).toEqual(range(100));
      expect(await shown(await rig.reboot(), 'q')).toEqual(range(100));
    }));

  test('a closed store survives a power cut', () =>
    onMachine({ fsync }, async (rig) => {
      const connection = await rig.open();
      await sendEach(connection, 'q', range(100));
      await connection.close();
      const reopened = await rig.reboot();
      expect(await shown(reopened, 'q')).toEqual(range(100));
      expect((await reopened.admin.stats()).recovery).toMatchObject({ clean: true, replayedBytes: 0 });
    }));

  test('both phases of a prepared transaction survive a power cut', () =>
    onMachine({ fsync }, async (rig) => {
      let connection = await rig.open();
      await connection.send('other', 'The first write of a run is synced anyway.');
      const session = connection.createSession('transacted');
      await session.send('q', 'a');
      await session.prepare('x');
      connection = await rig.reboot();
      expect(await connection.xa.recover()).toEqual(['x']);
      await connection.xa.commit('x');
      expect(await shown(await rig.reboot(), 'q')).toEqual(['a']);
    }));

  test('no offset that a consumer saw is given again after a power cut', () =>
    onMachine({ fsync }, async (rig) => {
      let connection = await rig.open();
      await sendEach(connection, 'q', range(20));
      const seen = await take(await connection.createSession('individual').createConsumer('q'), 20);
      connection = await rig.reboot();
      await connection.send('q', 'later');
      expect((await browse(connection, 'q')).at(-1)!.offset).toBeGreaterThan(seen.at(-1)!.offset);
    }));
});

test('with an interval, a power cut takes no more than that interval', () =>
  onMachine({ fsync: { interval: 50 } }, async (rig) => {
    const connection = await rig.open();
    await sendEach(connection, 'q', range(10));
    await rig.sleep(55);
    await sendEach(connection, 'q', range(10, 10));
    expect(await shown(await rig.reboot(), 'q')).toEqual(range(10));
  }));

test("with 'never', a power cut takes the newest messages, and a bounded amount of them", () =>
  onMachine({ fsync: 'never' }, async (rig) => {
    const sent = texts(MAX_UNSYNCED_BYTES / 2 ** 20 + 4, 2 ** 20);
    await sendEach(await rig.open(), 'q', sent);
    const kept = bodies(await browse<string>(await rig.reboot(), 'q')).map((body) => parseInt(body));
    expect(kept).toEqual(range(kept.length));
    expect(kept.length).toBeGreaterThanOrEqual(4);
    expect(kept.length).toBeLessThan(sent.length);
  }));

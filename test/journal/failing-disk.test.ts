import { describe, expect, test } from 'vitest';
import { range } from '../support/messages.js';
import { type Rig, STORE, onMachine, sendEach, shown, texts } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';

describe.each([true, false])('with blockingSync %s', (blockingSync) => {
  test('after a failed sync nothing is confirmed or tried again, and the lock is let go', () =>
    onMachine({ blockingSync }, async (rig) => {
      const connection = await rig.open();
      await sendEach(connection, 'q', range(50));
      rig.failNext('sync', /seg$/, { error: 'EIO' });
      const syncs = rig.drive.counters.byKind.sync;
      await rejectsWith(connection.send('q', 'doubtful'), 'IO_FAILED', /may or may not be stored/);
      await rejectsWith(connection.send('q', 'later'), 'IO_FAILED');
      await rig.sleep(60_000);
      expect(rig.drive.counters.byKind.sync).toBe(syncs + 1);
      expect(rig.errors).toEqual([expect.stringMatching(/Could not sync/)]);
      expect(await rig.machine.boot().disk.tryLock(STORE)).toBeDefined();
    }));

  test('pages that a failed sync left only in the cache are written again by the next open', () =>
    onMachine({ blockingSync }, async (rig) => {
      const [before, doubtful, after] = texts(3, 10_000);
      let connection = await rig.open();
      await connection.send('q', before);
      rig.failNext('sync', /seg$/, { error: 'EIO', drop: 'all' });
      await rejectsWith(connection.send('q', doubtful), 'IO_FAILED');
      connection = await rig.open();
      await connection.send('q', after);
      expect(await shown(await rig.reboot(), 'q')).toEqual([before, doubtful, after]);
    }));

  test('a send that is refused for room never appears, though all its bytes were written', async () => {
    const forks: Rig[] = [];
    await onMachine({ blockingSync }, async (rig) => {
      const connection = await rig.open();
      await connection.send('q', 'before');
      rig.failNext('write', /seg$/, { error: 'ENOSPC', written: Infinity });
      await rejectsWith(connection.send('q', 'refused'), 'STORE_FULL');
      forks.push(...range(30).map((seed) => rig.fork(seed)));
    });
    for (const fork of forks) {
      await fork.run(async (rig) => expect(await shown(await rig.reboot({ keep: 0.5 }), 'q')).toEqual(['before']));
    }
  });

  test('a write that fails stops the store, and a short one is completed', () =>
    onMachine({ blockingSync }, async (rig) => {
      const connection = await rig.open();
      rig.drive.hook = () => ({ short: 7 });
      await sendEach(connection, 'q', range(5));
      rig.failNext('write', /seg$/, { error: 'EIO', written: 'some' });
      await rejectsWith(connection.send('q', 'torn'), 'IO_FAILED', /Reopen the store/);
      expect(await shown(await rig.open(), 'q')).toEqual(range(5));
    }));
});

test('a failed sync in the background stops the store', () =>
  onMachine({ fsync: { interval: 10 } }, async (rig) => {
    const connection = await rig.open();
    await sendEach(connection, 'q', range(2));
    rig.failNext('sync', /seg$/, { error: 'EIO' });
    await rig.sleep(20);
    expect(rig.errors).toHaveLength(1);
    await rejectsWith(connection.send('q', 2), 'IO_FAILED');
  }));

test('without a descriptor for a new segment, the open one overruns and nothing is refused', () =>
  onMachine({ segmentBytes: 1024 }, async (rig) => {
    const connection = await rig.open();
    rig.failNext('create', /seg$/, { error: 'EMFILE' });
    await sendEach(connection, 'q', texts(10, 500));
    expect(rig.warnings).toEqual([expect.stringMatching(/begin a new segment.*EMFILE/)]);
    expect(rig.files('segment').length).toBeGreaterThan(1);
    expect(await shown(await rig.reboot(), 'q')).toEqual(texts(10, 500));
  }));

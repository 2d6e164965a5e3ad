import { expect, test } from 'vitest';
import { type Connection, queue } from '../../src/index.js';
import { type Rig, drained, onMachine } from '../support/simulated/rig.js';

const bridged = (connection: Connection, offset: number) =>
  connection.send('q', `m${offset}`, { origin: { store: 'far', destination: queue('out'), offset } });

test("a bridged send and a memo that resolved survive a power cut under fsync 'never'", () =>
  onMachine({ fsync: 'never' }, async (rig) => {
    let connection = await rig.open();
    // The first write of a run is synced whatever it is.
    await connection.send('other', 'first');
    await bridged(connection, 1);
    connection = await rig.reboot();
    expect(await drained(connection, 'q')).toEqual(['m1']);
    await connection.xa.remember('key', 'first');
    connection = await rig.reboot();
    expect(await connection.xa.remember('key', 'second')).toBe('first');
    await bridged(connection, 1);
    expect(await drained(connection, 'q')).toEqual([]);
  }));

test('after a power cut at any step, a message and its origin are both there or both gone', async () => {
  const offsets = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
  let forks: Rig[] = [];
  await onMachine({ fsync: 'never', segmentBytes: 1024 }, async (rig) => {
    const connection = await rig.open();
    forks = await rig.forkAtEachCall(async () => {
      for (const offset of offsets) await bridged(connection, offset);
      await connection.admin.compact();
    });
  });
  expect(forks.length).toBeGreaterThan(2 * offsets.length);
  for (const fork of forks) {
    await fork.run(async () => {
      const reopened = await fork.reboot({});
      await Promise.all(offsets.map((offset) => bridged(reopened, offset)));
      expect(await drained(reopened, 'q')).toEqual(offsets.map((offset) => `m${offset}`));
    });
  }
});

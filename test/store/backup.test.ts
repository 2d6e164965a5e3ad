import { expect, test } from 'vitest';
import type { Connection } from '../../src/index.js';
import { next, range } from '../support/messages.js';
import { type Rig, drained, onMachine, sendEach, shown, texts } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';

const SMALL = { segmentBytes: 4096 };
const SENT = texts(30, 400);

async function filled(rig: Rig): Promise<Connection> {
  const connection = await rig.open();
  await sendEach(connection, 'q', SENT);
  await connection.admin.compact();
  return connection;
}

test('backups that are taken under traffic and compaction hold all earlier commits, and only whole ones', () =>
  onMachine(SMALL, async (rig) => {
    const connection = await rig.open();
    const all = texts(300, 300);
    await sendEach(connection, 'in', all);
    let moved = 0;
    const move = async () => {
      const session = connection.createSession('transacted');
      const consumer = await session.createConsumer('in');
      for (; moved < all.length; moved++) {
        const { body } = await next(consumer);
        await Promise.all([session.send('a', body), session.send('b', body), session.commit()]);
      }
    };
    const backups: { movedBefore: number; movedAfter: number }[] = [];
    const backUp = async () => {
      while (moved < all.length) {
        const movedBefore = moved;
        await Promise.all([connection.admin.backup(`/backup/${backups.length}`), connection.admin.compact()]);
        backups.push({ movedBefore, movedAfter: moved });
      }
    };
    await Promise.all([move(), backUp()]);
    expect(backups.filter(({ movedBefore, movedAfter }) => movedAfter > movedBefore + 5).length).toBeGreaterThan(2);

    rig.machine.cutPower({ keep: 'none' });
    for (const [i, { movedBefore }] of backups.entries()) {
      await using copy = await rig.open({ create: false }, `/backup/${i}`);
      const [waiting, a, b] = [await shown(copy, 'in'), await shown(copy, 'a'), await shown(copy, 'b')];
      expect([...a, ...waiting]).toEqual(all);
      expect(b).toEqual(a);
      expect(a.length).toBeGreaterThanOrEqual(movedBefore);
      expect(copy.storeId).not.toBe(connection.storeId);
    }
    expect(rig.warnings).toEqual([]);
  }));

test('a backup that the power cuts short is whole, or does not open', async () => {
  let forks: Rig[] = [];
  await onMachine(SMALL, async (rig) => {
    const connection = await filled(rig);
    forks = await rig.forkAtEachCall(() => connection.admin.backup('/copy'));
  });
  const outcomes = new Set<string>();
  for (const fork of forks) {
    for (const seed of range(fork.drive.exists('/copy/checkpoint-a') ? 12 : 2)) {
      await fork.fork(seed).run(async (rig) => {
        rig.machine.cutPower({ keep: 0.6 });
        try {
          expect(await shown(await rig.open({ create: false }, '/copy'), 'q')).toEqual(SENT);
          outcomes.add('whole');
        } catch (error) {
          expect(String(error)).toMatch(/There is no store|is not a spoolmq store|checkpoint-a .*the file is missing/);
          outcomes.add('refused');
        }
      });
    }
  }
  expect(outcomes).toEqual(new Set(['whole', 'refused']));
});

test('a backup that runs out of room leaves nothing behind, and the store goes on', () =>
  onMachine(SMALL, async (rig) => {
    const connection = await filled(rig);
    rig.failNext('write', /^\/copy\/0+3\.seg$/, { error: 'ENOSPC' });
    await rejectsWith(connection.admin.backup('/copy'), 'STORE_FULL', /back up to \/copy/);
    expect(rig.drive.list('/copy')).toEqual([]);
    await connection.admin.backup('/copy');
    await rejectsWith(connection.admin.backup('/copy'), 'CONFLICT', /not empty/);
    expect(await drained(connection, 'q')).toEqual(SENT);
  }));

test('a backup refuses to copy a damaged segment, and does without a missing index', () =>
  onMachine(SMALL, async (rig) => {
    const connection = await filled(rig);
    const [segment] = rig.files('segment');
    rig.flipBit(segment, 2000);
    await rejectsWith(connection.admin.backup('/copy'), 'CORRUPT', segment);
    rig.flipBit(segment, 2000);
    rig.drive.delete(rig.files('index')[0]);
    await connection.admin.backup('/copy');
    expect(await shown(await rig.open({}, '/copy'), 'q')).toEqual(SENT);
  }));

test('close waits for a backup that is under way', () =>
  onMachine(SMALL, async (rig) => {
    const connection = await filled(rig);
    await Promise.all([connection.admin.backup('/copy'), connection.close()]);
    expect(await shown(await rig.open({ create: false }, '/copy'), 'q')).toEqual(SENT);
  }));

test('a backup of a store in memory survives a power cut', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open({}, ':memory:');
    await connection.send('q', 'a');
    await connection.admin.backup('/copy');
    rig.machine.cutPower({ keep: 'none' });
    expect(await shown(await rig.open({ create: false }, '/copy'), 'q')).toEqual(['a']);
  }));

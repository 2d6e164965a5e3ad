import { describe, expect, test } from 'vitest';
import type { Operation, SimulatedMachine } from '../support/simulated/index.js';
import { afterCuts, letters, page, put, withFile } from './fixtures/simulation.js';

describe('faults', () => {
  test("the hook sees each operation's number, kind and current path", async () => {
    const { machine, drive, disk, file } = await withFile(page('o'));
    const seen: Operation[] = [];
    drive.hook = (operation) => void seen.push(operation);
    await machine.run(disk.rename('/d/f', 'd/g'));
    file.writeNow(Buffer.from('abc'), 7);
    expect(seen).toEqual([
      { number: 2, kind: 'rename', path: '/d/f', to: '/d/g', blocking: false },
      { number: 3, kind: 'write', path: '/d/g', position: 7, length: 3, blocking: true },
    ]);
  });

  test.each(['EIO', 'ENOSPC', 'EROFS', 'EMFILE'] as const)('a call failed with %s has no effect', async (code) => {
    const { machine, drive, disk, file } = await withFile(page('o'));
    drive.hook = () => ({ error: code });
    for (const call of [() => disk.create('/d/g'), () => disk.remove('/d/f'), () => file.write(page('n'), 0)]) {
      await expect(machine.run<unknown>(call())).rejects.toMatchObject({ code });
    }
    expect(() => file.read(page('x'), 0)).toThrow(code);
    expect(() => file.resizeNow(0)).toThrow(code);
    expect([drive.list('/d'), letters(machine)]).toEqual([['f'], 'o']);
  });

  test('a write falls short, or fails after a part', async () => {
    const { drive, file } = await withFile(Buffer.from('oooo'));
    drive.hook = () => ({ short: 3 });
    expect(file.writeNow(Buffer.from('aaaa'), 0)).toBe(3);
    drive.hook = () => ({ error: 'EIO', written: 2 });
    expect(() => file.writeNow(Buffer.from('bbbb'), 0)).toThrow('EIO');
    drive.hook = () => ({ short: 'some' });
    expect(file.writeNow(Buffer.from('cc'), 0)).toBe(1);
    expect(drive.read('/d/f').toString()).toBe('cbao');
  });

  test("a failed sync's pages still read, but reach the disk only if written again", async () => {
    const { machine, drive, file } = await withFile(page('o', 2));
    file.writeNow(page('n', 2), 0);
    drive.hook = () => ({ error: 'EIO', drop: 'all' });
    await expect(machine.run(file.sync())).rejects.toThrow('EIO');
    drive.hook = undefined;
    file.syncNow();
    expect([letters(machine), afterCuts(machine)]).toEqual(['nn', ['oo']]);
    machine.kill();
    const reopened = await machine.run(machine.boot().disk.open('/d/f'));
    reopened.writeNow(Buffer.from('n'), 4097);
    reopened.syncNow();
    expect([letters(machine), afterCuts(machine)]).toEqual(['nn', ['on']]);
  });

  test('a failed sync may drop only some pages', async () => {
    const seen = new Set();
    for (let seed = 0; seed < 40; seed++) {
      const { machine, drive, file } = await withFile(page('o', 2), seed);
      file.writeNow(page('n', 2), 0);
      drive.hook = () => ({ error: 'EIO' });
      expect(() => file.syncNow()).toThrow('EIO');
      machine.cutPower({ keep: 'all' });
      seen.add(letters(machine));
    }
    expect([...seen].sort()).toEqual(['no', 'on', 'oo']);
  });
});

describe('limits', () => {
  test('holes and overwrites take no room, and a write stops where the room ends', async () => {
    const { machine, drive, disk, file } = await withFile(page('o'));
    drive.capacityBlocks = 2;
    file.resizeNow(2 ** 40);
    expect(disk.freeBytes('/d')).toBe(4096);
    expect(file.writeNow(page('a', 3), 100)).toBe(8192 - 100);
    expect(() => file.writeNow(page('b'), 8192)).toThrow('ENOSPC');
    drive.capacityBlocks = 1;
    expect([file.writeNow(page('c', 2), 0), disk.freeBytes('/d')]).toEqual([8192, 0]);
    drive.capacityBlocks = 3;
    expect(file.writeNow(page('d'), 8192)).toBe(4096);
    file.resizeNow(4097);
    expect([letters(machine), drive.freeBlocks]).toEqual(['cc', 1]);
  });

  test("a removed or replaced file's blocks return with its last descriptor", async () => {
    const { machine, drive, disk, file } = await withFile(page('o', 2));
    const second = disk.openToRead('/d/f');
    await machine.run(put(disk, '/d/g', 'g'));
    await machine.run(disk.rename('/d/g', '/d/f'));
    file.close();
    expect(drive.usedBlocks).toBe(3);
    second.close();
    expect(drive.usedBlocks).toBe(1);
    await machine.run(disk.remove('/d/f'));
    expect(drive.usedBlocks).toBe(0);
  });

  test('a read-only drive refuses every change, and still reads and locks', async () => {
    const { machine, drive, disk, file } = await withFile(page('o'));
    drive.readOnly = true;
    const changes = [
      ...[disk.open('/d/f'), disk.create('/d/g'), disk.rename('/d/f', '/d/g'), disk.remove('/d/f')],
      ...[disk.makeDirectory('/e'), disk.checkWritable('/d'), file.write(page('n'), 0), file.resize(0)],
    ];
    for (const result of await machine.run(Promise.allSettled(changes))) {
      expect(result).toMatchObject({ reason: { code: 'EROFS' } });
    }
    expect(disk.openToRead('/d/f').size()).toBe(4096);
    expect(await machine.run(disk.tryLock('/d'))).toBeDefined();
  });
});

test('calls take virtual time, and a blocking one holds timers up', async () => {
  const { machine, drive, file } = await withFile(page('o'));
  const { clock } = machine;
  Object.assign(drive.latency, { write: 2, sync: 10, jitter: 0 });
  const start = clock.monotonic();
  const firedAt: number[] = [];
  for (const delay of [1, 3]) clock.timer(delay, () => firedAt.push(Math.round(clock.monotonic() - start)));
  await machine.run(file.write(page('n'), 0));
  file.syncNow();
  await clock.advance(0);
  expect(firedAt).toEqual([1, 12]);
});

test('counters tell what was done', async () => {
  const { machine, drive, disk, file } = await withFile(page('o'));
  await machine.run(put(disk, '/d/g', 'abc'));
  await machine.run(file.sync());
  file.read(Buffer.alloc(100), 4090);
  expect(drive.counters).toMatchObject({
    operations: 6,
    byKind: { open: 1, create: 1, write: 1, sync: 2, read: 1, rename: 0 },
    bytesRead: 6,
    bytesWritten: 3,
    blockingSyncs: 1,
    openFiles: 1,
    peakOpenFiles: 2,
  });
});

test('direct changes are durable, and pass the hook by', async () => {
  const { machine, drive } = await withFile(Buffer.from('hello!'));
  drive.hook = () => ({ error: 'EIO' });
  drive.overwrite('/d/f', Buffer.from('J'), 0);
  drive.resize('/d/f', 5);
  drive.write('/d/g', Buffer.from('g'));
  drive.write('/d/sub/h', Buffer.from('h'));
  drive.delete('/d/sub');
  const state = ({ drive }: SimulatedMachine) => `${drive.list('/d')} ${drive.read('/d/f')} ${drive.usedBlocks}`;
  expect([state(machine), ...afterCuts(machine, state)]).toEqual(['f,g Jello 2', 'f,g Jello 2']);
});

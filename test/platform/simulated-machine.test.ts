import { describe, expect, test, vi } from 'vitest';
import { SimulatedCrash, SimulatedMachine, type FaultHook } from '../support/simulated/index.js';
import { afterCuts, letters, page, put, withFile } from './fixtures/simulation.js';

describe('death', () => {
  test('a kill keeps the page cache, still unsynced, and drops descriptors and locks', async () => {
    const { machine, drive, process, disk, file } = await withFile(page('o'));
    const other = machine.boot();
    const lock = await machine.run(disk.tryLock('/d'));
    expect(await machine.run(other.disk.tryLock('/d'))).toBeUndefined();
    file.writeNow(page('n'), 0);
    process.kill();
    expect([process.alive, other.alive, letters(machine), drive.counters.openFiles]).toEqual([false, true, 'n', 0]);
    expect(afterCuts(machine)).toEqual(['n', 'o']);
    expect(await machine.run(other.disk.tryLock('/d'))).toBeDefined();
    lock!.release();
    expect(await machine.run(other.disk.tryLock('/d'))).toBeUndefined();
  });

  test.each(['kill', 'cutPower'] as const)('after %s the process does nothing more', async (end) => {
    const { machine, drive, process, disk, file } = await withFile(page('o'));
    const heard = vi.fn();
    process.clock.timer(1, heard);
    file.sync().then(heard, heard);
    machine[end]();
    const { operations } = drive.counters;
    for (const call of [file.write(page('n'), 0), file.resize(0), disk.remove('/d/f')]) call.then(heard, heard);
    expect(() => file.writeNow(page('n'), 0)).toThrow(SimulatedCrash);
    expect(() => disk.openToRead('/d/f')).toThrow(SimulatedCrash);
    file.close();
    await machine.clock.advance(100);
    expect(heard).not.toHaveBeenCalled();
    expect([letters(machine), drive.counters.operations, drive.counters.openFiles]).toEqual(['o', operations, 0]);
  });

  test('a write in flight takes effect wholly, partly or not at all', async () => {
    const seen = new Set();
    for (let seed = 0; seed < 100; seed++) {
      const { machine, file } = await withFile(page('o', 2), seed);
      void file.write(page('n', 2), 0);
      machine.kill();
      seen.add(letters(machine));
    }
    expect([...seen].sort()).toEqual(['nn', 'no', 'oo']);
  });

  test.each([
    ['sync', true, 'n'],
    ['sync', false, 'o'],
    ['syncNow', true, 'n'],
    ['syncNow', false, 'o'],
  ] as const)('the power fails within %s, with applied: %s', async (method, applied, expected) => {
    const { machine, drive, file } = await withFile(page('o'));
    drive.hook = ({ kind }) => (kind === 'sync' ? { crash: 'power', keep: 'none', applied } : undefined);
    const confirm = vi.fn();
    const outcome = await machine.runUntilCrash(async () => {
      file.writeNow(page('n'), 0);
      await file[method]();
      confirm();
    });
    await machine.clock.advance(100);
    expect([outcome, letters(machine), confirm.mock.calls]).toEqual([{ crashed: true }, expected, []]);
  });

  test("a hook's kill ends the caller alone", async () => {
    const { machine, drive, process, file } = await withFile(page('o'));
    const other = machine.boot();
    drive.hook = () => ({ crash: 'kill' });
    expect(await machine.runUntilCrash(() => file.size())).toEqual({ crashed: true });
    expect([process.alive, other.alive]).toEqual([false, true]);
  });

  test('without a crash, runUntilCrash gives the result or the error', async () => {
    const { machine, disk } = await withFile(page('o'));
    expect(await machine.runUntilCrash(() => disk.list('/d'))).toEqual({ crashed: false, value: ['f'] });
    await expect(machine.runUntilCrash(() => disk.list('/e'))).rejects.toThrow('ENOENT');
  });
});

describe('determinism', () => {
  async function trace(seed: number, watch?: (machine: SimulatedMachine) => FaultHook) {
    const machine = new SimulatedMachine(seed);
    machine.drive.hook = watch?.(machine);
    const { disk, randomBytes } = machine.boot();
    const names = ['/a', '/b', '/c', '/d', '/e'];
    await machine.run(Promise.all(names.map((name) => put(disk, name, randomBytes(4).toString('hex')))));
    machine.cutPower({ keep: 0.7 });
    return [machine.clock.monotonic(), machine.drive.list('/').map((name) => `${name} ${machine.drive.read(name)}`)];
  }

  test('a run follows from its seed', async () => {
    expect(await trace(1)).toEqual(await trace(1));
    expect(await trace(1)).not.toEqual(await trace(2));
  });

  test('crashing clones along the way does not change it', async () => {
    expect(await trace(1, (machine) => () => machine.clone().cutPower())).toEqual(await trace(1));
  });

  test('a clone has the state and the settings, and goes its own way', async () => {
    const { machine, drive, disk, file } = await withFile(page('o', 2));
    await machine.run(disk.tryLock('/d'));
    file.writeNow(page('a'), 0);
    drive.capacityBlocks = 9;
    machine.clock.jump(1000);
    const clone = machine.clone();
    expect([clone.drive.freeBlocks, clone.clock.now()]).toEqual([7, machine.clock.now()]);
    file.writeNow(page('b'), 4096);
    const cloneDisk = clone.boot().disk;
    expect(await clone.run(cloneDisk.tryLock('/d'))).toBeDefined();
    (await clone.run(cloneDisk.open('/d/f'))).syncNow();
    expect([afterCuts(clone), afterCuts(machine)]).toEqual([['ao'], ['ab', 'ao', 'ob', 'oo']]);
  });
});

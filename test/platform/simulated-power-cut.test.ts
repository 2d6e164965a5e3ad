import { describe, expect, test } from 'vitest';
import type { SimulatedMachine } from '../support/simulated/index.js';
import { afterCuts, letters, page, put, withFile } from './fixtures/simulation.js';

describe('contents', () => {
  test('unsynced pages survive in any combination, and synced ones always', async () => {
    const { machine, file } = await withFile(page('o', 3));
    file.writeNow(page('s'), 0);
    file.syncNow();
    file.writeNow(page('n', 2), 4096);
    expect(afterCuts(machine)).toEqual(['snn', 'sno', 'son', 'soo']);
  });

  test('a page survives in any of its unsynced versions', async () => {
    const { machine, file } = await withFile(page('o'));
    for (const letter of 'abc') file.writeNow(page(letter), 0);
    expect(afterCuts(machine)).toEqual(['a', 'b', 'c', 'o']);
  });

  test('a page tears at sectors or at any byte, and keeps the synced bytes around the write', async () => {
    const { machine, file } = await withFile(page('o'));
    file.writeNow(Buffer.alloc(3000, 'n'), 100);
    const results = afterCuts(machine, ({ drive }) => drive.read('/d/f').toString(), 1);
    for (const result of results) expect(result).toMatch(/^o{100}[no]{3000}o{996}$/);
    expect(results.some((result) => /no{512}n/.test(result))).toBe(true);
    expect(results.some((result) => result[100] === 'n' && result.indexOf('o', 100) % 2 === 1)).toBe(true);
    expect(results.some((result) => result[100] === 'o' && result.indexOf('n') % 2 === 1)).toBe(true);
  });

  test('an append may be lost, or leave zeros', async () => {
    const { machine, file } = await withFile(page('o'));
    file.writeNow(page('n'), 4096);
    expect(afterCuts(machine)).toEqual(['o', 'o.', 'on']);
  });

  test('a truncation and an extension each may not have happened', async () => {
    const { machine, file } = await withFile(page('o', 2));
    file.resizeNow(4096);
    file.resizeNow(3 * 4096);
    expect(afterCuts(machine)).toEqual(['o', 'o..', 'oo', 'oo.']);
    file.syncNow();
    expect(afterCuts(machine)).toEqual(['o..']);
  });

  test('bytes beyond a lost extension do not come back with a later one', async () => {
    const { machine, file } = await withFile(Buffer.from('o'));
    file.writeNow(Buffer.from('n'), 1);
    const extended = ({ drive }: SimulatedMachine) => {
      const size = drive.size('/d/f');
      drive.resize('/d/f', 2);
      return `${size} ${drive.read('/d/f')}`;
    };
    expect(afterCuts(machine, extended)).toEqual(['1 o\0', '2 o\0', '2 on']);
  });

  test('a sync covers only the writes that completed before it began', async () => {
    const { machine, file } = await withFile(page('o', 3));
    file.writeNow(page('a'), 0);
    await machine.run(Promise.all([file.write(page('b'), 4096), file.sync(), file.writeNow(page('c'), 8192)]));
    expect(afterCuts(machine)).toEqual(['abc', 'abo', 'aoc', 'aoo']);
  });

  test.each([
    ['all', 'nnn', ['f', 'g']],
    ['none', 'oo', ['f']],
  ] as const)('keep: %s decides for everything, calls in flight too', async (keep, expected, names) => {
    for (let seed = 0; seed < 20; seed++) {
      const { machine, drive, disk, file } = await withFile(page('o', 2), seed);
      await machine.run(put(disk, '/d/g', 'g'));
      file.writeNow(page('n', 2), 0);
      void file.sync();
      void file.write(page('n'), 8192);
      machine.cutPower({ keep });
      expect([letters(machine), drive.list('/d')]).toEqual([expected, names]);
    }
  });

  test('what survived one cut survives the next', async () => {
    const { machine, file } = await withFile(page('o', 8));
    file.writeNow(page('n', 8), 0);
    machine.cutPower({ keep: 0.5, tear: 0 });
    expect(letters(machine)).toMatch(/no|on/);
    expect(afterCuts(machine)).toEqual([letters(machine)]);
  });
});

describe('names', () => {
  const listing = ({ drive }: SimulatedMachine) =>
    drive
      .list('/d')
      .map((name) => `${name}=${drive.read(`/d/${name}`)}`)
      .join(' ');

  test("creates and removals are independent, and durable by the directory's sync, not the file's", async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    await machine.run(put(disk, '/d/g', 'new'));
    await machine.run(disk.remove('/d/f'));
    await machine.run(disk.syncDirectory('/'));
    expect(afterCuts(machine, listing)).toEqual(['', 'f=old', 'f=old g=new', 'g=new']);
    await machine.run(disk.syncDirectory('/d'));
    expect(afterCuts(machine, listing)).toEqual(['g=new']);
  });

  test('a rename is atomic', async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    await machine.run(put(disk, '/d/tmp', 'new'));
    await machine.run(disk.rename('/d/tmp', '/d/f'));
    expect(afterCuts(machine, listing)).toEqual(['f=new', 'f=old', 'f=old tmp=new']);
  });

  test('a renamed file is not lost to a new one under its former name', async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    await machine.run(disk.rename('/d/f', '/d/g'));
    await machine.run(put(disk, '/d/f', 'new'));
    expect(afterCuts(machine, listing)).toEqual(['f=new g=old', 'f=old', 'g=old']);
  });

  test('a synced rename from another directory leaves no second name there', async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    await machine.run(put(disk, '/tmp', 'new'));
    await machine.run(disk.rename('/tmp', '/d/f'));
    await machine.run(disk.syncDirectory('/d'));
    expect(afterCuts(machine, (clone) => `${clone.drive.list('/')} ${listing(clone)}`)).toEqual(['d f=new']);
  });

  test("a directory's sync does not make a file's contents durable", async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    (await machine.run(disk.create('/d/g'))).writeNow(Buffer.from('new'), 0);
    await machine.run(disk.rename('/d/g', '/d/f'));
    await machine.run(disk.syncDirectory('/d'));
    expect(afterCuts(machine, listing)).toEqual(['f=', 'f=\0\0\0', 'f=new']);
  });

  test("a directory's sync covers only what came before it began", async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    await machine.run(Promise.all([disk.remove('/d/f'), disk.syncDirectory('/d')]));
    expect(afterCuts(machine, listing)).toEqual(['', 'f=old']);
  });

  test('a new directory may be lost with all in it until its parent is synced', async () => {
    const { machine, disk } = await withFile(Buffer.from('old'));
    await machine.run(disk.makeDirectory('/d/new'));
    await machine.run(put(disk, '/d/new/g', 'g'));
    await machine.run(disk.syncDirectory('/d/new'));
    const state = ({ drive }: SimulatedMachine) => `${drive.exists('/d/new/g')} ${drive.usedBlocks}`;
    expect(afterCuts(machine, state)).toEqual(['false 1', 'true 2']);
    await machine.run(disk.syncDirectory('/d'));
    expect(afterCuts(machine, state)).toEqual(['true 2']);
  });
});

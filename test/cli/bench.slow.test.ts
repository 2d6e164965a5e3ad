import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { tempDirectory } from '../support/temp.js';
import { eventually, newPath, ok, snapshot, start, storeWith, using } from './run.js';

test('measures four workloads beside the disk, and leaves an open store in that directory as it was', async () => {
  const store = await storeWith(['mine']);
  const { results } = await using(store, async () => {
    const before = snapshot(store);
    const output = await ok(['bench', store, '--duration', '20ms', '--size', '1KB', '--json']);
    expect(snapshot(store)).toEqual(before);
    return JSON.parse(output);
  });
  const workloads = results.map(({ kind, inFlight, bodyBytes }: any) => `${kind} ${inFlight} ${bodyBytes}`);
  expect(workloads).toEqual(['send 1 1024', 'send 256 1024', 'cycle 1 1024', 'cycle 256 1024']);
  for (const { perSecond, p50, p99 } of results.flatMap(({ store, disk }: any) => [store, disk])) {
    expect(Math.min(perSecond, p50)).toBeGreaterThan(0);
    expect(p99).toBeGreaterThanOrEqual(p50);
  }
});

test('prints a table, and does not leave a directory that was not there', async () => {
  const directory = newPath();
  const table = await ok(['bench', directory, '--duration', '10ms', '--in-flight', '8']);
  expect(table).toMatch(/^WORKLOAD +IN FLIGHT +MESSAGES\/S +DISK LIMIT.*\nsend +1 +\d+ +\d+ +\d+% /m);
  expect(table).toMatch(/^cycle +8 /m);
  expect(existsSync(directory)).toBe(false);
});

test('cleans up when it is interrupted', async () => {
  const cwd = tempDirectory();
  const { child, done } = start(['bench', '--duration', '1m'], { cwd });
  await eventually(() => expect(readdirSync(cwd, { recursive: true }).length).toBeGreaterThan(2));
  child.kill('SIGINT');
  expect(await done).toMatchObject({ code: 1, stdout: '', stderr: 'spoolmq: Interrupted by SIGINT.\n' });
  expect(readdirSync(cwd)).toEqual([]);
});

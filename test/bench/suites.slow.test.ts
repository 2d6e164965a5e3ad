import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { WORKLOADS } from '../../bench/throughput/catalogue.js';

const MAIN = path.join(import.meta.dirname, '..', '..', 'bench', 'main.js');

// Each measurement checks the messages that it moved, and fails the run. No figure is judged here.
async function bench(...args: string[]) {
  const { stdout } = await promisify(execFile)(process.execPath, [MAIN, ...args, '--rounds', '1', '--size', '0.005']);
  return stdout;
}

test('every throughput workload gives a rate for spoolmq', async () => {
  const report = await bench('--entrants', 'spoolmq,disk');
  for (const { title, width, syncDelay } of WORKLOADS) {
    expect(report).toMatch(new RegExp(`^\\| ${syncDelay ? width.toLocaleString('en-US') : title} +\\| +\\d`, 'm'));
  }
  expect(report).toContain('The event loop never waits for a sync: met.');
});

test('the messaging suite judges fan-out and each kind of drain', async () => {
  const report = await bench('messaging', '--workloads', 'fan-out,plain,priorities,selector,groups');
  expect(report.match(/\| (met|\*\*missed\*\*) +\|/g)).toHaveLength(6);
  expect(report).toMatch(/Bytes written .*\| met/);
});

test('the scale suite judges each of its targets', async () => {
  const report = await bench('scale');
  expect(report.match(/\| +\d[^|]*\| at (most|least) \d[^|]*\| (met|\*\*missed\*\*) +\|/g)).toHaveLength(14);
});

test('a partial run may not overwrite the published figures', async () => {
  await expect(bench('--write')).rejects.toThrow('--write needs a whole run');
});

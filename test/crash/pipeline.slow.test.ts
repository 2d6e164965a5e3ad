import { appendFileSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Connection, ConnectOptions } from '../../src/index.js';
import { browseAll, launch, newPath, using } from '../cli/run.js';

const PIPELINE = fileURLToPath(new URL('fixtures/pipeline.js', import.meta.url));
const KILLS = Number(process.env.CRASH_KILLS ?? 20);
const SEED = Number(process.env.CRASH_SEED ?? 1);

/** A quarter of the kills aim at the opening, and half are followed by another before anything closes the store. */
const plan = fc.record({
  after: fc.constantFrom('opening', 'moving', 'moving', 'moving'),
  ms: fc.noBias(fc.integer({ min: 0, max: 120 })),
  audit: fc.boolean(),
});

/** Checks the store against what the pipeline was told, and empties 'a' and 'b' so that compaction has work. */
class Auditor {
  readonly applied = new Set<string>();
  readonly #log: string;

  constructor(log: string) {
    this.#log = log;
    writeFileSync(log, '');
  }

  async audit(connection: Connection) {
    const [waiting, a, b] = [await idsIn(connection, 'in'), await idsIn(connection, 'a'), await idsIn(connection, 'b')];
    expect(a, 'a transaction was split').toEqual(b);
    expect(repeats([...this.applied, ...a]), 'applied twice').toEqual([]);
    for (const id of a) this.applied.add(id);
    expect(repeats([...this.applied, ...waiting]), 'applied, and yet waiting').toEqual([]);

    const lines = readFileSync(this.#log, 'utf8').split('\n').slice(0, -1);
    const confirmed = (what: string) => lines.filter((line) => line.startsWith(what)).map((line) => line.split(' ')[1]);
    const known = new Set([...this.applied, ...waiting]);
    expect(without(confirmed('sent'), known), 'confirmed sends were lost').toEqual([]);
    expect(without(confirmed('moved'), this.applied), 'confirmed commits were lost').toEqual([]);
    expect(repeats(confirmed('moved')), 'committed twice').toEqual([]);
    for (const name of ['a', 'b']) expect(await connection.admin.purge(name)).toBe(a.length);
  }
}

async function idsIn(connection: Connection, name: string): Promise<string[]> {
  const bodies = (await browseAll(connection, name)).map(({ body }) => body as { id: string; padding: string });
  expect(bodies.filter(({ id, padding }) => padding.replaceAll(id, '') !== '')).toEqual([]);
  const { queues } = await connection.admin.stats();
  expect(queues.find((queue) => queue.name === name)?.depth ?? 0).toBe(bodies.length);
  return bodies.map(({ id }) => id).sort();
}

const without = (ids: string[], others: Set<string>) => ids.filter((id) => !others.has(id));
const repeats = (ids: string[]) => ids.sort().filter((id, i) => id === ids[i - 1]);

test.each([['always'], [{ interval: 10 }], ['never']] as const)(
  'a pipeline killed at random under fsync %j loses nothing, repeats nothing and splits nothing',
  { timeout: 6000 * KILLS },
  async (fsync) => {
    const [store, log] = [newPath(), newPath('confirmed')];
    // Small segments bring rolls, checkpoints and compaction within reach of the kills.
    const options: ConnectOptions = { fsync, segmentBytes: 128 * 1024, policy: { maxDeliveries: 1000 } };
    const auditor = new Auditor(log);
    const plans = fc.sample(plan, { seed: SEED, numRuns: KILLS });
    for (const [run, { after, ms, audit }] of plans.entries()) {
      const settings = JSON.stringify({ ...options, blockingSync: run % 2 === 0 });
      const { child, done, printed } = launch(process.execPath, [PIPELINE, store, log, String(run), settings]);
      await printed(after);
      await sleep(after === 'opening' ? ms / 6 : ms);
      child.kill('SIGKILL');
      expect(await done).toMatchObject({ signal: 'SIGKILL', complaints: '' });
      if (audit || run === KILLS - 1) await using(store, (connection) => auditor.audit(connection), options);
    }
    expect(auditor.applied.size).toBeGreaterThanOrEqual(plans.filter(({ after }) => after === 'moving').length);
  },
);

test('after a kill in the middle of a write, the pipeline says that it cut the tail, and nothing else', async () => {
  const [store, log] = [newPath(), newPath('confirmed')];
  const auditor = new Auditor(log);
  async function live(run: number) {
    const { child, done, printed } = launch(process.execPath, [PIPELINE, store, log, String(run), '{}']);
    await printed('moving');
    child.kill('SIGKILL');
    return done;
  }
  await live(0);
  const last = readdirSync(store).findLast((name) => name.endsWith('.seg'))!;
  appendFileSync(join(store, last), 'the first pages of a batch');
  expect(await live(1)).toMatchObject({ stderr: expect.stringContaining('A torn tail'), complaints: '' });
  await using(store, (connection) => auditor.audit(connection));
});

import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { launch, using } from '../cli/run.js';
import { fulfil } from './fixtures/shop.js';
import { PATIENT, Shop, WAYS, drained, useServer, waiting } from './rig.js';

const WORKER = fileURLToPath(new URL('fixtures/worker.js', import.meta.url));
const KILLS = Number(process.env.CRASH_KILLS ?? 4);
const SEED = Number(process.env.CRASH_SEED ?? 1);

useServer();

function start(shop: Shop, job: object) {
  return launch(process.execPath, [WORKER, JSON.stringify({ store: shop.store, spec: shop.spec, ...job })]);
}

async function killAt(shop: Shop, task: string, step: string) {
  const { done } = start(shop, { task, killAt: step, options: { ...PATIENT, fsync: 'never' } });
  expect(await done, step).toMatchObject({ signal: 'SIGKILL', complaints: '' });
}

/** Each step, how many transactions the store has prepared by then, and whether the order must go through. */
const ONE_DATABASE = [
  ['in the handler', 0, false],
  ['after db.prepare', 0, false],
  ['before db.commit', 1, false],
  ['after db.commit', 1, true],
  ['after store.commit', 0, true],
  ['after db.forget', 0, true],
] as const;
const TWO_DATABASES = [
  ['in the handler', 0, false],
  ['after db.prepare', 0, false],
  ['after other.prepare', 0, false],
  ['before db.commit', 1, true],
  ['after db.commit', 1, true],
  ['after other.commit', 1, true],
  ['after store.commit', 0, true],
] as const;

describe.each(WAYS)('%s', (way) => {
  const isTwoPhase = way === 'two-phase';

  test.each<readonly [string, number, boolean]>(isTwoPhase ? TWO_DATABASES : ONE_DATABASE)(
    'killed %s, an order is applied whole or not at all, and in the end once',
    async (step, inDoubt, isApplied) => {
      const shop = await Shop.create(way);
      await using(shop.store, (connection) => connection.send('orders', 'a'));
      await killAt(shop, 'listen', step);

      const connection = await shop.connect();
      expect(await connection.xa.recover()).toHaveLength(inDoubt);
      const manager = await shop.manage(connection, shop.databases().resources);
      expect([await connection.xa.recover(), await shop.branches(), await shop.markers()]).toEqual([[], [], []]);
      expect(await shop.audit(connection)).toEqual(isApplied ? ['a'] : []);

      const redelivered: boolean[] = [];
      await manager.listen('orders', (message, tx, handles) => {
        redelivered.push(message.redelivered);
        return fulfil(message.body, tx, handles);
      });
      await drained(connection);
      expect(await shop.audit(connection)).toEqual(['a']);
      expect(redelivered).toEqual(isApplied ? [] : [true]);
    },
  );

  test('recovery may itself be killed after each of its steps', async () => {
    const shop = await Shop.create(way);
    await using(shop.store, (connection) => connection.sendBatch('orders', [{ body: 'a' }]));
    const [undecided, decided] = isTwoPhase
      ? [
          ['after other.prepare', 'after db.settle', 'after other.settle'],
          ['before db.commit', 'after db.settle', 'after other.settle', 'after store.commit'],
        ]
      : [
          ['before db.commit', 'after db.outcome', 'after store.rollback'],
          ['after db.commit', 'after db.outcome', 'after store.commit', 'after db.forget'],
        ];
    for (const [crash, ...steps] of [undecided, decided]) {
      await killAt(shop, 'listen', crash);
      for (const step of steps) await killAt(shop, 'recover', step);
      const { connection, manager } = await shop.open();
      expect(await shop.audit(connection)).toEqual(crash === decided[0] ? ['a'] : []);
      await manager.close();
      await connection.close();
    }
  });

  test(
    'two named managers on one database, killed at random under load, agree with it exactly',
    { timeout: 10_000 * KILLS },
    async () => {
      const shop = await Shop.create(way);
      const [names, log] = [['one', 'one:more'], `${shop.store}.log`];
      writeFileSync(log, '');
      const delays = fc.sample(fc.noBias(fc.integer({ min: 0, max: 200 })), { seed: SEED, numRuns: KILLS });
      for (const [run, ms] of delays.entries()) {
        const options = { ...PATIENT, fsync: run % 2 ? 'never' : 'always', segmentBytes: 128 * 1024 };
        const { child, done, printed } = start(shop, { task: 'busy', names, log, run, options });
        // Every third kill aims at recovery.
        await printed(run % 3 === 1 ? 'opening' : 'working');
        await sleep(run % 3 === 1 ? ms / 2 : ms);
        child.kill('SIGKILL');
        expect(await done).toMatchObject({ signal: 'SIGKILL', complaints: '' });
      }

      const connection = await shop.connect();
      const { resources } = shop.databases();
      const managers = await Promise.all(names.map((name) => shop.manage(connection, resources, { name })));
      const known = new Set([...(await shop.audit(connection)), ...(await waiting(connection, 'orders'))]);
      const confirmed = readFileSync(log, 'utf8').split('\n').slice(0, -1);
      expect(confirmed.length).toBeGreaterThanOrEqual(KILLS / 2);
      expect(confirmed.filter((id) => !known.has(id))).toEqual([]);

      await managers[0].listen('orders', ({ body }, tx, handles) => fulfil(body, tx, handles), { concurrency: 8 });
      await drained(connection);
      await Promise.all(managers.map((manager) => manager.close()));
      expect(await shop.audit(connection)).toEqual([...known].sort());
      expect(await shop.markers()).toEqual([]);
    },
  );
});

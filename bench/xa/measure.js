import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import path from 'node:path';
import pg from 'pg';
import { loadSpoolmq } from '../harness/index.js';

const BODY = 'x'.repeat(256);
const SCHEMA = 'CREATE TABLE orders (id integer PRIMARY KEY, body text NOT NULL)';
const COUNT = 'SELECT count(*) AS count FROM orders';

async function openPostgres({ config, concurrency, way }) {
  const pool = new pg.Pool({ ...config, max: concurrency });
  await pool.query(SCHEMA);
  const insert = (db, id, body) => db.query('INSERT INTO orders VALUES ($1, $2)', [id, body]);
  return {
    insert,
    resource: (xa) => xa.postgres(pool, { twoPhase: way === 'two-phase' }),
    async transact(id) {
      const client = await pool.connect();
      await client.query('BEGIN');
      await insert(client, id, BODY);
      await client.query('COMMIT');
      client.release();
    },
    count: async () => Number((await pool.query(COUNT)).rows[0].count),
    close: () => pool.end(),
  };
}

function openSqlite({ directory }) {
  const Database = createRequire(import.meta.url)('better-sqlite3');
  const database = new Database(path.join(directory, 'orders.db'));
  database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; ${SCHEMA}`);
  const statement = database.prepare('INSERT INTO orders VALUES (?, ?)');
  return {
    insert: (_, id, body) => statement.run(id, body),
    resource: (xa) => xa.sqlite(database),
    transact: database.transaction((id) => statement.run(id, BODY)),
    count: () => database.prepare(COUNT).get().count,
    close: () => database.close(),
  };
}

/** Gives `lap(from, to, isLast)`, which resolves with the time that the inserts of those ids took, and `finish(total)`. */
function plain(database, { concurrency }) {
  return {
    async lap(from, to) {
      const start = performance.now();
      const loop = async () => {
        while (from < to) await database.transact(from++);
      };
      await Promise.all(Array.from({ length: concurrency }, loop));
      return performance.now() - start;
    },
    finish() {},
  };
}

async function managed(database, { directory, concurrency }) {
  const [{ connect }, xa] = await Promise.all([loadSpoolmq(), loadSpoolmq('xa/index.js')]);
  const connection = await connect(path.join(directory, 'store'));
  const manager = await xa.TransactionManager.open(connection, { db: database.resource(xa) });
  let [left, drained, failed] = [0];
  const handler = async ({ body, properties }, tx, { db }) => {
    await database.insert(db, properties.id, body);
    await tx.send('invoices', body);
    if (--left === 0) drained();
  };
  return {
    async lap(from, to, isLast) {
      const orders = Array.from({ length: to - from }, (_, i) => ({ body: BODY, properties: { id: from + i } }));
      await connection.sendBatch('orders', orders);
      left = orders.length;
      const done = new Promise((...settle) => ([drained, failed] = settle));
      const start = performance.now();
      const listener = await manager.listen('orders', handler, { concurrency, onError: failed });
      await done;
      // Both wait for the last commits, and the manager also deletes the last markers.
      await (isLast ? manager : listener).close();
      return performance.now() - start;
    },
    async finish(total) {
      const { queues, prepared } = await connection.admin.stats();
      const depthOf = (name) => queues.find((queue) => queue.name === name)?.depth ?? 0;
      assert.deepEqual([depthOf('orders'), depthOf('invoices'), prepared], [0, total, []]);
      await connection.close();
    },
  };
}

/** Transactions a second, after a warm-up of as many. */
export async function rate(job) {
  const database = job.database === 'sqlite' ? openSqlite(job) : await openPostgres(job);
  const { lap, finish } = await (job.way === 'plain' ? plain : managed)(database, job);
  const warmUp = job.count;
  await lap(0, warmUp);
  const elapsed = await lap(warmUp, warmUp + job.count, true);
  await finish(warmUp + job.count);
  assert.equal(await database.count(), warmUp + job.count);
  await database.close();
  return (1000 * job.count) / elapsed;
}

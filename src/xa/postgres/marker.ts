import { SpoolError } from '../../model/errors.js';
import { because, driverCode } from '../failures.js';
import type { Branch, MarkerParticipant, Outcome, Warn } from '../resource.js';
import { fromServer, type PostgresHandle } from './driver.js';
import type { Lease } from './lease.js';
import type { Server } from './server.js';
import { Work } from './work.js';

const TABLE = 'spoolmq_commits';
const CREATE = `CREATE TABLE ${TABLE} (id text COLLATE "C" PRIMARY KEY)`;
const FIND = `
  SELECT c.oid::text AS oid, format('%I.%I', nspname, relname) AS name,
         (has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT')
           AND has_table_privilege(c.oid, 'DELETE') AND relpersistence = 'p')::text AS usable
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass('${TABLE}')`;

const UNIQUE_VIOLATION = '23505';
const LOCK_NOT_AVAILABLE = '55P03';

interface Table {
  readonly oid: string;
  /** Qualified and quoted, so that a handler's `search_path` does not matter. */
  readonly name: string;
  readonly usable: string;
}

export async function openWithMarkers(server: Server, warn: Warn): Promise<MarkerParticipant<PostgresHandle>> {
  const table = await server.recover(findOrCreateTable);
  const level = server.facts.synchronous_commit === 'off' ? 'on' : server.facts.synchronous_commit;
  // The timeout ends a transaction whose client vanished with its socket open. Recovery waits for that.
  const beforeMarker = `SET LOCAL synchronous_commit = '${level}'; SET LOCAL idle_in_transaction_session_timeout = '60s'`;

  return {
    twoPhase: false,
    identity: server.identity,
    generation: table.oid,
    listPrepared: (prefix) => server.listPrepared(prefix),
    async begin(id) {
      const work = await Work.begin(server.pool, warn);
      return branch(work, `${beforeMarker}; INSERT INTO ${table.name} VALUES (${work.lease.literal(id)})`);
    },
    list: (prefix) =>
      server.recover(async (lease) => {
        const { rows } = await lease.query(`SELECT id FROM ${table.name} WHERE starts_with(id, $1)`, [prefix]);
        return rows.map((row) => (row as { id: string }).id);
      }),
    outcome: (id) => server.recover((lease) => probe(lease, table, id)),
    forget: (ids) =>
      server.recover(async (lease) => void (await lease.query(`DELETE FROM ${table.name} WHERE id = ANY($1)`, [ids]))),
    close: server.watch(warn),
  };
}

function branch(work: Work, writeMarker: string): Branch<PostgresHandle> {
  const { lease } = work;
  return {
    handle: work.handle,
    async prepare() {
      await work.finish();
      await lease.query(writeMarker);
    },
    async commit() {
      let command: string;
      try {
        ({ command } = await lease.query('COMMIT'));
      } catch (error) {
        if (await lease.refused(error)) {
          lease.release();
          throw because('ROLLED_BACK', 'PostgreSQL refused to commit', error);
        }
        lease.destroy();
        throw error;
      }
      lease.release();
      // COMMIT raises no error in a transaction that has failed.
      if (command !== 'COMMIT') throw new SpoolError('ROLLED_BACK', 'PostgreSQL answered COMMIT by rolling back.');
    },
    rollback: () => work.rollback(),
  };
}

/** A SELECT would miss a commit that is still on its way. An INSERT of the same key waits for it. */
async function probe(lease: Lease, table: Table, id: string): Promise<Outcome> {
  try {
    await lease.query(
      `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '1s'; SET LOCAL statement_timeout = 0;
       INSERT INTO ${table.name} VALUES (${lease.literal(id)}); ROLLBACK`,
    );
    return 'rollback';
  } catch (error) {
    if (driverCode(error) === LOCK_NOT_AVAILABLE) {
      throw new SpoolError('BUSY', `A PostgreSQL session still has transaction ${id} open. Waiting for it to end.`);
    }
    if (driverCode(error) !== UNIQUE_VIOLATION) throw error;
    await lease.query('ROLLBACK');
    return 'commit';
  }
}

async function findOrCreateTable(lease: Lease): Promise<Table> {
  const find = async (): Promise<Table | undefined> => (await lease.query(FIND)).rows[0] as Table | undefined;
  let table = await find();
  if (!table) {
    try {
      await lease.query(`SET LOCAL synchronous_commit = on; ${CREATE}`);
    } catch (error) {
      if (!fromServer(error)) throw error;
      // Another manager may have created it at the same moment.
      if (!(await find()))
        throw because('UNAUTHORIZED', `Have an administrator run \`${CREATE}\`, which failed`, error);
    }
    table = (await find())!;
  }
  if (table.usable === 'true') return table;
  throw new SpoolError(
    'UNAUTHORIZED',
    `${table.name} must be a logged table, on which this role has SELECT, INSERT and DELETE.`,
  );
}

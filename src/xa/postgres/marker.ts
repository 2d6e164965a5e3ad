import { ignore, SpoolError } from '../../model/errors.js';
import { wrapError } from '../errors.js';
import type { Branch, MarkerParticipant } from '../resource.js';
import { fromServer, literal, type PgResult, type PostgresHandle } from './driver.js';
import type { PooledConnection } from './pooled-connection.js';
import { probe } from './probe.js';
import type { Server } from './server.js';
import { LocalTransaction } from './local-transaction.js';

const TABLE = 'spoolmq_commits';
const CREATE = `CREATE TABLE ${TABLE} (id text COLLATE "C" PRIMARY KEY)`;
const FIND = `
  SELECT c.oid::text AS oid, format('%I.%I', nspname, relname) AS name,
         (has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT')
           AND has_table_privilege(c.oid, 'DELETE') AND relpersistence = 'p')::text AS usable
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)`;

const HAS_FOREIGN_TABLES = 'SELECT 1 FROM pg_foreign_table LIMIT 1';
const WRITTEN_FOREIGN_TABLES = `
  SELECT ftrelid::regclass::text AS name FROM pg_foreign_table JOIN pg_locks ON relation = ftrelid
  WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')`;

interface Table {
  readonly oid: string;
  /** Qualified and quoted, so that a handler's `search_path` does not matter. */
  readonly name: string;
  readonly usable: string;
}

export async function openWithMarkers(server: Server): Promise<MarkerParticipant<PostgresHandle>> {
  const table = await server.withRecoveryConnection(findOrCreateTable);
  const level = server.info.synchronous_commit === 'off' ? 'on' : server.info.synchronous_commit;
  const commit = `SET LOCAL synchronous_commit = '${level}'; COMMIT`;
  const insert = (id: string): string => `INSERT INTO ${table.name} VALUES (${literal(id)})`;
  // Ids are passed as one string, separated by newlines. The subquery keeps the planner from estimating each id.
  const list = `SELECT string_agg(id, chr(10)) AS ids FROM ${table.name} WHERE starts_with(id, $1)`;
  const forget = `DELETE FROM ${table.name} WHERE id = ANY((SELECT string_to_array($1, chr(10)))::text[])`;

  // The server's default may be SERIALIZABLE, under which this clean-up would make handlers' transactions fail.
  const runReadCommitted = (sql: string, value: unknown): Promise<PgResult> =>
    server.withRecoveryConnection(async (connection) => {
      await connection.query('BEGIN ISOLATION LEVEL READ COMMITTED');
      const result = await connection.query(sql, [value]);
      await connection.query('COMMIT');
      return result;
    });

  return {
    twoPhase: false,
    identity: server.identity,
    generation: table.oid,
    listPrepared: (prefix) => server.listPrepared(prefix),
    begin: async (id) => branch(await LocalTransaction.begin(server), insert(id), commit),
    async list(prefix) {
      const [{ ids }] = (await runReadCommitted(list, prefix)).rows as { ids: string | null }[];
      return ids?.split('\n') ?? [];
    },
    outcome: (id) =>
      server.withRecoveryConnection(async (connection) => {
        if ((await findTable(connection, table.name))?.oid !== table.oid) {
          throw new SpoolError('CONFLICT', `${table.name} has been dropped, so the outcome of ${id} is unknown.`);
        }
        return probe(server, connection, insert(id), id);
      }),
    forget: async (ids) => void (await runReadCommitted(forget, ids.join('\n'))),
    close: server.watch(),
  };
}

function branch(transaction: LocalTransaction, insertMarker: string, commit: string): Branch<PostgresHandle> {
  const { connection } = transaction;
  return {
    handle: transaction.handle,
    // The marker comes last, because no query may precede a handler's SET TRANSACTION.
    prepare: () =>
      transaction.finish(async () => {
        const { rows } = await connection.query(`${transaction.epilogue}; ${insertMarker}; ${HAS_FOREIGN_TABLES}`);
        if (rows.length > 0) await refuseForeignWrites(connection);
      }),
    interrupt: () => transaction.interrupt(),
    async commit() {
      const refusal = await connection.finish(() =>
        // COMMIT alone raises no error in a transaction that has failed, but the SET before it does.
        connection.query(commit).then(ignore, async (error: unknown) => {
          if (await connection.refused(error)) return wrapError('ROLLED_BACK', 'PostgreSQL refused to commit', error);
          throw error;
        }),
      );
      if (refusal) throw refusal;
    },
    rollback: () => transaction.rollback(),
  };
}

/** A foreign server commits its rows before this one commits the marker, so the two commits are not atomic. */
async function refuseForeignWrites(connection: PooledConnection): Promise<void> {
  const [written] = (await connection.query(WRITTEN_FOREIGN_TABLES)).rows as { name: string }[];
  if (!written) return;
  throw new SpoolError(
    'UNSUPPORTED',
    `The transaction was rolled back, because its write to the foreign table ${written.name} cannot commit together ` +
      'with the rest. Make that database a resource of its own, with { twoPhase: true }.',
  );
}

async function findTable(connection: PooledConnection, name: string): Promise<Table | undefined> {
  return (await connection.query(FIND, [name])).rows[0] as Table | undefined;
}

async function findOrCreateTable(connection: PooledConnection): Promise<Table> {
  const find = (): Promise<Table | undefined> => findTable(connection, TABLE);
  let table = await find();
  if (!table) {
    try {
      await connection.query(`SET LOCAL synchronous_commit = on; ${CREATE}`);
    } catch (error) {
      if (!fromServer(error)) throw error;
      // Another manager may have created it at the same moment.
      if (!(await find()))
        throw wrapError(
          'UNAUTHORIZED',
          `Ask an administrator to run \`${CREATE}\`. This role could not create the table`,
          error,
        );
    }
    table = (await find())!;
  }
  if (table.usable === 'true') return table;
  throw new SpoolError(
    'UNAUTHORIZED',
    `${table.name} must be a logged table, on which this role has SELECT, INSERT and DELETE.`,
  );
}

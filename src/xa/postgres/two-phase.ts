import { SpoolError } from '../../model/errors.js';
import { wrapError, driverCode } from '../errors.js';
import type { Branch, Outcome, TwoPhaseParticipant } from '../resource.js';
import { literal, type PostgresHandle } from './driver.js';
import type { PooledConnection } from './pooled-connection.js';
import type { Server } from './server.js';
import { LocalTransaction } from './local-transaction.js';

const NO_SUCH_BRANCH = '42704';
const BRANCH_IS_BUSY = '55000';
const NOT_THE_OWNER = '42501';

export function openTwoPhase(server: Server): TwoPhaseParticipant<PostgresHandle> {
  if (server.info.max_prepared_transactions === '0') {
    throw new SpoolError(
      'UNSUPPORTED',
      'PostgreSQL has max_prepared_transactions = 0. Raise it to at least the size of the pool and restart the ' +
        'server, or leave out { twoPhase: true }, which a single database does not need.',
    );
  }
  return {
    twoPhase: true,
    identity: server.identity,
    begin: async (id) => branch(await LocalTransaction.begin(server), id),
    list: (prefix) => server.listPrepared(prefix),
    settle: (id, outcome) =>
      server.withRecoveryConnection(async (connection) => {
        try {
          await settle(connection, id, outcome);
        } catch (error) {
          if (driverCode(error) === BRANCH_IS_BUSY) throw wrapError('BUSY', 'Waiting for another session', error);
          if (driverCode(error) === NOT_THE_OWNER) {
            throw wrapError(
              'UNAUTHORIZED',
              `Commit or roll back ${id} as the role that pg_prepared_xacts lists as its owner`,
              error,
            );
          }
          if (driverCode(error) !== NO_SUCH_BRANCH) throw error;
        }
      }),
    close: server.watch(),
  };
}

/** A branch keeps its connection until it is settled, because all others in the pool may be waiting for its locks. */
function branch(transaction: LocalTransaction, id: string): Branch<PostgresHandle> {
  const { connection } = transaction;
  let state: 'open' | 'prepared' | 'unknown' = 'open';
  const end = (outcome: Outcome): Promise<void> => connection.finish(() => settle(connection, id, outcome));
  return {
    handle: transaction.handle,
    async prepare() {
      await transaction.finish();
      try {
        // PREPARE alone raises no error in a transaction that has failed, but the epilogue does.
        await connection.query(`${transaction.epilogue}; PREPARE TRANSACTION ${literal(id)}`);
      } catch (error) {
        if (!(await connection.refused(error))) state = 'unknown';
        if (!isOutOfSlots(error)) throw error;
        throw wrapError('BUSY', "The transaction was rolled back. Raise PostgreSQL's max_prepared_transactions", error);
      }
      state = 'prepared';
    },
    interrupt: () => transaction.interrupt(),
    commit: () => end('commit'),
    async rollback() {
      if (state === 'open') return transaction.rollback();
      if (state === 'prepared') return end('rollback');
      connection.destroy();
      throw new SpoolError('DISCONNECTED', `The connection was lost while ${id} was being prepared.`);
    },
    abandon: () => connection.release(),
  };
}

async function settle(connection: PooledConnection, id: string, outcome: Outcome): Promise<void> {
  await connection.query(`${outcome === 'commit' ? 'COMMIT' : 'ROLLBACK'} PREPARED ${literal(id)}`);
}

/** SQLSTATE 53200 means any lack of memory, so the routine is checked too. */
function isOutOfSlots(error: unknown): boolean {
  return driverCode(error) === '53200' && (error as { routine?: string }).routine === 'MarkAsPreparing';
}

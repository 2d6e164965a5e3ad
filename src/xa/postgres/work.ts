import { DONE } from '../../model/deferred.js';
import { ignore, SpoolError } from '../../model/errors.js';
import { Count } from '../count.js';
import { driverCode } from '../failures.js';
import { effectOf, type Effect } from '../sql-effect.js';
import { SqlGuard } from '../sql-guard.js';
import type { PostgresHandle } from './driver.js';
import { Lease } from './lease.js';
import { BEGIN, BEGIN_AGAIN, beginNow, canCarry, queryAfter, riderErrors, takesPreamble } from './preamble.js';
import type { Rider } from './rider.js';
import type { Server } from './server.js';

type QueryConfig = { text?: unknown; callback?: unknown; submit?: unknown; cursor?: { text?: unknown } };

const NO_SUCH_STATEMENT = '26000';

/** A session that is younger than the transaction has only inherited its process id. */
const CANCEL = `
  SELECT pg_cancel_backend(pid) FROM pg_stat_activity
  WHERE pid = $1 AND datname = current_database() AND backend_start < now() - $2::float8 * interval '1 ms'`;

/** An open transaction while it is in a handler's hands. */
export class Work {
  readonly lease: Lease;
  readonly id: string;
  readonly handle: PostgresHandle;
  readonly #server: Server;
  readonly #leasedAt = performance.now();
  readonly #guard = new SqlGuard();
  readonly #running = new Count();
  /** The manager's own statement, until it has been sent. */
  #rider: Rider | undefined;
  #hasBegun = false;
  #queries = 0;
  #isCatchingUp = false;
  #isCutOff = false;
  /** Whether the handler began a cursor, a stream or a query with a callback, whose end cannot be seen from here. */
  #streamed = false;

  private constructor(server: Server, lease: Lease, id: string, rider: Rider | undefined) {
    this.id = id;
    this.#server = server;
    this.#rider = rider;
    this.lease = lease;
    this.handle = {
      query: (...args: unknown[]) => this.#query(args) as Promise<unknown>,
      escapeLiteral: (text) => lease.client.escapeLiteral(text),
      escapeIdentifier: (text) => lease.client.escapeIdentifier(text),
    };
  }

  /**
   * BEGIN and `rider` travel with the handler's first query if that has parameters, and so cannot be a SET TRANSACTION,
   * which nothing may precede. Else `rider` runs in `finish`.
   */
  static async begin<T>(server: Server, id: string, rider: Rider | undefined, branchOf: (work: Work) => T): Promise<T> {
    const lease = await Lease.from(server.pool);
    const work = new Work(server, lease, id, rider);
    // After a failure BEGIN goes first, so that an outage is met before a handler runs, and is not held against it.
    if (server.isProven && takesPreamble(lease.client)) return branchOf(work);
    try {
      await lease.query('BEGIN');
    } catch (error) {
      lease.destroy();
      throw error;
    }
    work.#hasBegun = server.isProven = true;
    return branchOf(work);
  }

  /** Takes the transaction back, and waits for queries that the handler did not. Rejects if any failed. */
  finish(): Promise<void> {
    this.#guard.close();
    const isDone = this.#hasBegun && this.#rider === undefined && !this.#streamed && this.#running.isZero;
    return isDone && this.#guard.isIntact && this.lease.isConnected ? DONE : this.#catchUp();
  }

  /** If `finish` is waiting for a statement, ends that statement, and `finish` rejects. */
  interrupt(): void {
    if (this.#isCatchingUp) this.#cutOff();
  }

  /** Ends the lease. It cannot fail: PostgreSQL rolls back when a connection ends. */
  async rollback(): Promise<void> {
    this.#guard.close();
    this.#server.isProven = false;
    if (this.#isCutOff) return;
    if (!this.#hasBegun) return this.lease.release();
    if (this.#running.isZero && !this.#streamed) {
      await this.lease.finish((lease) => lease.query('ROLLBACK')).catch(ignore);
    } else this.#cutOff();
  }

  #cutOff(): void {
    if (this.#isCutOff) return;
    this.#isCutOff = true;
    const target = [this.lease.client.processID, performance.now() - this.#leasedAt];
    this.lease.destroy();
    // The server notices a closed socket only between statements, and until then it keeps its locks.
    this.#server.recover((lease) => lease.query(CANCEL, target)).catch(ignore);
  }

  async #catchUp(): Promise<void> {
    this.#isCatchingUp = true;
    try {
      await this.#runLast();
    } finally {
      this.#isCatchingUp = false;
    }
    if (this.#isCutOff) throw new SpoolError('ROLLED_BACK', 'The transaction was interrupted.');
  }

  async #runLast(): Promise<void> {
    if (!this.#running.isZero) await this.#running.zero();
    this.#guard.checkIntact();
    this.lease.checkConnected();
    const last = this.#rider?.sql(this.id) ?? (this.#streamed ? 'SELECT' : '');
    if (last === '' && this.#hasBegun) return;
    const sql = this.#hasBegun ? last : `BEGIN; ${last}`;
    this.#hasBegun = true;
    await this.lease.query(sql);
  }

  #query(args: unknown[]): unknown {
    const config = (typeof args[0] === 'string' ? { text: args[0] } : (args[0] ?? {})) as QueryConfig;
    const text = config.text ?? config.cursor?.text;
    const effect = typeof text === 'string' ? effectOf(text, 'postgres') : 'none';

    if (config.submit || config.callback || typeof args[args.length - 1] === 'function') {
      this.#streamed = true;
      return this.#send(args, effect);
    }
    let result: Promise<unknown>;
    try {
      result = this.#send(args, effect) as Promise<unknown>;
    } catch (error) {
      result = Promise.reject(error);
    }
    if (this.#guard.closed) {
      // If it is not awaited, it must neither end the process nor vanish unseen.
      result.catch(this.#server.warn);
      return result;
    }
    this.#running.up();
    const watched: Promise<unknown> = result.then(
      (value) => {
        this.#guard.succeeded(effect);
        this.#running.down();
        return value;
      },
      (error) => {
        this.#guard.failed(error);
        this.#running.down();
        // As `pg` does, so that the stack leads to the handler and not to the socket.
        if (error instanceof Error) Error.captureStackTrace(error);
        // Only now, since the stack leads there only through a promise with one listener.
        watched.catch(ignore);
        throw error;
      },
    );
    return watched;
  }

  #send(args: unknown[], effect: Effect): unknown {
    const { client } = this.lease;
    this.#guard.admit(effect);
    this.#queries++;
    if (!this.#hasBegun) {
      this.#hasBegun = true;
      if (canCarry(args)) return this.#carry(args);
      beginNow(client);
    }
    return client.query(...args);
  }

  #carry(args: unknown[]): Promise<unknown> {
    const { client } = this.lease;
    const rider = this.#rider;
    this.#rider = undefined;
    return new Promise((resolve, reject) => {
      queryAfter(client, BEGIN, rider?.messages(client, this.id) ?? '', args, (error, result) => {
        if (!error) return resolve(result);
        if (!rider || driverCode(error) !== NO_SUCH_STATEMENT || !riderErrors.has(error)) return reject(error);
        rider.stopPreparing();
        // Queries in line behind this one will find the transaction failed, and so it stays.
        if (this.#queries > 1) return reject(error);
        queryAfter(client, BEGIN_AGAIN, rider.messages(client, this.id), args, (again, late) =>
          again ? reject(again) : resolve(late),
        );
      });
    });
  }
}

import { callbackify } from 'node:util';
import { ignore, SpoolError } from '../../model/errors.js';
import { TaskGroup } from '../../util/task-group.js';
import { isTransactionControl } from '../nested-transaction.js';
import { effectOf, type Effect } from '../sql-effect.js';
import { SqlGuard } from '../sql-guard.js';
import { performance } from '../../util/timers.js';
import { fromServer, type PostgresHandle } from './driver.js';
import { createHandle } from './handle.js';
import { PooledConnection } from './pooled-connection.js';
import type { Server } from './server.js';

type Callback = (error: unknown, result?: unknown) => void;
type QueryConfig = { text?: unknown; callback?: Callback; submit?: unknown; cursor?: { text?: unknown } };
/** A cursor, a stream or another object that runs its own query. `pg` reports every failure to this method. */
type Submittable = { handleError(error: unknown, ...rest: unknown[]): void };

/**
 * Only the role that logged in may see and signal its sessions. A session that is younger than the transaction has
 * only inherited its process id.
 */
const cancel = (pid: number, ageMs: number): string => `
  SET LOCAL ROLE NONE;
  SELECT pg_cancel_backend(pid) FROM pg_stat_activity
  WHERE pid = ${pid} AND datname = current_database() AND backend_start < now() - ${ageMs} * interval '1 ms'`;

/** The PostgreSQL transaction that a handler works in, from BEGIN until the prepare or the rollback. */
export class LocalTransaction {
  readonly connection: PooledConnection;
  readonly handle: PostgresHandle;
  /**
   * SQL that must precede the marker or PREPARE. It puts back the role that the session had, since a handler's role
   * may not write markers, and would own the prepared branch. Deferred triggers run first, under the handler's role.
   */
  readonly epilogue: string;
  readonly #server: Server;
  readonly #startedAt = performance.now();
  readonly #guard = new SqlGuard();
  readonly #running = new TaskGroup();
  #isFinishing = false;
  #isTerminated = false;
  /** Whether the handler began a cursor or a stream, whose end cannot be seen from here. */
  #streamed = false;

  private constructor(server: Server, connection: PooledConnection, role: string) {
    this.#server = server;
    this.epilogue = `SET CONSTRAINTS ALL IMMEDIATE; SET role = ${connection.client.escapeLiteral(role)}`;
    this.connection = connection;
    this.handle = createHandle(server.pool, connection.client, (...args) => this.#query(args));
  }

  static async begin(server: Server): Promise<LocalTransaction> {
    const connection = await PooledConnection.from(server.pool);
    try {
      // Unlike SELECT, SHOW may precede a handler's SET TRANSACTION.
      const [{ role }] = (await connection.query('BEGIN; SHOW role')).rows as { role: string }[];
      return new LocalTransaction(server, connection, role);
    } catch (error) {
      connection.destroy();
      throw error;
    }
  }

  /** Closes the handle, waits for queries that the handler did not await, and runs `last`. Rejects if any failed. */
  async finish(last?: () => Promise<unknown>): Promise<void> {
    this.#guard.close();
    this.#isFinishing = true;
    try {
      await this.#running.idle();
      // The connection runs queries in order, so this answer comes after the end of every stream.
      if (this.#streamed) await this.connection.query('SELECT').catch((error: unknown) => this.#guard.failed(error));
      this.#guard.checkFinished();
      this.connection.checkConnected();
      await last?.();
    } finally {
      this.#isFinishing = false;
    }
    if (this.#isTerminated) throw new SpoolError('ROLLED_BACK', 'The transaction was interrupted.');
  }

  /** If `finish` is waiting for a statement, ends that statement, and `finish` rejects. */
  interrupt(): void {
    if (this.#isFinishing) this.#terminate();
  }

  /** Frees the connection. It cannot fail, because PostgreSQL rolls back when a connection ends. */
  async rollback(): Promise<void> {
    this.#guard.close();
    if (this.#isTerminated) return;
    if (this.#running.size === 0 && !this.#streamed) {
      await this.connection.finish((connection) => connection.query('ROLLBACK')).catch(ignore);
    } else this.#terminate();
  }

  #terminate(): void {
    if (this.#isTerminated) return;
    this.#isTerminated = true;
    const sql = cancel(this.connection.client.processID ?? 0, Math.floor(performance.now() - this.#startedAt));
    this.connection.destroy();
    // The server notices a closed socket only between statements, and until then it keeps its locks.
    this.#server.withRecoveryConnection((connection) => connection.query(sql)).catch(ignore);
  }

  #query(args: unknown[]): unknown {
    const config = (typeof args[0] === 'string' ? { text: args[0] } : (args[0] ?? {})) as QueryConfig;
    const text = config.text ?? config.cursor?.text;
    const effect = typeof text === 'string' ? effectOf(text, 'postgres') : 'none';
    if (config.submit) return this.#submit(args, effect);

    const callback = args.findLast((arg): arg is Callback => typeof arg === 'function') ?? config.callback;
    const isControl = typeof text === 'string' && isTransactionControl(text);
    const run = (given: unknown[]): Promise<unknown> =>
      this.#run(() => (isControl ? this.#nest(text) : this.#send(given, effect)));
    if (!callback) return run(args);
    const query: unknown = config.callback ? Object.create(config, { callback: { value: undefined } }) : args[0];
    const values = args[1] === callback ? undefined : args[1];
    return callbackify(() => run([query, values]))(callback);
  }

  #run(send: () => Promise<unknown>): Promise<unknown> {
    const onUnhandled = this.#guard.closed ? this.#server.warn : ignore;
    const result: Promise<unknown> = send().catch((error: unknown) => {
      // A query that is not awaited must not end the process. This listener is added only now, because an error's
      // stack leads back to the handler only through a promise with one listener.
      result.catch(onUnhandled);
      throw error;
    });
    return result;
  }

  async #nest(sql: string): Promise<unknown> {
    const translation = this.#guard.nest(sql);
    try {
      return [await this.#send([translation.statements.join('; ')], translation.effect)].flat().at(-1);
    } catch (error) {
      translation.failed();
      throw error;
    }
  }

  async #send(args: unknown[], effect: Effect): Promise<unknown> {
    this.#guard.admit(effect);
    this.#running.enter();
    try {
      const result = await this.connection.client.query(...args);
      this.#guard.succeeded(effect);
      return result;
    } catch (error) {
      this.#failed(error);
      throw error;
    } finally {
      this.#running.leave();
    }
  }

  #submit(args: unknown[], effect: Effect): unknown {
    this.#guard.admit(effect);
    this.#streamed = true;
    const query = args[0] as Submittable;
    const report = query.handleError.bind(query);
    let hasFailed = false;
    query.handleError = (error, ...rest) => {
      // Ending the connection fails its current query once more.
      if (hasFailed) return;
      hasFailed = true;
      if (!this.#guard.closed || this.#isFinishing) this.#failed(error);
      report(error, ...rest);
    };
    return this.connection.client.query(...args);
  }

  /**
   * After an error that the server did not send, the state of the connection is unknown. A query that timed out is
   * still running, and after a value that it cannot serialise, `pg` before 8.22 never runs another query.
   */
  #failed(error: unknown): void {
    this.#guard.failed(error);
    if (!fromServer(error)) this.#terminate();
  }
}

import { ignore } from '../../model/errors.js';
import type { Warn } from '../resource.js';
import { effectOf } from '../sql-effect.js';
import { SqlGuard } from '../sql-guard.js';
import type { PgPool, PostgresHandle } from './driver.js';
import { Lease } from './lease.js';

type QueryConfig = { text?: unknown; callback?: unknown; submit?: unknown; cursor?: { text?: unknown } };

/** A session that is younger than the transaction has only inherited its process id. */
const CANCEL = `
  SELECT pg_cancel_backend(pid) FROM pg_stat_activity
  WHERE pid = $1 AND datname = current_database() AND backend_start < now() - $2::float8 * interval '1 ms'`;

/** An open transaction while it is in a handler's hands. */
export class Work {
  readonly lease: Lease;
  readonly handle: PostgresHandle;
  readonly #pool: PgPool;
  readonly #warn: Warn;
  readonly #begunAt = performance.now();
  readonly #guard = new SqlGuard();
  readonly #running = new Set<Promise<void>>();
  /** Whether the handler began a cursor, a stream or a query with a callback, whose end cannot be seen from here. */
  #streamed = false;

  private constructor(pool: PgPool, lease: Lease, warn: Warn) {
    this.#pool = pool;
    this.#warn = warn;
    this.lease = lease;
    this.handle = {
      query: (...args: unknown[]) => this.#query(args) as Promise<unknown>,
      escapeLiteral: (text) => lease.client.escapeLiteral(text),
      escapeIdentifier: (text) => lease.client.escapeIdentifier(text),
    };
  }

  static async begin(pool: PgPool, warn: Warn): Promise<Work> {
    const lease = await Lease.from(pool);
    try {
      await lease.query('BEGIN');
    } catch (error) {
      lease.destroy();
      throw error;
    }
    return new Work(pool, lease, warn);
  }

  /** Takes the transaction back, and waits for queries that the handler did not. Rejects if any failed. */
  async finish(): Promise<void> {
    this.#guard.close();
    if (this.#running.size > 0) await Promise.all(this.#running);
    this.#guard.checkIntact();
  }

  /** Ends the lease. It cannot fail: PostgreSQL rolls back when a connection ends. */
  async rollback(): Promise<void> {
    this.#guard.close();
    if (this.#running.size === 0 && !this.#streamed) {
      await this.lease.finish((lease) => lease.query('ROLLBACK')).catch(ignore);
      return;
    }
    const { processID } = this.lease.client;
    const age = performance.now() - this.#begunAt;
    this.lease.destroy();
    // The server notices a closed socket only between statements, and until then it keeps its locks.
    Lease.urgent(this.#pool)
      .then((lease) => lease.finish(() => lease.query(CANCEL, [processID, age])))
      .catch(ignore);
  }

  #query(args: unknown[]): unknown {
    const config = (typeof args[0] === 'string' ? { text: args[0] } : (args[0] ?? {})) as QueryConfig;
    const text = config.text ?? config.cursor?.text;
    const effect = typeof text === 'string' ? effectOf(text, 'postgres') : 'none';
    const send = (): unknown => {
      this.#guard.admit(effect);
      return (this.lease.client as { query(...args: unknown[]): unknown }).query(...args);
    };

    if (config.submit || config.callback || typeof args[args.length - 1] === 'function') {
      this.#streamed = true;
      return send();
    }
    const result = new Promise((resolve) => resolve(send()));
    if (this.#guard.closed) {
      // If it is not awaited, it must neither end the process nor vanish unseen.
      result.catch(this.#warn);
      return result;
    }
    const running: Promise<void> = result.then(
      () => {
        this.#running.delete(running);
        this.#guard.succeeded(effect);
      },
      (error) => {
        this.#running.delete(running);
        this.#guard.failed(error);
      },
    );
    this.#running.add(running);
    return result;
  }
}

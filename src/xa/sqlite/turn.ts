import { SpoolError } from '../../model/errors.js';
import { because, driverCode } from '../failures.js';
import { takeTurn } from '../turns.js';
import type { SqliteDatabase } from './driver.js';

const FULL = 2;
/** In rollback-journal mode, FULL does not sync the removal of the journal, which is the commit. */
const EXTRA = 3;
/** Only there does `fullfsync` do anything. To set it makes SQLite compile all the connection's statements again. */
const HAS_FULLFSYNC = process.platform === 'darwin';

/** A write transaction that is durable whatever the connection's settings, which it puts back when it ends. */
export class Turn {
  readonly #database: SqliteDatabase;
  readonly #endTurn: () => void;
  readonly #restore: string[] = [];

  private constructor(database: SqliteDatabase, endTurn: () => void) {
    this.#database = database;
    this.#endTurn = endTurn;
  }

  /**
   * `file` is '' for a database in memory. Turns go by file and not by connection, because SQLite waits for a
   * lock by blocking the thread, and so would block the very transaction that it waits for.
   */
  static async take(database: SqliteDatabase, file: string): Promise<Turn> {
    const turn = new Turn(database, await takeTurn(file || database));
    try {
      turn.#begin(file !== '');
    } catch (error) {
      turn.#leave();
      throw String(driverCode(error)).startsWith('SQLITE_BUSY') ? because('BUSY', 'SQLite is in use', error) : error;
    }
    return turn;
  }

  commit(): void {
    try {
      this.#database.exec('COMMIT');
    } catch (error) {
      // A lock or a deferred constraint leaves the transaction open. After other errors there is no telling.
      if (!this.#database.inTransaction) throw error;
      this.#database.exec('ROLLBACK');
      throw because('ROLLED_BACK', 'SQLite refused to commit', error);
    } finally {
      this.#leave();
    }
  }

  rollback(): void {
    try {
      if (this.#database.inTransaction) this.#database.exec('ROLLBACK');
    } finally {
      this.#leave();
    }
  }

  #begin(onDisk: boolean): void {
    if (this.#database.inTransaction) {
      throw new SpoolError('BUSY', 'The application has a transaction of its own open on this SQLite connection.');
    }
    const mode = this.#force('main.journal_mode', 'delete', (now) => now === 'off' || (onDisk && now === 'memory'));
    const level = mode === 'wal' ? FULL : EXTRA;
    this.#force('main.synchronous', level, (now) => Number(now) < level);
    if (HAS_FULLFSYNC) this.#force('fullfsync', 1, (on) => Number(on) === 0);
    this.#database.exec('BEGIN IMMEDIATE');
  }

  /** Returns the setting as it was. */
  #force(setting: string, value: string | number, isUnsafe: (current: string) => boolean): string {
    const current = String(this.#database.pragma(setting, { simple: true }));
    if (!isUnsafe(current)) return current;
    this.#database.exec(`PRAGMA ${setting} = ${value}`);
    this.#restore.push(`PRAGMA ${setting} = ${current}`);
    return current;
  }

  #leave(): void {
    try {
      if (this.#restore.length > 0) this.#database.exec(this.#restore.join(';'));
    } catch {
      // The connection is closed or busy. Settings that stay strict must not hide the transaction's outcome.
    }
    this.#endTurn();
  }
}

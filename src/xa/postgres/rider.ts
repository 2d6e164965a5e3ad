import { literal, type PgClient } from './driver.js';
import { close, execute, parse } from './messages.js';

/** A statement of the manager's that runs in every transaction, with the branch's id as its one parameter. */
export class Rider {
  readonly #sqlWith: (value: string) => string;
  #name: string;
  readonly #preparedOn = new WeakSet<PgClient>();

  /** Unless `name` is '', each session parses and plans it only once. */
  constructor(sqlWith: (value: string) => string, name: string) {
    this.#sqlWith = sqlWith;
    this.#name = name;
  }

  sql(id: string): string {
    return this.#sqlWith(literal(id));
  }

  /** Requires: they are the next that `client` sends. */
  messages(client: PgClient, id: string): string {
    const name = this.#name;
    if (name === '') return parse(name, this.#sqlWith('$1')) + execute(name, id);
    if (this.#preparedOn.has(client)) return execute(name, id);
    this.#preparedOn.add(client);
    // Another manager on the pool may have prepared it.
    return close(name) + parse(name, this.#sqlWith('$1')) + execute(name, id);
  }

  /** For an application that discards its sessions' prepared statements. */
  stopPreparing(): void {
    this.#name = '';
  }
}

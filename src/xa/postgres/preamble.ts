import type { PgClient } from './driver.js';
import { execute, parse } from './messages.js';

/** What goes ahead of a handler's first query. None of its statements gives rows. */
export interface Preamble {
  readonly messages: string;
  /** How many statements it takes to begin the transaction. */
  readonly opening: number;
}

const run = (sql: string): string => parse('', sql) + execute('');

export const BEGIN: Preamble = { messages: run('BEGIN'), opening: 1 };
export const BEGIN_AGAIN: Preamble = { messages: run('ROLLBACK') + BEGIN.messages, opening: 2 };

/** As much as is used here of what `pg` gives to a query object that submits itself. */
interface Wire {
  readonly stream: { writable: boolean; cork(): void; uncork(): void; write(bytes: Buffer): void; destroy(): void };
}

type Callback = (error: unknown, result?: unknown) => void;

interface Query {
  submit(wire: Wire): unknown;
  handleCommandComplete(message: unknown, wire: Wire): void;
  handleError(error: unknown, wire: Wire): void;
}

type QueryClass = new (config: unknown, values: unknown, callback: Callback) => Query;
type Carrier = new (preamble: Preamble, rider: string, args: unknown[], callback: Callback) => Query;

/** What else a query's options may hold changes how `pg` sends it. */
const PLAIN_OPTIONS = new Set(['text', 'values', 'rowMode', 'types']);

const carriers = new WeakMap<QueryClass, Carrier>();

/** The native client has no wire to write to, and one that pipelines would send on after a BEGIN that failed. */
export function takesPreamble(client: PgClient): boolean {
  const { connection, pipeline } = client as { connection?: Partial<Wire>; pipeline?: boolean };
  return typeof connection?.stream?.cork === 'function' && !pipeline && 'Query' in client.constructor;
}

/** Whether these arguments of `query` make an unnamed statement with parameters, whose result is a promise. */
export function canCarry(args: unknown[]): boolean {
  const config = args[0];
  if (args.length > 2) return false;
  if (typeof config === 'string') return hasValues(args[1]);
  const options = Object(config) as Record<string, unknown>;
  return (
    typeof options.text === 'string' &&
    hasValues(args[1] ?? options.values) &&
    Object.getPrototypeOf(options) === Object.prototype &&
    Object.keys(options).every((key) => options[key] === undefined || PLAIN_OPTIONS.has(key))
  );
}

function hasValues(values: unknown): boolean {
  return Array.isArray(values) && values.length > 0;
}

/**
 * Runs `preamble`, the one statement in the messages `rider` if there are any, and then the query, in one round trip.
 * Round trips are most of the cost of a short transaction. Requires: `takesPreamble(client)` and `canCarry(args)`.
 */
export function queryAfter(
  client: PgClient,
  preamble: Preamble,
  rider: string,
  args: unknown[],
  callback: Callback,
): void {
  const { Query } = client.constructor as unknown as { Query: QueryClass };
  const Carrier = carriers.get(Query) ?? carrierFrom(Query);
  client.query(new Carrier(preamble, rider, args, callback));
}

/** The errors that were a rider's, so that the query behind it has not run. */
export const riderErrors: WeakSet<object> = new WeakSet();

function carrierFrom(Query: QueryClass): Carrier {
  class Carrier extends Query {
    readonly #messages: string;
    readonly #opening: number;
    readonly #ahead: number;
    #completed = 0;

    constructor({ messages, opening }: Preamble, rider: string, args: unknown[], callback: Callback) {
      // `pg` writes the callback into the options, which the application may use again.
      super(typeof args[0] === 'string' ? args[0] : { ...(args[0] as object) }, args[1], callback);
      this.#messages = messages + rider;
      this.#opening = opening;
      this.#ahead = rider === '' ? opening : opening + 1;
    }

    /** No Sync comes between them, so the server answers once, and skips all that follows an error. */
    override submit(wire: Wire): unknown {
      const { stream } = wire;
      stream.cork();
      try {
        if (stream.writable) stream.write(Buffer.from(this.#messages, 'latin1'));
        return super.submit(wire);
      } finally {
        stream.uncork();
      }
    }

    override handleCommandComplete(message: unknown, wire: Wire): void {
      if (this.#completed++ >= this.#ahead) super.handleCommandComplete(message, wire);
    }

    override handleError(error: unknown, wire: Wire): void {
      // Outside a transaction, the queries in line behind this one would each commit.
      if (this.#completed < this.#opening) wire.stream.destroy();
      else if (this.#completed < this.#ahead) riderErrors.add(error as object);
      super.handleError(error, wire);
    }
  }
  carriers.set(Query, Carrier);
  return Carrier;
}

/** Sends BEGIN and does not wait. If it fails, nothing in line behind it runs. Requires: `takesPreamble(client)`. */
export function beginNow(client: PgClient): void {
  const { connection } = client as unknown as { connection: Wire };
  client.query('BEGIN', (error: unknown) => error && connection.stream.destroy());
}

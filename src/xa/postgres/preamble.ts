import type { PgClient } from './driver.js';

/** As much as is used here of what `pg` gives to a query object that submits itself. */
interface Wire {
  readonly stream: { cork(): void; uncork(): void; destroy(): void };
  parse(message: { text: string }): void;
  bind(message: object): void;
  execute(message: object): void;
}

type Callback = (error: unknown, result?: unknown) => void;

interface Query {
  submit(wire: Wire): unknown;
  handleCommandComplete(message: unknown, wire: Wire): void;
  handleError(error: unknown, wire: Wire): void;
}

type QueryClass = new (config: unknown, values: unknown, callback: Callback) => Query;
type Carrier = new (statements: readonly string[], args: unknown[], callback: Callback) => Query;

/** What else a query's options may hold changes how `pg` sends it. */
const PLAIN_OPTIONS = new Set(['text', 'values', 'rowMode', 'types']);

const carriers = new WeakMap<QueryClass, Carrier>();

/** The native client has no wire to write to, and one that pipelines would send on after a BEGIN that failed. */
export function takesPreamble(client: PgClient): boolean {
  const { connection, pipeline } = client as { connection?: Partial<Wire>; pipeline?: boolean };
  return typeof connection?.stream?.cork === 'function' && !pipeline && 'Query' in client.constructor;
}

/** Whether these arguments of `query` make an unnamed statement with parameters, whose result is a promise. */
export function canCarry([config, values, ...rest]: unknown[]): boolean {
  const options = (typeof config === 'string' ? { text: config } : Object(config)) as Record<string, unknown>;
  const parameters = values ?? options.values;
  return (
    typeof options.text === 'string' &&
    Array.isArray(parameters) &&
    parameters.length > 0 &&
    rest.length === 0 &&
    Object.getPrototypeOf(options) === Object.prototype &&
    Object.keys(options).every((key) => options[key] === undefined || PLAIN_OPTIONS.has(key))
  );
}

/**
 * Runs `statements`, of which the first is BEGIN and none gives rows, and then the query, in one round trip. Round
 * trips are most of the cost of a short transaction. Requires: `takesPreamble(client)` and `canCarry(args)`.
 */
export function queryAfter(client: PgClient, statements: readonly string[], args: unknown[]): Promise<unknown> {
  const { Query } = client.constructor as unknown as { Query: QueryClass };
  const Carrier = carriers.get(Query) ?? carrierFrom(Query);
  return new Promise((resolve, reject) => {
    client.query(new Carrier(statements, args, (error, result) => (error ? reject(error) : resolve(result))));
  }).catch((error: unknown) => {
    // As `pg` does, so that the stack leads to the handler and not to the socket.
    if (error instanceof Error) Error.captureStackTrace(error);
    throw error;
  });
}

function carrierFrom(Query: QueryClass): Carrier {
  class Carrier extends Query {
    readonly #statements: readonly string[];
    #completed = 0;

    constructor(statements: readonly string[], [config, values]: unknown[], callback: Callback) {
      // `pg` writes the callback into the options, which the application may use again.
      super(typeof config === 'string' ? config : { ...(config as object) }, values, callback);
      this.#statements = statements;
    }

    /** No Sync comes between them, so the server answers once, and skips all that follows an error. */
    override submit(wire: Wire): unknown {
      wire.stream.cork();
      try {
        for (const text of this.#statements) {
          wire.parse({ text });
          wire.bind({});
          wire.execute({});
        }
        return super.submit(wire);
      } finally {
        wire.stream.uncork();
      }
    }

    override handleCommandComplete(message: unknown, wire: Wire): void {
      if (this.#completed++ >= this.#statements.length) super.handleCommandComplete(message, wire);
    }

    override handleError(error: unknown, wire: Wire): void {
      // Outside a transaction, the queries in line behind this one would each commit.
      if (this.#completed === 0) wire.stream.destroy();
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

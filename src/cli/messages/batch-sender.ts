import type { Connection } from '../../client/types.js';
import type { Destination } from '../../model/destination.js';
import { type ErrorCode, SpoolError, describeThrown, hasCode } from '../../model/errors.js';
import type { BatchEntry } from '../../model/options.js';
import { plural } from '../format.js';

const MAX_BATCH = 2048;

/** Refusals that come before anything is sent. */
const CHECKS: readonly ErrorCode[] = ['INVALID_MESSAGE', 'INVALID_ARGUMENT', 'MESSAGE_TOO_LARGE', 'UNSUPPORTED'];
/** Refusals that leave nothing behind where a batch is atomic. */
const LIMITS: readonly ErrorCode[] = ['QUEUE_FULL', 'STORE_FULL', 'BUSY', 'UNAUTHORIZED'];

/** Sends the lines of an input in batches, one at a time, so that what is stored is always all up to some line. */
export class BatchSender {
  sent: number = 0;
  /** The line after the last one that is confirmed. */
  nextLine: number = 1;
  #entries: BatchEntry[] = [];
  #lines: number[] = [];
  readonly #connection: Connection;
  readonly #to: Destination;

  constructor(connection: Connection, to: Destination) {
    this.#connection = connection;
    this.#to = to;
  }

  get isFull(): boolean {
    return this.#entries.length >= MAX_BATCH;
  }

  add(entry: BatchEntry, line: number): void {
    this.#entries.push(entry);
    this.#lines.push(line);
  }

  async flush(): Promise<void> {
    const [entries, lines] = [this.#entries, this.#lines];
    [this.#entries, this.#lines] = [[], []];
    if (entries.length > 0) await this.#send(entries, lines);
  }

  /** The error for a line that stops the input. Requires: all before it is flushed. */
  stoppedAt(line: number, error: unknown): SpoolError {
    return explain(error, `line ${line}`, `${this.tally()}, and nothing from this line on.`);
  }

  tally(): string {
    return `${plural(this.sent, 'message')} ${this.sent === 1 ? 'was' : 'were'} sent`;
  }

  async #send(entries: BatchEntry[], lines: number[]): Promise<void> {
    const last = lines[lines.length - 1];
    try {
      await this.#connection.sendBatch(this.#to, entries);
      this.sent += entries.length;
      this.nextLine = last + 1;
    } catch (error) {
      if (!this.#leftNothing(error)) {
        const doubt = `Those from this line to line ${last} may or may not be stored.`;
        throw explain(error, `line ${lines[0]}`, `${this.tally()} before it. ${doubt}`);
      }
      if (entries.length === 1) throw this.stoppedAt(last, withoutIndex(error as SpoolError));
      // Halving finds the line at fault, and sends those before it on the way.
      const half = entries.length >> 1;
      await this.#send(entries.slice(0, half), lines.slice(0, half));
      await this.#send(entries.slice(half), lines.slice(half));
    }
  }

  #leftNothing(error: unknown): boolean {
    if (!(error instanceof SpoolError)) return false;
    return (
      CHECKS.includes(error.code) || (LIMITS.includes(error.code) && this.#connection.capabilities.atomicTransactions)
    );
  }
}

/** The library names a refused entry by its place in the batch, which means nothing beside a line's number. */
function withoutIndex(error: SpoolError): SpoolError {
  return hasCode(error.cause, error.code) ? error.cause : error;
}

function explain(error: unknown, where: string, outcome: string): SpoolError {
  const code = error instanceof SpoolError ? error.code : 'IO_FAILED';
  return new SpoolError(code, `${where}: ${describeThrown(error)}\n${outcome}`, { cause: error });
}

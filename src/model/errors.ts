import { inspect, types } from 'node:util';

/**
 * The `code` of a `SpoolError`.
 * - `LOCKED`: Another process, thread or machine has the store open.
 * - `CORRUPT`: Stored bytes are damaged or missing. The message names the file and position.
 * - `UNKNOWN_FORMAT`: The directory is not a store, or the store has a newer format.
 * - `STORE_FULL`: The disk is full, or the store has reached `maxBytes`. Nothing was stored.
 * - `QUEUE_FULL`: The queue has reached its `maxMessages`.
 * - `IO_FAILED`: A disk operation failed. The outcome of a write in progress is unknown until the store is reopened.
 * - `FENCED`: Another machine has taken over the replica. The outcome of a write in progress is unknown.
 * - `INVALID_ARGUMENT`: An argument or option is invalid.
 * - `INVALID_MESSAGE`: A body, property or header cannot be stored, or the body does not match the destination's
 *   schema.
 * - `MESSAGE_TOO_LARGE`: A message, batch or transaction is over its size limit.
 * - `INVALID_SELECTOR`: A selector is invalid.
 * - `ILLEGAL_STATE`: The call is not allowed in the session's mode or the object's current state.
 * - `CONFLICT`: A name, key or xid is already in use, or a setting differs from the existing one.
 * - `NOT_FOUND`: The destination, subscription, xid or store does not exist.
 * - `CLOSED`: The object has been closed.
 * - `TIMEOUT`: A call or a handler took longer than its `timeout`.
 * - `BUSY`: A limit on pending work was reached. Try again later.
 * - `ROLLED_BACK`: The transaction did not commit, and none of it took effect.
 * - `DISCONNECTED`: The connection to the broker failed or was lost. The outcome of a send in progress may be unknown.
 * - `IN_DOUBT`: A commit was interrupted, and may or may not have taken effect.
 * - `UNAUTHORIZED`: The credentials were refused, or the user lacks a right.
 * - `UNSUPPORTED`: The broker, database or platform does not support the operation.
 */
export type ErrorCode =
  | 'LOCKED'
  | 'CORRUPT'
  | 'UNKNOWN_FORMAT'
  | 'STORE_FULL'
  | 'QUEUE_FULL'
  | 'IO_FAILED'
  | 'FENCED'
  | 'INVALID_ARGUMENT'
  | 'INVALID_MESSAGE'
  | 'MESSAGE_TOO_LARGE'
  | 'INVALID_SELECTOR'
  | 'ILLEGAL_STATE'
  | 'CONFLICT'
  | 'NOT_FOUND'
  | 'CLOSED'
  | 'TIMEOUT'
  | 'BUSY'
  | 'ROLLED_BACK'
  | 'DISCONNECTED'
  | 'IN_DOUBT'
  | 'UNAUTHORIZED'
  | 'UNSUPPORTED';

/** The error that spoolmq throws. Branch on `code`, not on the message. `cause` holds the original error, if any. */
export class SpoolError extends Error {
  /** The kind of failure. */
  readonly code: ErrorCode;
  /** Set with `QUEUE_FULL`, `STORE_FULL` or `BUSY` if waiting cannot make room for this call. */
  declare readonly permanent?: true;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions & { permanent?: boolean }) {
    super(message, options);
    this.code = code;
    if (options?.permanent) this.permanent = true;
  }
}
SpoolError.prototype.name = 'SpoolError';

/** Takes anything that can be thrown, from any realm. A revoked proxy throws at `instanceof`. */
export function isError(thrown: unknown): thrown is Error {
  try {
    return thrown instanceof Error || types.isNativeError(thrown);
  } catch {
    return false;
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is SpoolError {
  return isError(error) && error instanceof SpoolError && error.code === code;
}

/** Whether there was no room. Unless the error is `permanent`, that is no fault of the message at hand. */
export function isRefusal(error: unknown): error is SpoolError {
  return hasCode(error, 'STORE_FULL') || hasCode(error, 'QUEUE_FULL') || hasCode(error, 'BUSY');
}

/** Whether a write that failed with this error may have happened all the same. */
export function isOutcomeUnknown(error: unknown): error is SpoolError {
  return (['IO_FAILED', 'FENCED', 'DISCONNECTED', 'IN_DOUBT'] as const).some((code) => hasCode(error, code));
}

/** Whether the deliveries of a failed commit went with the connection to the broker. */
export function isCutOff(error: unknown): error is SpoolError {
  return hasCode(error, 'ROLLED_BACK') || hasCode(error, 'IN_DOUBT');
}

/** The most errors that a description names, however they nest or refer to each other. */
const MAX_CAUSES = 16;
const MAX_MESSAGE_LENGTH = 2000;
export const MAX_DETAIL_LENGTH = 8000;

/**
 * Text for anything that can be thrown. For an error without a message, such as an `AggregateError`, that is the
 * messages of its causes. Never throws itself.
 */
export function describeThrown(thrown: unknown): string {
  try {
    if (!isError(thrown)) return messageOf(thrown);
    const texts = withCauses(thrown, (error) => messageOf(error) === '').map(messageOf);
    const { code, name } = thrown as NodeJS.ErrnoException;
    return [...new Set(texts)].filter((text) => text !== '').join('; ') || String(code ?? name);
  } catch {
    return UNPRINTABLE;
  }
}

/**
 * The name and message of an error and of each cause, and then its stack. Other fields are left out, because they often
 * hold credentials. Never throws itself.
 */
export function detailThrown(thrown: unknown): string {
  try {
    const summary = withCauses(thrown, () => true).map(headingOf);
    const stack = isError(thrown) && typeof thrown.stack === 'string' ? thrown.stack : '';
    const message = messageOf(thrown);
    const frames = stack.slice(stack.includes(message) ? stack.indexOf(message) + message.length : 0);
    const text = summary.join('\nCaused by: ') + frames.slice(Math.max(frames.indexOf('\n    at '), 0));
    return text.slice(0, MAX_DETAIL_LENGTH).toWellFormed();
  } catch {
    return UNPRINTABLE;
  }
}

const UNPRINTABLE = 'an unprintable value';

function messageOf(thrown: unknown): string {
  if (isError(thrown)) return String(thrown.message);
  return typeof thrown === 'string' ? thrown : show(thrown);
}

function headingOf(thrown: unknown): string {
  const message = messageOf(thrown).slice(0, MAX_MESSAGE_LENGTH);
  return isError(thrown) ? [String(thrown.name), message].filter((part) => part !== '').join(': ') : message;
}

/** `thrown`, and then what it wraps, breadth first. It looks inside only the errors that `opens` accepts. */
function withCauses(thrown: unknown, opens: (error: Error) => boolean): unknown[] {
  const found = new Set([thrown]);
  for (const error of found) {
    if (!isError(error) || !opens(error)) continue;
    const { errors, cause } = error as AggregateError;
    const inner: unknown[] = [...(Array.isArray(errors) ? (errors as unknown[]).slice(0, MAX_CAUSES) : []), cause];
    for (const each of inner) if (each !== undefined && found.size < MAX_CAUSES) found.add(each);
  }
  return [...found];
}

/** A short rendering of a user's value, for an error message. */
export function show(value: unknown): string {
  return inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 5, breakLength: Infinity });
}

export function ignore(): void {}

/**
 * Undefined if `read` meets damage or a failed disk. It is for stats and upkeep, which must work on a damaged store.
 * The consumers of the damaged messages get the error.
 */
export function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, 'CORRUPT') || hasCode(error, 'IO_FAILED')) return undefined;
    throw error;
  }
}

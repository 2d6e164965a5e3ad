import { CommanderError } from 'commander';
import { SpoolError, describeThrown } from '../model/errors.js';
import { OutputClosed, note } from './output.js';
import { Interrupted } from './signals.js';

/** A command that has reported damage itself sets `process.exitCode` to `failure`; any other throws. */
export const Exit = { success: 0, failure: 1, usage: 2 } as const;

/** Arguments that are each well formed, but do not fit together. */
export class UsageError extends Error {}

/** Says on stderr why a command ended early, and gives its exit code. */
export function reportError(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? Exit.success : Exit.usage;
  if (error instanceof OutputClosed) return Number(process.exitCode ?? Exit.success);
  note(`spoolmq: ${describeError(error)}`);
  return isWrongUsage(error) ? Exit.usage : Exit.failure;
}

function describeError(error: unknown): string {
  if (error instanceof SpoolError) return `${error.code}: ${error.message}`;
  const isDefect = error instanceof Error && !(error instanceof UsageError || error instanceof Interrupted);
  return isDefect && !('code' in error) ? (error.stack ?? error.message) : describeThrown(error);
}

function isWrongUsage(error: unknown): boolean {
  if (!(error instanceof SpoolError)) return error instanceof UsageError;
  // With a cause, it is about what was found on disk and not about what was typed.
  return error.code === 'INVALID_SELECTOR' || (error.code === 'INVALID_ARGUMENT' && error.cause === undefined);
}

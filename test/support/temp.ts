import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { SpoolError, show, type ErrorCode } from '../../src/model/errors.js';

/** An empty directory that lasts until the running test has finished, and until hooks registered later have run. */
export function tempDirectory(): string {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'spoolmq-')));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}

/** Asserts that `promise` rejects with a SpoolError of that code, and returns the error. */
export async function rejectsWith(
  promise: PromiseLike<unknown>,
  code: ErrorCode,
  messagePattern?: RegExp | string,
): Promise<SpoolError> {
  const error: unknown = await promise.then(
    (value) => expect.fail(`Expected a rejection with ${code}, but it resolved with ${show(value)}.`),
    (reason) => reason,
  );
  if (!(error instanceof SpoolError) || error.code !== code) {
    const actual = error instanceof SpoolError ? `${error.code}: ${error.message}` : show(error);
    throw new Error(`Expected a rejection with ${code}, but got ${actual}`, { cause: error });
  }
  if (messagePattern !== undefined) expect(error.message).toMatch(messagePattern);
  return error;
}

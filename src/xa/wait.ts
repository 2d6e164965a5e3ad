import { checkDuration, checkOptions, invalid } from '../model/checks.js';
import { SpoolError } from '../model/errors.js';
import type { Wait } from '../model/options.js';

/** setTimeout takes any longer delay for 1 ms. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

const WAIT_OPTIONS = new Set(['timeout', 'signal']);

export function checkSignal(signal: unknown): void {
  if (signal !== undefined && !(signal instanceof AbortSignal)) throw invalid('signal', 'an AbortSignal', signal);
}

export function checkWait(what: string, wait: Wait): void {
  checkOptions(`the options of ${what}`, wait, WAIT_OPTIONS);
  checkSignal(wait.signal);
  if (wait.timeout !== Infinity) checkDuration('timeout', wait.timeout, MAX_TIMER_MS);
}

/** Calls `giveUp` with the reason when `wait` runs out, at once if it has. Returns the way to cancel that. */
export function whenOver(what: string, { timeout, signal }: Wait, giveUp: (reason: unknown) => void): () => void {
  const abort = (): void => giveUp(signal?.reason);
  const expire = (): void => giveUp(new SpoolError('TIMEOUT', `${what} took longer than ${timeout} ms.`));
  const timer = timeout === undefined || timeout === Infinity ? undefined : setTimeout(expire, timeout);
  if (signal?.aborted) abort();
  signal?.addEventListener('abort', abort);
  return () => {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  };
}

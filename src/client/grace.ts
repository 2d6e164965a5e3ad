import type { Wait } from '../model/options.js';
import type { Clock } from '../platform/clock.js';

/** Waits for `closing`, and calls `giveUp` to hasten it when `wait` runs out. An abort rejects once it has closed. */
export async function awaitClosing(
  clock: Clock,
  closing: Promise<unknown>,
  wait: Wait,
  giveUp: () => void,
): Promise<void> {
  const { timeout = Infinity, signal } = wait;
  const timer = timeout < Infinity ? clock.timer(timeout, giveUp) : undefined;
  if (signal?.aborted) giveUp();
  signal?.addEventListener('abort', giveUp);
  await closing;
  timer?.cancel();
  signal?.removeEventListener('abort', giveUp);
  signal?.throwIfAborted();
}

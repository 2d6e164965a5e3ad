import type { Clock } from './clock.js';

/** Settles as `work` does, or after `limitMs` as `late` does. The work goes on, and the wait keeps the process alive. */
export function within<T>(clock: Clock, limitMs: number, work: Promise<T>, late: () => T): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    const timer = clock.timer(limitMs, () => resolve(Promise.resolve().then(late)));
    timer.keepAlive(true);
    void work.then(resolve, reject).finally(() => timer.cancel());
  });
}

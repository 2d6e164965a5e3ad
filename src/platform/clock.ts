export interface Clock {
  /** Wall time in epoch milliseconds. It may jump. */
  now(): number;
  /** Milliseconds since an arbitrary start, with fractions. It never jumps. */
  monotonic(): number;
  /** Calls back once, after `delay` of monotonic time: any length, Infinity too. It starts unreferenced. */
  timer(delay: number, callback: () => void): Timer;
  /** Calls back once the event loop has had a turn. */
  defer(callback: () => void): void;
}

export interface Timer {
  cancel(): void;
  /** Whether the pending timer keeps the process alive. */
  keepAlive(on: boolean): void;
}

/** Lets the event loop have a turn. */
export function yieldTurn(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.defer(resolve));
}

/** Waits, and keeps the process alive meanwhile. */
export function sleep(clock: Clock, delay: number): Promise<void> {
  return new Promise((resolve) => clock.timer(delay, resolve).keepAlive(true));
}

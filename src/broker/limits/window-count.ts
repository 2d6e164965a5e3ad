import type { RateCount } from '../delivery/poll-context.js';
import type { RateLimit, RateWindow } from './rate-window.js';

/** The deliveries that one consumer has counted in a window. */
export class WindowCount implements RateCount {
  readonly #window: RateWindow;
  /** How many the poll under way has taken. */
  #reserved: number = 0;
  /** Only for a batch: its limit, and the time from which each of its messages counts. */
  #batch: { readonly rateLimit: RateLimit; readonly times: number[] } | undefined = undefined;

  constructor(window: RateWindow) {
    this.#window = window;
  }

  add(rateLimit: RateLimit, isInBatch: boolean): void {
    this.#window.reserve();
    this.#reserved++;
    if (isInBatch) this.#batch ??= { rateLimit, times: [] };
  }

  endPoll(): void {
    if (this.#reserved === 0) return;
    const time = this.#window.start(this.#reserved);
    for (; this.#reserved > 0; this.#reserved--) this.#batch?.times.push(time);
  }

  bookBatch(): Promise<number> | undefined {
    return this.#batch && this.#window.book(this.#batch.times.splice(0), this.#batch.rateLimit);
  }
}

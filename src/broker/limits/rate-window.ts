import type { Policy } from '../../model/policy.js';
import type { Clock, Timer } from '../../platform/clock.js';
import { Deferred } from '../../util/deferred.js';

export type RateLimit = NonNullable<Policy['rateLimit']>;

/** When the latest deliveries of one consumer group started. It is exact: a token bucket would allow twice `max` at once. */
export class RateWindow {
  readonly #clock: Clock;
  readonly #wake: () => void;
  /** Monotonic times, oldest first. Those before `#head` have left the window. A booked batch lies in the future. */
  #starts: number[] = [];
  #head: number = 0;
  /** The topics of one subscription may have different limits, so the longest window decides what is kept. */
  #longestMs: number = 0;
  /** Deliveries that a poll has taken and not yet handed over. */
  #reserved: number = 0;
  /** Set while a poll or a booking waits for reserved deliveries to start. */
  #nextStart: Deferred | undefined = undefined;
  #timer: Timer | undefined = undefined;
  #timerAt: number = Infinity;

  constructor(clock: Clock, wake: () => void) {
    this.#clock = clock;
    this.#wake = wake;
  }

  /** After a refusal, `wake` is called once the answer may have changed. */
  hasRoom({ max, per }: RateLimit): boolean {
    this.#longestMs = Math.max(this.#longestMs, per);
    if (this.#reserved >= max) {
      this.#nextStart ??= new Deferred();
      return false;
    }
    const oldest = this.#starts.length - (max - this.#reserved);
    if (oldest < this.#head) return true;
    const [opensAt, now] = [this.#starts[oldest] + per, this.#clock.monotonic()];
    if (opensAt <= now) return true;
    if (opensAt < this.#timerAt) this.#wakeAt(opensAt, now);
    return false;
  }

  reserve(): void {
    this.#reserved++;
  }

  /** `count` reserved deliveries start now. Returns the time from which they count. */
  start(count: number): number {
    const now = this.#clock.monotonic();
    this.#reserved -= count;
    const time = this.#add(count, now);
    while (this.#starts[this.#head] + this.#longestMs < now) this.#head++;
    if (2 * this.#head > this.#starts.length) [this.#starts, this.#head] = [this.#starts.slice(this.#head), 0];
    if (this.#nextStart !== undefined) this.#wake();
    this.#nextStart?.resolve();
    this.#nextStart = undefined;
    return time;
  }

  /**
   * Moves the deliveries that count from `times` to the first moment at which all may start together. Resolves with
   * the milliseconds until then. Requires: `times` is sorted.
   */
  async book(times: readonly number[], { max, per }: RateLimit): Promise<number> {
    const count = Math.min(times.length, max);
    while (this.#reserved + count > max) await (this.#nextStart ??= new Deferred()).promise;
    this.#remove(times);
    const now = this.#clock.monotonic();
    const mustLeave = this.#starts.length - 1 - (max - this.#reserved - count);
    const opensAt = mustLeave < this.#head ? now : Math.max(this.#starts[mustLeave] + per, now);
    return this.#add(times.length, opensAt) - now;
  }

  #add(count: number, earliest: number): number {
    const time = Math.max(earliest, this.#starts.at(-1) ?? earliest);
    for (let i = 0; i < count; i++) this.#starts.push(time);
    return time;
  }

  #remove(times: readonly number[]): void {
    const starts = this.#starts;
    const others: number[] = [];
    for (let i = times.length - 1; i >= 0 && starts.length > this.#head;) {
      const last = starts.pop() as number;
      if (last === times[i]) i--;
      else others.push(last);
    }
    for (const time of others.reverse()) starts.push(time);
  }

  #wakeAt(time: number, now: number): void {
    this.#timer?.cancel();
    this.#timerAt = time;
    this.#timer = this.#clock.timer(time - now, () => {
      this.#timerAt = Infinity;
      this.#wake();
    });
  }
}

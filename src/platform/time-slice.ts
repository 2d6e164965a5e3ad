import { type Clock, yieldTurn } from './clock.js';

export const SLICE_MS = 3;

interface Failable {
  readonly failure: Error | undefined;
}

/** Cuts long work into turns of the event loop: `if (slice.isOver()) await slice.next()`. */
export class TimeSlice {
  readonly #clock: Clock;
  readonly #owner: Failable | undefined;
  /** Set by the first question, so that work which never asks never reads the clock. */
  #deadline: number | undefined = undefined;

  /** Once `owner` has failed, `next` throws its failure, which ends the work. */
  constructor(clock: Clock, owner?: Failable) {
    this.#clock = clock;
    this.#owner = owner;
  }

  isOver(): boolean {
    const now = this.#clock.monotonic();
    return now > (this.#deadline ??= now + SLICE_MS);
  }

  async next(): Promise<void> {
    await this.rest();
    if (this.#owner?.failure !== undefined) throw this.#owner.failure;
    this.#deadline = this.#clock.monotonic() + SLICE_MS;
  }

  /** Runs a generator to its end, and may rest wherever it yields. */
  async run<T>(steps: Iterator<unknown, T>): Promise<T> {
    for (let step = steps.next(); ; step = steps.next()) {
      if (step.done) return step.value;
      if (this.isOver()) await this.next();
    }
  }

  protected rest(): Promise<void> {
    return yieldTurn(this.#clock);
  }
}

/** As `TimeSlice.run`, without resting. */
export function runNow<T>(steps: Iterator<unknown, T>): T {
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

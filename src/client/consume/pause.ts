import type { Clock, Timer } from '../../platform/clock.js';

/** A pause that begins at once, although the broker has yet to say how long it lasts. */
export class Pause {
  readonly #clock: Clock;
  readonly #onEnd: () => void;
  #current: { timer?: Timer } | undefined = undefined;

  constructor(clock: Clock, onEnd: () => void) {
    this.#clock = clock;
    this.#onEnd = onEnd;
  }

  get isWaiting(): boolean {
    return this.#current !== undefined;
  }

  /** Replaces the current pause. Requires: `delay` never rejects. */
  async start(delay: Promise<number>): Promise<void> {
    this.cancel();
    const current: { timer?: Timer } = (this.#current = {});
    const ms = await delay;
    if (this.#current !== current) return;
    if (ms > 0) current.timer = this.#clock.timer(ms, () => this.#end());
    else this.#end();
  }

  cancel(): void {
    this.#current?.timer?.cancel();
    this.#current = undefined;
  }

  #end(): void {
    this.cancel();
    this.#onEnd();
  }
}

/** A prime, so that the samples fall on every position in a batch. */
const CROWDED_STRIDE = 31;

/** Times a sample of operations. With many in flight, reading the clock for each would show in the throughput. */
export class Latencies {
  samples = [];
  #stride;
  #countdown = 1;

  constructor(isCrowded) {
    this.#stride = isCrowded ? CROWDED_STRIDE : 1;
  }

  /** What to pass to `finish`. */
  start() {
    if (--this.#countdown > 0) return 0;
    this.#countdown = this.#stride;
    return performance.now();
  }

  finish(start) {
    if (start !== 0) this.samples.push(performance.now() - start);
  }
}

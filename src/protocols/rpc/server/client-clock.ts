/** Converts one client's times to the broker's clock. Otherwise a client whose clock is behind would send expired messages. */
export class ClientClock {
  #now: number = 0;
  #skewMs: number = 0;
  /** The timestamp of the latest message, before and after its conversion. */
  #lastGiven: number = Infinity;
  #lastConverted: number = 0;

  /** A call that the client made at `clientTime` has arrived. */
  compare(clientTime: number): void {
    this.#now = Date.now();
    this.#skewMs = this.#now - clientTime;
  }

  /**
   * What to add to the times of the next message. The measured skew varies from call to call. It must not reverse the
   * timestamps of two messages, or a seek to the time of the first would skip the second.
   */
  skewFor(timestamp: number): number {
    const earliest = timestamp >= this.#lastGiven ? Math.min(this.#lastConverted, this.#now) : -Infinity;
    this.#lastGiven = timestamp;
    this.#lastConverted = Math.max(timestamp + this.#skewMs, earliest);
    return this.#lastConverted - timestamp;
  }
}

/** Compares what comes out with what went in, message by message. */
export class Tally {
  out = 0;
  duplicated = 0;
  /** Messages that match nothing that went in. */
  altered = 0;
  lost;
  #digests;
  #seen;

  constructor(digests) {
    this.#digests = digests;
    this.#seen = new Uint8Array(digests.length);
    this.lost = digests.length;
  }

  add(index, digest) {
    this.out++;
    if (this.#digests[index] !== digest) this.altered++;
    else if (this.#seen[index]) this.duplicated++;
    else {
      this.#seen[index] = 1;
      this.lost--;
    }
  }
}

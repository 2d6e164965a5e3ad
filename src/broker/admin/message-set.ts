import type { ReadonlyLog } from '../../store/api/catalog.js';
import type { Destination } from '../../model/destination.js';
import { getOrCreate } from '../../util/maps.js';
import { OffsetSet, type ReadonlyOffsetSet } from '../../util/offset-set.js';

const BYTES_PER_LOG = 100;

/** Messages of several logs. Offsets are never used twice, so a message that is stored later is never a member. */
export class MessageSet {
  readonly #offsets: Map<ReadonlyLog, OffsetSet> = new Map();

  /** The messages that these backlogs hold now. */
  static of(backlogs: Iterable<{ log: ReadonlyLog; unacked: ReadonlyOffsetSet }>): MessageSet {
    const set = new MessageSet();
    for (const { log, unacked } of backlogs) {
      const offsets = set.in(log);
      unacked.forEachRun((from, to) => offsets.addRange(from, to));
    }
    return set;
  }

  get size(): number {
    return [...this.#offsets.values()].reduce((sum, { size }) => sum + size, 0);
  }

  /** About the most memory that it takes. A set with gaps may need a bit for each offset between its ends. */
  get bytes(): number {
    let bytes = 0;
    for (const [log, { size }] of this.#offsets) {
      const [from, to] = this.rangeIn(log);
      bytes += BYTES_PER_LOG + (to - from === size ? 0 : (to - from) / 8);
    }
    return bytes;
  }

  get destinations(): Destination[] {
    return [...this.#offsets].filter(([, { size }]) => size > 0).map(([log]) => log.destination);
  }

  /** The members in one log. Changing the result changes this set. */
  in(log: ReadonlyLog): OffsetSet {
    return getOrCreate(this.#offsets, log, () => new OffsetSet());
  }

  /** The half-open range of offsets that has all the members in one log. */
  rangeIn(log: ReadonlyLog): [number, number] {
    const offsets = this.in(log);
    return offsets.size === 0 ? [0, 0] : [offsets.next(0), offsets.last() + 1];
  }

  without(other: MessageSet): MessageSet {
    const rest = new MessageSet();
    for (const [log, offsets] of this.#offsets) {
      const copy = offsets.clone();
      other.in(log).forEachRun((from, to) => copy.deleteRange(from, to));
      rest.#offsets.set(log, copy);
    }
    return rest;
  }
}

import { ignore } from '../../model/errors.js';
import type { Policy } from '../../model/policy.js';
import type { PollMode } from '../../model/provider.js';
import type { Clock } from '../../platform/clock.js';
import { TimeSlice } from '../../platform/time-slice.js';
import type { GroupOwner } from './message-groups.js';

/** What a rate limit has counted for one consumer. */
export interface RateCount {
  add(rateLimit: NonNullable<Policy['rateLimit']>, isInBatch: boolean): void;
  /** The poll hands over its messages, so their deliveries start now. */
  endPoll(): void;
  /** See `Feed`. */
  bookBatch(): Promise<number> | undefined;
}

/** The state of a consumer's current poll. Each consumer reuses one. */
export class PollContext {
  /** Who holds the groups of the messages that it takes: the consumer, or its current batch. */
  owner: GroupOwner;
  mode: PollMode = 'normal';
  /** Set when the time slice is over. The poll yields to the event loop, and then continues. */
  isCutShort: boolean = false;
  /** Set when the poll must return the messages that it has, and take no more. */
  isAtEnd: boolean = false;
  /** Writes that must be confirmed before the application sees the messages. */
  readonly writes: Promise<void>[] = [];
  /** How many messages of the current batch a delivery limit has counted. Undefined unless the consumer takes batches. */
  batchCount: number | undefined = undefined;
  /** Set once a rate limit has counted a message. Each batch has its own. */
  rateCount: RateCount | undefined = undefined;
  /** See `FeedOptions`. */
  pushesAhead: boolean = false;
  readonly #clock: Clock;
  #now: number | undefined = undefined;
  #monotonic: number = NaN;
  #slice: TimeSlice | undefined = undefined;

  constructor(owner: GroupOwner, clock: Clock) {
    this.owner = owner;
    this.#clock = clock;
  }

  startSlice(): void {
    this.isCutShort = this.isAtEnd = false;
    this.#now = this.#slice = undefined;
    this.#monotonic = NaN;
  }

  /** The wall time. Most polls never need it, so it is read on first use. */
  get now(): number {
    return (this.#now ??= this.#clock.now());
  }

  /** Read once for all the messages that a time slice takes. It is NaN and not undefined until then, to stay unboxed. */
  get monotonic(): number {
    return Number.isNaN(this.#monotonic) ? (this.#monotonic = this.#clock.monotonic()) : this.#monotonic;
  }

  /** Updates and returns `isCutShort`. */
  readonly checkTime = (): boolean => (this.isCutShort = (this.#slice ??= new TimeSlice(this.#clock)).isOver());

  beginBatch(): void {
    this.owner = { sequential: true, contested: new Set() };
    this.batchCount = 0;
    this.rateCount = undefined;
  }

  end(): void {
    this.rateCount?.endPoll();
  }

  waitFor(write: Promise<void> | undefined): void {
    if (write === undefined || write === this.writes.at(-1)) return;
    write.catch(ignore);
    this.writes.push(write);
  }
}

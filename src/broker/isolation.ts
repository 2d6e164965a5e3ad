import type { PollMode } from '../model/provider.js';
import type { Clock, Timer } from '../platform/clock.js';
import { Phase } from '../store/backlog.js';
import { Durability } from '../store/store.js';
import type { LocalDelivery } from './delivery.js';
import type { Source } from './source.js';

/** How long a source stands still for a message that should run alone. */
const PATIENCE_MS = 60_000;

interface Wait {
  readonly timer: Timer;
  isOver: boolean;
}

/**
 * A message that was in flight at two crashes runs alone in its source, and as the only such message in the store.
 * Only a crash while alone is blamed on it. Where waiting could hang a consumer it runs in company, and is not blamed.
 */
export class Isolation {
  readonly #clock: Clock;
  #alone: LocalDelivery | undefined = undefined;
  readonly #waits: Map<Source, Wait> = new Map();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether `source` may hand out anything. The poll must then still respect the source's barrier. */
  allows(source: Source, mode: PollMode): boolean {
    if (this.#alone?.dispatcher.source !== source) return true;
    if (this.#mustWait(source, mode)) return false;
    const { dispatcher, envelope, deliveryCount } = this.#alone;
    const mark = { deliveries: deliveryCount, phase: Phase.watched, due: 0, group: 0 };
    source.holdPollsFor(dispatcher.mark([[envelope.offset, mark]], Durability.policy));
    this.#alone = undefined;
    this.#wakeAll();
    return true;
  }

  /** The phase in which an isolated message may go out now, if it may. */
  admit(delivery: LocalDelivery, mode: PollMode): Phase | undefined {
    const { source } = delivery.dispatcher;
    if (this.#alone !== undefined || source.inFlight > 0) {
      return this.#mustWait(source, mode) ? undefined : Phase.watched;
    }
    // The poll ends short here and its consumer sleeps, so it is waiting from now on.
    this.#endWait(source);
    this.#beginWait(source);
    this.#alone = delivery;
    return Phase.alone;
  }

  /** Some of the source's messages are no longer in flight. */
  review(source: Source): void {
    const alone = this.#alone;
    if (alone !== undefined && !alone.dispatcher.inFlight.has(alone.envelope.offset)) {
      this.#alone = undefined;
      this.#wakeAll();
    } else if (this.#waits.size > 0 && source.inFlight === 0 && this.#waits.has(source)) {
      source.wake();
    }
  }

  stop(): void {
    for (const source of this.#waits.keys()) this.#endWait(source);
  }

  #mustWait(source: Source, mode: PollMode): boolean {
    if (mode === 'holding') return false;
    return !(this.#waits.get(source) ?? this.#beginWait(source)).isOver;
  }

  #beginWait(source: Source): Wait {
    const wait: Wait = {
      isOver: false,
      timer: this.#clock.timer(PATIENCE_MS, () => {
        wait.isOver = true;
        source.wake();
      }),
    };
    this.#waits.set(source, wait);
    return wait;
  }

  #endWait(source: Source): void {
    this.#waits.get(source)?.timer.cancel();
    this.#waits.delete(source);
  }

  #wakeAll(): void {
    for (const source of this.#waits.keys()) {
      this.#endWait(source);
      source.wake();
    }
  }
}

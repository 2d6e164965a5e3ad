import type { Wait } from '../model/options.js';
import type { Delivery, PollMode } from '../model/provider.js';
import { type Timer, yieldTurn } from '../platform/clock.js';
import type { Holdings } from './holdings.js';
import type { Intake } from './intake.js';
import type { Link } from './link.js';

/** How long past its timeout a call waits for a poll that is under way. */
const POLL_GRACE_MS = 2000;

/** One call that wants messages. */
export interface Demand<Result> {
  readonly max: number;
  /** Whether they are acknowledged before the application sees them. */
  readonly acksFirst: boolean;
  /** Called in the turn in which they were taken, so that none is ever between owners. None means timeout or close. */
  accept(deliveries: Delivery[]): Result | Promise<Result>;
}

interface Waiter {
  readonly demand: Demand<unknown>;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  readonly signal: AbortSignal | undefined;
  onAbort: (() => void) | undefined;
  timer: Timer | undefined;
  /** It ends after the next poll that finds nothing. */
  isOverdue: boolean;
}

/** Serves the calls that wait on one consumer, in their order. */
export class Receiver {
  readonly #link: Link;
  readonly #intake: Intake;
  readonly #holdings: Holdings;
  readonly #waiters: Set<Waiter> = new Set();
  readonly #overdue: Set<Waiter> = new Set();
  /** Whom the poll under way is for, and the session's epoch when it began. */
  #served: Waiter | undefined = undefined;
  #epoch: number = 0;

  constructor(link: Link, intake: Intake, holdings: Holdings) {
    this.#link = link;
    this.#intake = intake;
    this.#holdings = holdings;
  }

  get isWaiting(): boolean {
    return this.#waiters.size > 0;
  }

  receive<Result>(demand: Demand<Result>, wait: Wait | undefined): Promise<Result> {
    const isFirst = this.#waiters.size === 0 && !this.#intake.isPolling && this.#link.isStarted;
    const found = isFirst ? this.#poll(demand) : undefined;
    if (found !== undefined && found.length > 0) return Promise.resolve(demand.accept(found));
    // A caller that polls in a loop would otherwise keep the event loop from ever storing what it waits for.
    if (wait?.timeout === 0 && (found !== undefined || !this.#link.isStarted)) {
      return yieldTurn(this.#link.clock).then(() => demand.accept([]));
    }
    return this.#wait(demand, wait, isFirst, found === undefined);
  }

  #wait<Result>(demand: Demand<Result>, wait: Wait | undefined, isFirst: boolean, isPolling: boolean): Promise<Result> {
    return new Promise<Result>((resolve, reject) => {
      const waiter = this.#enlist(demand, resolve as (result: unknown) => void, reject, wait);
      if (isFirst) this.#served = isPolling ? waiter : undefined;
      else if (waiter.isOverdue || !this.#intake.isDry) this.pump();
    });
  }

  pump(): void {
    if (this.#intake.isPolling) return;
    for (const waiter of this.#waiters) {
      if (!this.#link.isStarted) break;
      const found = this.#poll(waiter.demand);
      if (found === undefined) return void (this.#served = waiter);
      if (found.length === 0) break;
      this.#finish(waiter, found);
    }
    this.#endOverdue();
  }

  /** Ends every wait: with nothing, or with `error`. */
  end(error?: unknown): void {
    for (const waiter of this.#waiters) {
      if (error === undefined) this.#finish(waiter, []);
      else this.#fail(waiter, error);
    }
  }

  #poll({ max, acksFirst }: Demand<unknown>): Delivery[] | undefined {
    const mode: PollMode = acksFirst ? 'ack-first' : this.#holdings.size > 0 ? 'holding' : 'normal';
    this.#epoch = this.#holdings.epoch;
    return this.#intake.poll(max, mode, this.#onFound, this.#onFailure);
  }

  readonly #onFound = (found: Delivery[]): void => {
    const waiter = this.#takeServed();
    const isCurrent = this.#waiters.has(waiter) && this.#epoch === this.#holdings.epoch && this.#link.isStarted;
    if (!isCurrent) void this.#link.handBack(found, { outcome: 'unseen' });
    else if (found.length > 0 || waiter.isOverdue) this.#finish(waiter, found);
    if (isCurrent && found.length === 0 && this.#intake.isDry) this.#endOverdue();
    else this.pump();
  };

  readonly #onFailure = (error: unknown): void => {
    this.#fail(this.#takeServed(), error);
    this.pump();
  };

  /** A waiter that stayed here would keep its messages in memory. */
  #takeServed(): Waiter {
    const waiter = this.#served as Waiter;
    this.#served = undefined;
    return waiter;
  }

  #enlist(
    demand: Demand<unknown>,
    resolve: Waiter['resolve'],
    reject: Waiter['reject'],
    wait: Wait | undefined,
  ): Waiter {
    const { timeout = Infinity, signal } = wait ?? {};
    const waiter: Waiter = { demand, resolve, reject, signal, onAbort: undefined, timer: undefined, isOverdue: false };
    this.#waiters.add(waiter);
    if (this.#waiters.size === 1) this.#link.addWaiting(1);
    signal?.addEventListener('abort', (waiter.onAbort = () => this.#fail(waiter, signal.reason)));
    if (timeout === 0) {
      this.#noteOverdue(waiter);
    } else if (timeout < Infinity) {
      waiter.timer = this.#link.clock.timer(timeout, () => {
        this.#noteOverdue(waiter);
        waiter.timer = this.#link.clock.timer(POLL_GRACE_MS, () => this.#finish(waiter, []));
        this.pump();
      });
    }
    return waiter;
  }

  #noteOverdue(waiter: Waiter): void {
    waiter.isOverdue = true;
    this.#overdue.add(waiter);
  }

  #endOverdue(): void {
    if (this.#overdue.size > 0) for (const waiter of this.#overdue) this.#finish(waiter, []);
  }

  #finish(waiter: Waiter, deliveries: Delivery[]): void {
    this.#dismiss(waiter);
    try {
      waiter.resolve(waiter.demand.accept(deliveries));
    } catch (error) {
      waiter.reject(error);
    }
  }

  #fail(waiter: Waiter, error: unknown): void {
    this.#dismiss(waiter);
    waiter.reject(error);
  }

  #dismiss(waiter: Waiter): void {
    if (!this.#waiters.delete(waiter)) return;
    if (this.#waiters.size === 0) this.#link.addWaiting(-1);
    if (waiter.isOverdue) this.#overdue.delete(waiter);
    waiter.timer?.cancel();
    if (waiter.onAbort !== undefined) waiter.signal?.removeEventListener('abort', waiter.onAbort);
  }
}

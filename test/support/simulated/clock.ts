import { setImmediate } from 'node:timers';
import type { Clock, Timer } from '../../../src/platform/clock.js';

export interface Budget {
  /** Default 2,000,000. */
  readonly maxEvents?: number;
  /** Virtual time. Default 30 days. */
  readonly maxMs?: number;
}

/** One process's share of a SimulatedClock. */
export interface ProcessClock extends Clock {
  /** Drops the process's pending timers and callbacks, and all that it sets later. */
  stop(): void;
}

export class StalledError extends Error {}
StalledError.prototype.name = 'StalledError';

interface Event {
  readonly time: number;
  /** Runs after the other events of its instant, including those scheduled later. */
  readonly last: boolean;
  readonly callback: () => void;
  readonly owner: object;
  keepsAlive: boolean;
}

interface Run {
  readonly eventLimit: number;
  readonly timeLimit: number;
  readonly reject: (error: unknown) => void;
}

const DEFAULT_WALL = Date.UTC(2030, 0, 1);
const DEFAULT_MAX_EVENTS = 2_000_000;
const DEFAULT_MAX_MS = 30 * 24 * 3_600_000;
/** Turns of the loop are free, but after this many at one instant the next takes time, so that polling ends. */
const FREE_TURNS = 100;
const BUSY_TURN_MS = 0.05;
const MAX_STEPS_PER_TURN = 32;
const INERT_TIMER: Timer = { cancel() {}, keepAlive() {} };

/** Virtual time, which passes only within `run`, `advance` and `block`. */
export class SimulatedClock implements Clock {
  /** What passes each time that a process reads its monotonic clock. It stands for the work between two readings. */
  readingMs = 0;
  #monotonic = 0;
  #wallOffset: number;
  /** Sorted with the next event at the end, where nearly all insertions and removals are. */
  #queue: Event[] = [];
  #eventsRun = 0;
  #eventsAtInstant = 0;
  readonly #runs = new Set<Run>();
  #stepsQueued = 0;
  #stepsPerTurn = 1;

  constructor(wall: number = DEFAULT_WALL) {
    this.#wallOffset = wall;
  }

  /** How many events are waiting. */
  get pending(): number {
    return this.#queue.length;
  }

  /** Whether anything pending would keep a real process alive. */
  get keptAlive(): boolean {
    return this.#queue.some((event) => event.keepsAlive);
  }

  now(): number {
    return Math.floor(this.#wallOffset + this.#monotonic);
  }

  monotonic(): number {
    return this.#monotonic;
  }

  timer(delay: number, callback: () => void): Timer {
    return this.#timer(delay, callback, this);
  }

  defer(callback: () => void): void {
    this.#schedule(0, callback, this, false);
  }

  /** Moves the wall clock alone, either way. */
  jump(ms: number): void {
    this.#wallOffset += ms;
  }

  /** Lets time pass while nothing runs, as in a blocking call. */
  block(ms: number): void {
    if (ms > 0) this.#moveTo(this.#monotonic + ms);
  }

  forProcess(): ProcessClock {
    let stopped = false;
    const view: ProcessClock = {
      now: () => this.now(),
      monotonic: () => {
        if (!stopped) this.block(this.readingMs);
        return this.#monotonic;
      },
      timer: (delay, callback) => (stopped ? INERT_TIMER : this.#timer(delay, callback, view)),
      defer: (callback) => {
        if (!stopped) this.#schedule(0, callback, view, false);
      },
      stop: () => {
        stopped = true;
        this.#queue = this.#queue.filter((event) => event.owner !== view);
      },
    };
    return view;
  }

  /**
   * Runs events, unreferenced timers too, until `promise` settles. Rejects with what an event throws, or with a
   * StalledError. Calls may nest and overlap.
   */
  run<T>(promise: PromiseLike<T>, budget: Budget = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      const run: Run = {
        eventLimit: this.#eventsRun + (budget.maxEvents ?? DEFAULT_MAX_EVENTS),
        timeLimit: this.#monotonic + (budget.maxMs ?? DEFAULT_MAX_MS),
        reject,
      };
      this.#runs.add(run);
      promise.then(
        (value) => {
          this.#runs.delete(run);
          resolve(value);
        },
        (error) => this.#fail(run, error),
      );
      this.#stepsPerTurn = 4;
      this.#queueSteps();
    });
  }

  /** Runs all that is or becomes due within `ms`. */
  advance(ms: number, budget: Pick<Budget, 'maxEvents'> = {}): Promise<void> {
    const reached = new Promise<void>((resolve) => (this.#schedule(ms, resolve, this, true).keepsAlive = false));
    return this.run(reached, { ...budget, maxMs: Infinity });
  }

  #timer(delay: number, callback: () => void, owner: object): Timer {
    const event = this.#schedule(delay, callback, owner, false);
    event.keepsAlive = false;
    return {
      cancel: () => {
        const index = this.#queue.lastIndexOf(event);
        if (index >= 0) this.#queue.splice(index, 1);
      },
      keepAlive(on) {
        event.keepsAlive = on;
      },
    };
  }

  #schedule(delay: number, callback: () => void, owner: object, last: boolean): Event {
    const least = this.#eventsAtInstant >= FREE_TURNS && !last ? BUSY_TURN_MS : 0;
    const time = this.#monotonic + (delay > least ? delay : least);
    const event: Event = { time, last, callback, owner, keepsAlive: true };
    const queue = this.#queue;
    let index = queue.length;
    for (; index > 0; index--) {
      const other = queue[index - 1];
      if (other.time > time || (other.time === time && other.last && !last)) break;
      queue[index] = other;
    }
    queue[index] = event;
    return event;
  }

  #moveTo(time: number): void {
    this.#monotonic = time;
    this.#eventsAtInstant = 0;
  }

  /** Node drains ticks and microtasks after every immediate, so a batch of them shares one turn of the real loop. */
  #queueSteps(): void {
    if (this.#stepsQueued > 0 || this.#runs.size === 0) return;
    for (; this.#stepsQueued < this.#stepsPerTurn; this.#stepsQueued++) setImmediate(this.#step);
    this.#stepsPerTurn = Math.min(this.#stepsPerTurn * 2, MAX_STEPS_PER_TURN);
  }

  readonly #step = (): void => {
    this.#stepsQueued--;
    if (this.#runs.size === 0) return;
    if (!this.#failStalledRun()) this.#runEvent(this.#queue.pop()!);
    this.#queueSteps();
  };

  /** Fails one at most, and the newest first, since an outer run may go on once it hears of that. */
  #failStalledRun(): boolean {
    const next = this.#queue.at(-1)?.time ?? Infinity;
    let stalled: Run | undefined;
    for (const run of this.#runs) {
      if (next === Infinity || next > run.timeLimit || this.#eventsRun >= run.eventLimit) stalled = run;
    }
    if (!stalled) return false;
    let reason = 'its budget of events (maxEvents) is spent';
    if (next === Infinity) reason = 'nothing is left to run';
    else if (next > stalled.timeLimit) reason = 'the next event lies beyond its budget of time (maxMs)';
    const message = `The simulation stalled at ${this.#monotonic} ms: the promise is pending, and ${reason}.`;
    this.#fail(stalled, new StalledError(message));
    return true;
  }

  #runEvent({ time, callback }: Event): void {
    if (time > this.#monotonic) this.#moveTo(time);
    this.#eventsRun++;
    this.#eventsAtInstant++;
    try {
      callback();
    } catch (error) {
      for (const run of this.#runs) this.#fail(run, error);
    }
  }

  #fail(run: Run, error: unknown): void {
    this.#runs.delete(run);
    run.reject(error);
  }
}

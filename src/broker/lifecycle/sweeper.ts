import { type Timer, wallTimer } from '../../platform/clock.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { Turnstile } from '../../platform/turnstile.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import type { MessageStore } from '../../store/api/message-store.js';
import { getOrCreate } from '../../util/maps.js';
import type { ErrorReporter } from '../error-reporter.js';

/** The least time between two sweeps of a log. After a sweep that failed, it is `RETRY_MS`. */
const SPACING_MS = 20;
const RETRY_MS = 1000;
/** Thousands of destinations may be due at the same moment. */
const SWEEPS_PER_TURN = 64;

export interface SweepPlan {
  /** A log is swept at least this often while it waits, so that a jump of the wall clock is noticed. */
  readonly maxSleepMs: number;
  /** How long until the log needs its next sweep. Infinity if it needs none. */
  delayOf(log: ReadonlyLog): number;
  /** It may be called before the delay has passed. */
  sweep(log: ReadonlyLog): Promise<void>;
}

/** Its times are on the monotonic clock. */
interface Alarm {
  timer: Timer | undefined;
  at: number;
  notBefore: number;
  running: Promise<void> | undefined;
}

/** Sweeps each log when it is due, and never runs two sweeps of one log at once. It reports the errors of sweeps. */
export class Sweeper {
  isStopped: boolean;
  readonly #store: MessageStore;
  readonly #errors: ErrorReporter;
  readonly #plan: SweepPlan;
  readonly #turnstile: Turnstile;
  readonly #alarms: Map<ReadonlyLog, Alarm> = new Map();

  constructor(store: MessageStore, errors: ErrorReporter, plan: SweepPlan) {
    this.isStopped = store.isReadOnly;
    this.#store = store;
    this.#errors = errors;
    this.#plan = plan;
    this.#turnstile = new Turnstile(store.clock, SWEEPS_PER_TURN);
  }

  /** Call it when the log's delay may have become shorter. */
  watch(log: ReadonlyLog, delay: number = this.#plan.delayOf(log)): void {
    if (delay === Infinity || this.isStopped) return;
    const { clock } = this.#store;
    const alarm = getOrCreate(this.#alarms, log, newAlarm);
    const now = clock.monotonic();
    const wait = Math.max(delay, alarm.notBefore - now, 0);
    if (alarm.at <= now + wait || alarm.running !== undefined) return;
    alarm.timer?.cancel();
    alarm.at = now + wait;
    alarm.timer = wallTimer(clock, wait, this.#plan.maxSleepMs, () => void (alarm.running = this.#run(log, alarm)));
  }

  /** Sweeps the waiting logs that are `isDue` now, and those with a sweep under way once more. It never rejects. */
  async catchUp(isDue: (log: ReadonlyLog) => boolean): Promise<void> {
    const slice = new TimeSlice(this.#store.clock);
    const sweeps: Promise<void>[] = [];
    for (const [log, { running }] of [...this.#alarms]) {
      if (running !== undefined || isDue(log)) sweeps.push(this.#runAfter(log));
      if (this.#alarms.size > SWEEPS_PER_TURN && slice.isOver()) await slice.next();
    }
    await Promise.all(sweeps);
  }

  /** Resolves once no sweep is running. */
  async stop(): Promise<void> {
    this.isStopped = true;
    for (const { timer } of this.#alarms.values()) timer?.cancel();
    for (const { running } of this.#alarms.values()) await running;
  }

  async #runAfter(log: ReadonlyLog): Promise<void> {
    await this.#alarms.get(log)?.running;
    const alarm = getOrCreate(this.#alarms, log, newAlarm);
    await (alarm.running ??= this.#run(log, alarm));
  }

  async #run(log: ReadonlyLog, alarm: Alarm): Promise<void> {
    const { clock } = this.#store;
    let delay = RETRY_MS;
    alarm.timer?.cancel();
    alarm.at = Infinity;
    try {
      await this.#turnstile.pass();
      if (!this.isStopped) await this.#plan.sweep(log);
      delay = this.isStopped ? Infinity : this.#plan.delayOf(log);
      alarm.notBefore = clock.monotonic() + (clock.manual ? 0 : SPACING_MS);
    } catch (error) {
      this.#errors.report(error);
      alarm.notBefore = clock.monotonic() + RETRY_MS;
    }
    alarm.running = undefined;
    if (delay === Infinity) this.#alarms.delete(log);
    else this.watch(log, delay);
  }
}

const newAlarm = (): Alarm => ({ timer: undefined, at: Infinity, notBefore: 0, running: undefined });

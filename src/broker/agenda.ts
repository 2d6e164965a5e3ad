import TinyQueue from 'tinyqueue';
import type { Clock, Timer } from '../platform/clock.js';
import type { Search } from './search.js';

/** Times are on the wall clock, and timers are not. No timer sleeps longer than this, so a jump is soon noticed. */
export const MAX_SLEEP_MS = 1000;

interface Appointment {
  readonly at: number;
  readonly keep: (now: number) => void;
}

/** What makes messages of one source available later. Polls keep the appointments; the timer only prompts a poll. */
export class Agenda {
  /** The time of the first appointment. */
  next: number = Infinity;
  readonly #appointments: TinyQueue<Appointment> = new TinyQueue<Appointment>([], (a, b) => a.at - b.at);
  readonly #clock: Clock;
  readonly #wake: () => void;
  #timer: Timer | undefined = undefined;
  #timerAt: number = Infinity;

  constructor(clock: Clock, wake: () => void) {
    this.#clock = clock;
    this.#wake = wake;
  }

  add(at: number, keep: (now: number) => void): void {
    this.#appointments.push({ at, keep });
    if (at < this.next) this.next = at;
  }

  /** Keeps the appointments that are due. One that throws stays. */
  catchUp(search: Search): void {
    while (this.next <= search.now && !search.isCutShort) {
      const { at, keep } = this.#appointments.pop() as Appointment;
      this.next = this.#appointments.peek()?.at ?? Infinity;
      try {
        keep(search.now);
      } catch (error) {
        this.add(at, keep);
        throw error;
      }
      search.checkTime();
    }
  }

  /** Someone is waiting: makes sure of a wake-up by the first appointment. */
  setTimer(): void {
    if (this.#timerAt <= this.next) return;
    this.stopTimer();
    this.#timerAt = this.next;
    this.#timer = this.#clock.timer(Math.min(Math.max(this.next - this.#clock.now(), 0), MAX_SLEEP_MS), () => {
      this.#timerAt = Infinity;
      this.#wake();
    });
  }

  stopTimer(): void {
    this.#timer?.cancel();
    this.#timerAt = Infinity;
  }
}

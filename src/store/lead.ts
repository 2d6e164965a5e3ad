import { RECORD_HEADER_BYTES } from '../journal/frame.js';
import type { FrameBuilder } from '../journal/frame-builder.js';
import type { IdPrefix } from '../model/ids.js';
import type { Clock } from '../platform/clock.js';
import {
  LEAST_MESSAGE_BYTES,
  MAX_STEP,
  SEQUEL_FIXED_BYTES,
  stampTime,
  writeFixed,
  writeSequelFixed,
  writeTraits,
} from './message-record.js';

const LEAST_SEQUEL_REST = LEAST_MESSAGE_BYTES - RECORD_HEADER_BYTES - SEQUEL_FIXED_BYTES;

/** In place of a timestamp: the message gets the time at which its run of sequels ends, for one look at the clock. */
export const UNTIMED = -1;

/** The last message that was written in full. Those that go on from it can be sequels. */
export class Lead {
  readonly #clock: Clock;
  #frames: FrameBuilder | undefined = undefined;
  #frameSerial: number = -1;
  #at: number = 0;
  #log: number = 0;
  #prefix: IdPrefix | undefined = undefined;
  #serial: number = 0;
  #time: number = 0;
  #nextStep: number = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether this message may be the next sequel. `rest` is the length of its parts and body. */
  isFollowedBy(
    frames: FrameBuilder,
    log: number,
    prefix: IdPrefix,
    serial: number,
    time: number,
    rest: number,
  ): boolean {
    return (
      frames.frameSerial === this.#frameSerial &&
      log === this.#log &&
      prefix === this.#prefix &&
      serial === this.#serial + this.#nextStep &&
      time === this.#time &&
      this.#nextStep <= MAX_STEP &&
      rest >= LEAST_SEQUEL_REST
    );
  }

  /** Writes the fixed fields of that sequel. */
  writeSequel(buffer: Buffer, at: number, traits: number, parts: number): void {
    writeSequelFixed(buffer, at, traits, parts, this.#at, this.#nextStep++);
  }

  /** Writes the fixed fields of the next lead. */
  write(
    frames: FrameBuilder,
    at: number,
    log: number,
    prefix: IdPrefix,
    serial: number,
    time: number,
    traits: number,
    parts: number,
  ): void {
    // The times of one connection's sends must not run backwards.
    this.end(prefix === this.#prefix && serial >= this.#serial + this.#nextStep ? time : UNTIMED);
    writeFixed(frames.buffer, at, log, prefix, serial, time);
    writeTraits(frames.buffer, at, traits, parts);
    this.#frames = frames;
    this.#frameSerial = frames.frameSerial;
    this.#at = at;
    this.#log = log;
    this.#prefix = prefix;
    this.#serial = serial;
    this.#time = time;
    this.#nextStep = 1;
  }

  /** It gets no more sequels. If it has no time yet, it gets `time`, or else the clock's. */
  end(time: number = UNTIMED): void {
    if (this.#frames !== undefined && this.#time === UNTIMED) {
      stampTime(this.#frames.buffer, this.#at, time === UNTIMED ? this.#clock.now() : time);
    }
    this.#frames = undefined;
    this.#frameSerial = -1;
  }
}

import type { Batch, Durability } from '../journal/batch.js';
import { type Frame, RECORD_HEADER_BYTES, recordEnd } from '../journal/frame.js';
import type { FrameBuilder } from '../journal/frame-builder.js';
import type { Journal } from '../journal/journal.js';
import type { Envelope } from '../model/envelope.js';
import { applyNote, logOfMessage } from './apply.js';
import type { Backlog } from './backlog.js';
import { put48 } from '../journal/integers.js';
import { FIRST_USER_LOG, type Log } from './log.js';
import { messageBytes, messageLog, stampOffset, writeMessage } from './message-record.js';
import {
  BOUND_BYTES,
  type Command,
  type Note,
  REMOVAL_RANGES,
  Reason,
  RecordType,
  type SubscriptionSpec,
  beginRemoval,
  packControl,
} from './records.js';
import type { State } from './state.js';

/** Who gets a topic's message. */
export interface Audience {
  readonly encoded: Uint8Array;
  readonly subscriptions: readonly SubscriptionSpec[];
  /** For the writer: the segment in which it last named them all. */
  namedIn: number;
}

export function addRecord(builder: FrameBuilder, record: Buffer): void {
  const at = builder.add(record.length);
  builder.buffer.set(record, at);
}

/**
 * Turns transactions into records: `begin`, any number of additions, then `commit`, all in one turn. Nothing
 * takes effect, and no offset is given, until the journal comes to write it, so a refusal leaves nothing to undo.
 */
export class Writer {
  readonly #journal: Journal;
  readonly #state: State;
  #batch!: Batch;
  #essential: boolean = false;
  #stampSerial: number = 0;
  readonly #namedIn: WeakMap<SubscriptionSpec, number> = new WeakMap();
  /** The lone acknowledgement that was added last: the next may extend it, if nothing came between. */
  #ackBatch: Batch | undefined = undefined;
  #ackBacklog: Backlog | undefined = undefined;
  #ackLength: number = 0;
  #ackEnd: number = 0;

  constructor(journal: Journal, state: State) {
    this.#journal = journal;
    this.#state = state;
  }

  /** Throws if the store has stopped. An `essential` transaction may use the reserve. */
  begin(bytes: number, essential: boolean): this {
    this.#batch = this.#journal.begin(bytes);
    this.#essential = essential;
    return this;
  }

  commit(durability: Durability): Promise<void> {
    return this.#journal.commit(this.#batch, durability, this.#essential);
  }

  message(log: Log, envelope: Envelope, audience?: Audience): void {
    const batch = this.#batch;
    if (audience !== undefined && audience.namedIn !== this.#journal.segmentSerial) this.#name(audience);
    const bytes = messageBytes(envelope, audience?.encoded);
    batch.makeWayFor(bytes);
    // A declaration in a transaction that may be refused does not count for one that may not.
    if (log.declaredAt < 2 * batch.frameSerial + (this.#essential ? 1 : 0)) this.declare(log);
    const at = batch.add(bytes);
    writeMessage(batch.buffer, at, log.id, envelope, audience?.encoded);
  }

  declare(log: Log): this {
    if (log.id >= FIRST_USER_LOG) addRecord(this.#batch, log.declaration);
    log.declaredAt = 2 * this.#batch.frameSerial + (this.#essential ? 1 : 0);
    return this;
  }

  /** `bounds` holds the start and end of each half-open range of offsets. */
  remove(backlog: Backlog, reason: Reason, bounds: readonly number[]): this {
    const at = this.#beginRemoval(backlog, reason, bounds.length);
    for (let i = 0; i < bounds.length; i++) put48(this.#batch.buffer, at + i * BOUND_BYTES, bounds[i]);
    return this;
  }

  removeOne(backlog: Backlog, reason: Reason, offset: number): void {
    const at = this.#beginRemoval(backlog, reason, 2);
    put48(this.#batch.buffer, at, offset);
    put48(this.#batch.buffer, at + BOUND_BYTES, offset + 1);
  }

  /** A whole transaction that acknowledges one message. A run of these in one batch becomes one record. */
  acknowledge(backlog: Backlog, offset: number, durability: Durability): Promise<void> {
    const batch = this.begin(0, true).#batch;
    const follows = batch === this.#ackBatch && batch.length === this.#ackLength;
    if (follows && backlog === this.#ackBacklog && offset === this.#ackEnd) {
      put48(batch.buffer, batch.length - BOUND_BYTES, offset + 1);
    } else {
      this.removeOne(backlog, Reason.acknowledged, offset);
      this.#ackBatch = batch;
      this.#ackBacklog = backlog;
      this.#ackLength = batch.length;
    }
    this.#ackEnd = offset + 1;
    return this.commit(durability);
  }

  command(command: Command): this {
    addRecord(this.#batch, packControl(RecordType.command, command));
    return this;
  }

  /** Unlike all else, this takes effect at once. */
  note(note: Note): this {
    addRecord(this.#batch, packControl(RecordType.note, note));
    applyNote(this.#state, note);
    return this;
  }

  /** Gives the messages in `frames` their offsets. Requires: all earlier frames have been applied. */
  stamp(frames: readonly Frame[]): void {
    const serial = ++this.#stampSerial;
    let log: Log | undefined;
    for (const { buffer, start, end } of frames) {
      for (let at = start; at < end; at = recordEnd(buffer, at)) {
        const body = at + RECORD_HEADER_BYTES;
        if (buffer[body] !== RecordType.message) continue;
        if (log?.id !== messageLog(buffer, body)) log = logOfMessage(this.#state, buffer, body);
        if (log.stampedAt !== serial) {
          log.stampedAt = serial;
          log.nextStamp = log.end;
        }
        stampOffset(buffer, body, log.nextStamp++);
      }
    }
  }

  /** Returns where its bounds go. */
  #beginRemoval({ log, reader }: Backlog, reason: Reason, bounds: number): number {
    const at = this.#batch.add(REMOVAL_RANGES + bounds * BOUND_BYTES);
    beginRemoval(this.#batch.buffer, at, reason, log.id, reader);
    return at + REMOVAL_RANGES;
  }

  /** Each segment names the subscriptions that it uses, so that repair can do without a checkpoint. */
  #name(audience: Audience): void {
    const serial = (audience.namedIn = this.#journal.segmentSerial);
    for (const subscription of audience.subscriptions) {
      if (this.#namedIn.get(subscription) === serial) continue;
      this.#namedIn.set(subscription, serial);
      this.command({ op: 'subscribe', subscription });
    }
  }
}

import { RECORD_HEADER_BYTES } from '../../journal/format/frame.js';
import { queue } from '../../model/destination.js';
import { describeThrown } from '../../model/errors.js';
import { OffsetSet } from '../../util/offset-set.js';
import { FIRST_SUBSCRIPTION } from '../api/catalog.js';
import type { Command } from '../api/commands.js';
import { LEAST_MESSAGE_BYTES } from '../format/message-layout.js';
import { type MessageRecord, isMessage } from '../format/message-record.js';
import { type DecodingSink, decodeRecord } from '../format/record-decoder.js';
import type { DestinationLog } from '../state/destination-log.js';
import { segmentBytesOf } from '../write/disk-quota.js';
import type { StoreState } from '../state/store-state.js';
import { StateMachine } from '../state/state-machine.js';
import type { Findings } from './findings.js';
import type { Step } from './journal-walk.js';
import { type FrameStep, type Standing, forEachRecord } from './segment-walk.js';

/** The most placeholders that repair creates for subscriptions whose records are lost. */
const MAX_PLACEHOLDERS = 10_000;

/** What the replay knows of one log, beyond its state. */
export class LogRecovery {
  /** Intact messages of intact transactions. An unacknowledged message that is not in this set is lost. */
  readonly found: OffsetSet = new OffsetSet();
  /** Intact messages of damaged transactions. */
  readonly fragments: OffsetSet = new OffsetSet();
  /** Lost messages of a topic. Their subscribers are unknown. */
  readonly unaddressed: OffsetSet = new OffsetSet();
  /** The checkpoint accounts for the offsets below this. */
  readonly floor: number;
  /** Offsets below this precede a gap in the journal, which may have held their acknowledgements. */
  doubtfulBelow: number = 0;
  /** The replay's counts when the log last gained a message. */
  gaps: number = 0;
  lostBytes: number = 0;

  constructor(floor: number) {
    this.floor = floor;
  }
}

/** Applies the intact records of a journal, and counts the gaps. It holds a few bits for each message. */
export class Replay {
  readonly state: StoreState;
  /** How often records that the checkpoint does not cover were found to be gone. */
  gaps: number = 0;
  hasApplied: boolean = false;
  /** The subscriptions that messages name, and no intact record does. */
  readonly placeholders: Set<number> = new Set();
  /** The schedules that ticks name, and no intact record defines or deletes. */
  readonly lostSchedules: Set<string> = new Set();
  readonly #findings: Findings;
  readonly #keepsPartial: boolean;
  readonly #tracks: Map<number, LogRecovery> = new Map();
  /** The checkpoint covers the subscription ids below this. The set holds the ids that records have named since. */
  readonly #firstUnknown: number;
  readonly #known: Set<number> = new Set();
  #lostBytes: number = 0;
  /** The last gap that compaction may have made, after which a jump in offsets says nothing. */
  #lastBlindGap: number = 0;
  #gapsAtSegment: number = 0;
  #isAfterTear: boolean = false;
  #lastStaged: number = 0;
  readonly #machine: StateMachine;
  /** The standing of the record that is being decoded. */
  #standing: Standing = 'whole';
  /** A log or subscription is named once per frame or segment, so names count even in a damaged transaction. */
  readonly #newRecords: DecodingSink = {
    message: (record) => this.#applyMessage(record),
    removal: (...removal) => this.#standing === 'whole' && this.#machine.removal(...removal),
    declaration: (declaration) => this.#machine.declaration(declaration),
    command: (command) => this.#applyCommand(command),
    hint: (hint) => this.#standing === 'whole' && this.#machine.hint(hint),
  };
  readonly #coveredRecords: DecodingSink = { ...this.#newRecords, message: (record) => this.#noteCovered(record) };

  /** `state` is that of the checkpoint, or empty. */
  constructor(state: StoreState, findings: Findings, keepsPartial: boolean) {
    this.state = state;
    this.#machine = new StateMachine(state);
    this.#keepsPartial = keepsPartial;
    this.#findings = findings;
    this.#firstUnknown = state.nextSubscription;
    for (const { id, end } of state.logs.values()) this.#tracks.set(id, new LogRecovery(end));
  }

  take(step: Step): void {
    if (step.kind === 'frame') this.#takeFrame(step);
    else if (step.kind === 'begin') this.#gapsAtSegment = this.gaps;
    else if (step.kind === 'absence') this.#noteGap(step.isLoss ? Infinity : undefined);
    else if (step.kind === 'hole' && step.source.role === 'tail' && step.end > step.source.segment.size) {
      // A torn tail with nothing after it held nothing that recovery would keep.
      if (step.isTorn) this.#isAfterTear = true;
      else this.#noteGap(step.end - step.start);
    }
  }

  /** Call it if the journal may have continued past the last segment that was found. */
  doubtEnd(): void {
    if (this.#isAfterTear) this.#noteGap(undefined);
  }

  /** Returns what is known of `log`, updated for the gaps so far. */
  track(log: DestinationLog): LogRecovery {
    let track = this.#tracks.get(log.id);
    if (track === undefined) this.#tracks.set(log.id, (track = new LogRecovery(0)));
    if (track.gaps < this.gaps) track.doubtfulBelow = log.end;
    return track;
  }

  /** `bytes` is the size of the gap, or undefined if it is not certain that anything was lost. */
  #noteGap(bytes: number | undefined): void {
    this.gaps++;
    if (bytes === undefined) this.#lastBlindGap = this.gaps;
    else this.#lostBytes += bytes === Infinity ? 2 * segmentBytesOf(this.state) : bytes;
    // A 'seeded' record may have been in the gap. Without it, the subscription would be dropped with its backlog.
    for (const subscription of this.state.subscriptions.values()) subscription.isSeeding = false;
  }

  #takeFrame(step: FrameStep): void {
    const { source, frame } = step;
    const isNew = source.role === 'tail' && frame.position >= source.segment.size;
    if (isNew) this.hasApplied = true;
    if (this.#isAfterTear) this.#noteGap(undefined);
    this.#isAfterTear = false;
    let problem: string | undefined;
    forEachRecord(step, (at, end, standing) => {
      try {
        const type = frame.buffer[at + RECORD_HEADER_BYTES];
        this.#standing = standing;
        if (isNew ? standing !== 'torn' || !isMessage(type) : isMessage(type)) {
          decodeRecord(frame, at + RECORD_HEADER_BYTES, end, isNew ? this.#newRecords : this.#coveredRecords);
        }
        this.#machine.finish();
      } catch (error) {
        problem ??= describeThrown(error);
      }
    });
    if (problem === undefined || source.role === 'leftover') return;
    this.#findings.add(source.segment.name, frame.position, problem);
    if (isNew) this.#noteGap(undefined);
  }

  #noteCovered(record: MessageRecord): void {
    const log = this.state.logs.get(record.log);
    if (log === undefined) return;
    checkMessage(record);
    const track = this.track(log);
    if (record.offset < track.floor) this.#noteRead(track, record.offset, this.#standing);
  }

  #noteRead({ found, fragments }: LogRecovery, offset: number, standing: Standing): void {
    if (standing === 'whole' || this.#keepsPartial) found.add(offset);
    if (standing !== 'whole') fragments.add(offset);
  }

  #applyCommand(command: Command): void {
    if (this.#standing !== 'whole' && (command.op !== 'subscribe' || command.seed === true)) return;
    if (command.op === 'subscribe') this.#prepareToSubscribe(command);
    if (command.op === 'unsubscribe') this.#known.add(command.id);
    if (command.op === 'schedule') this.lostSchedules.delete(command.schedule.name);
    if (command.op === 'unschedule') this.lostSchedules.delete(command.name);
    if (command.op === 'tick' && this.gaps > 0 && !this.state.schedules.has(command.name)) {
      this.lostSchedules.add(command.name);
    }
    // If an xid was reused, its earlier transaction had been settled, even if that record is lost.
    if (command.op === 'prepare') this.#machine.command({ op: 'settle', xid: command.xid });
    this.#machine.command(command);
    if (command.op !== 'prepare') return;
    // Recovery finds the staged sends from the end of the staging log. After a gap, that end is only a guess.
    const { xid, time, holdings, staged } = command;
    const next = this.#lastStaged + 1;
    this.state.prepared.set(xid, { xid, time, holdings, staged: [next - staged, next] });
  }

  /** A message of a damaged transaction is applied but not added to `found`, so that it is reported as lost. */
  #applyMessage(record: MessageRecord): void {
    checkMessage(record);
    const { offset } = record;
    const log = this.state.logs.get(record.log);
    if (log === undefined) throw new RangeError('a message belongs to a log that was never declared');
    const track = this.track(log);
    if (log === this.state.staging) this.#lastStaged = offset;
    if (track.found.has(offset)) return;
    this.#noteRead(track, offset, this.#standing);
    if (offset < track.floor) return;
    const skipped = offset - log.end;
    if (track.gaps >= this.#lastBlindGap && skipped * LEAST_MESSAGE_BYTES <= this.#lostBytes - track.lostBytes) {
      for (let lost = log.end; lost < offset; lost++) (log.queue?.unacked ?? track.unaddressed).add(lost);
    }
    [track.gaps, track.lostBytes] = [this.gaps, this.#lostBytes];
    if (this.gaps > this.#gapsAtSegment) this.#addPlaceholders(log, record.subscribers ?? []);
    this.#machine.addToAckStates(record);
  }

  /** A segment names a subscription once, so a hole can leave messages for one that has no name. */
  #addPlaceholders(log: DestinationLog, bounds: readonly number[]): void {
    const { state, placeholders } = this;
    const topic = log.destination.name;
    for (let i = 0; i < bounds.length; i += 2) {
      const start = Math.max(bounds[i], FIRST_SUBSCRIPTION, this.#firstUnknown);
      for (let id = start; id < Math.min(bounds[i + 1], start + MAX_PLACEHOLDERS, 2 ** 32); id++) {
        if (this.#known.has(id) || (placeholders.size === MAX_PLACEHOLDERS && !placeholders.has(id))) continue;
        const isForOne = (state.subscriptions.get(id)?.spec.topic ?? topic) === topic;
        const spec = { id, topic: isForOne ? topic : '>', name: `repaired-${id}` };
        state.subscriptions.set(id, { spec, isSeeding: false });
        state.nextSubscription = Math.max(state.nextSubscription, id + 1);
        placeholders.add(id);
      }
    }
  }

  /** Lets the record replace a placeholder, or a subscription that a rewritten segment named early. Backlogs stay. */
  #prepareToSubscribe({ subscription: { id }, seed }: Command & { op: 'subscribe' }): void {
    if (this.placeholders.delete(id) || seed === true) this.state.subscriptions.delete(id);
    this.#known.add(id);
  }
}

const ANYWHERE = queue('-');

/** Throws unless the message's headers and body can be decoded. */
export function checkMessage(record: MessageRecord): void {
  try {
    const { content } = record.toEnvelope(ANYWHERE);
    content.decodeHeaders();
    content.checkBody();
    void record.subscribers;
  } catch {
    throw new RangeError('a message record is malformed');
  }
}

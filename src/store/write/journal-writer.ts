import { type Batch, Durability, type RecordCopier } from '../../journal/write/batch.js';
import type { Frame } from '../../journal/format/frame.js';
import type { FrameBuilder } from '../../journal/format/frame-builder.js';
import type { Journal } from '../../journal/journal.js';
import type { Envelope } from '../../model/envelope.js';
import { type SpoolError, ignore } from '../../model/errors.js';
import { parseId } from '../../model/ids.js';
import { QUEUE_ID, RETENTION_ID, type ReadonlyLog } from '../api/catalog.js';
import { type Command, type SubscriptionSpec, extendBounds } from '../api/commands.js';
import type { SubscriberSet, Removal, WriteBatch } from '../api/write-batch.js';
import { type EncodedSubscribers, encodeSubscribers } from '../format/subscriber-set.js';
import type { BatchEffects } from '../format/batch-effects.js';
import { type DecodingSink, decodeRecord } from '../format/record-decoder.js';
import { RecordEncoder } from '../format/record-encoder.js';
import type { Declaration, MessageEntry, RecordSink } from '../format/records.js';
import type { MessageKeys } from '../read/message-keys.js';
import type { DestinationLog } from '../state/destination-log.js';
import type { StoreState } from '../state/store-state.js';
import { applyHint, logChangedBy } from '../state/commands.js';
import { checkEffects } from './check-effects.js';

/** The array of a write's effects is used again for a later write, unless it has grown past this. */
const MAX_SPARE_BYTES = 2 ** 20;

/** The offset that the next message of a log gets, while some of the log's messages are pending. */
interface Tail {
  readonly log: ReadonlyLog;
  next: number;
}

/**
 * The one path from a `WriteBatch` into the journal. It gives messages their offsets and encodes the records at once.
 * Their effects are applied when the write is confirmed, so a refusal leaves nothing to undo.
 */
export class JournalWriter {
  readonly #journal: Journal;
  readonly #state: StoreState;
  readonly #keys: MessageKeys;
  /** One for each batch of the journal that is not confirmed yet. */
  readonly #encoders: Map<FrameBuilder, RecordEncoder> = new Map();
  #encoder: RecordEncoder | undefined = undefined;
  #spareEffects: BatchEffects | undefined = undefined;
  readonly #tails: Map<ReadonlyLog, Tail> = new Map();
  #lastTail: Tail | undefined = undefined;
  /** The encoding of each subscriber set, and the segment in which its subscriptions were last named. */
  readonly #subscriberSets: WeakMap<SubscriberSet, EncodedSubscribers & { namedIn: number }> = new WeakMap();
  /** The subscriptions that the segment `#namedIn` has named, by id. An array is far quicker to ask than a map. */
  #named: (SubscriptionSpec | undefined)[] = [];
  #namedIn: number = 0;
  /** The last transaction, if it only removed one range. The next transaction of that kind may extend its record. */
  #loneRemoval: Removal | undefined = undefined;

  constructor(journal: Journal, state: StoreState, keys: MessageKeys) {
    this.#keys = keys;
    this.#journal = journal;
    this.#state = state;
  }

  /** Throws if the store has stopped. A `privileged` transaction may use the ballast. */
  commit(batch: WriteBatch, durability: Durability, privileged: boolean): Promise<void> {
    const frames = this.#journal.begin(batch.bytes);
    const encoder = this.#encoderOf(frames);
    try {
      if (!this.#extendsLastRemoval(batch, privileged, encoder)) this.#encode(batch, encoder);
      if (batch.removals !== undefined && this.#keys.size > 0) this.#noteLeaving(batch.removals);
    } catch (error) {
      // Half a transaction is in the buffer.
      this.#journal.fail(error);
      throw this.#journal.failure as SpoolError;
    }
    return this.#journal.commit(frames, durability, privileged);
  }

  /** Like a hint, a declaration takes effect at once. If its write is refused, the log's first message declares it. */
  declare(declaration: Declaration): DestinationLog {
    const frames = this.#journal.begin(0);
    const log = this.#state.addLog(declaration);
    this.#encoderOf(frames).declaration(log);
    this.#loneRemoval = undefined;
    this.#journal.commit(frames, Durability.written, false).catch(ignore);
    return log;
  }

  pendingMessages(log: ReadonlyLog): number {
    return Math.max((this.#tails.get(log)?.next ?? 0) - log.end, 0);
  }

  findPending(log: ReadonlyLog, id: string): number | undefined {
    const parsed = this.pendingMessages(log) === 0 ? undefined : parseId(id);
    if (parsed === undefined) return undefined;
    let found: number | undefined;
    const message = (entry: Readonly<MessageEntry>): void => {
      const isSame = entry.serial === parsed.serial && entry.prefixHash === parsed.prefix.hash;
      if (isSame && entry.log === log.id) found ??= entry.offset;
    };
    for (const { effects } of this.#encoders.values()) {
      effects.replay({ message, removal: ignore, declaration: ignore, command: ignore }, 0);
    }
    return found;
  }

  /** The ids of the logs that the effects of `batch` may change. */
  logsChangedBy(batch: Batch): ReadonlySet<number> | 'all' {
    const logs = new Set<number>();
    const commands: Command[] = [];
    const sink: Omit<RecordSink, 'hint'> = {
      message: ({ log }) => logs.add(log),
      removal: (log) => logs.add(log),
      declaration: ignore,
      command: (command) => commands.push(command),
    };
    this.#encoders.get(batch)?.effects.replay(sink, 0);
    for (const log of commands.map(logChangedBy)) {
      if (log === 'all') return log;
      if (log !== undefined) logs.add(log);
    }
    return logs;
  }

  /** Passes the effects of a confirmed write to `sink`. */
  confirm(batch: Batch, frames: readonly Frame[], sink: RecordSink, isParanoid: boolean): void {
    const encoder = this.#encoders.get(batch);
    if (encoder === undefined) return;
    const { effects } = encoder;
    this.#encoders.delete(batch);
    if (encoder === this.#encoder) this.#encoder = undefined;
    if (frames.length > 0) {
      if (isParanoid) checkEffects(effects, frames);
      effects.replay(sink, frames[0].position);
    }
    effects.clear();
    if (effects.capacityBytes <= MAX_SPARE_BYTES) this.#spareEffects = effects;
  }

  /** These logs have gained confirmed messages. */
  noteGrown(logs: readonly DestinationLog[]): void {
    for (const log of logs) if (this.pendingMessages(log) === 0) this.#tails.delete(log);
    this.#lastTail = undefined;
  }

  /** No pending batch will be written. Nobody has seen their offsets, so those are given out again. */
  forgetPending(): void {
    this.#encoders.clear();
    this.#tails.clear();
    this.#keys.forgetPending();
    this.#encoder = this.#lastTail = undefined;
  }

  /** Encodes records of discarded batches again, into `batch`. */
  copierInto(batch: Batch): RecordCopier {
    const encoder = this.#encoderOf(batch);
    const logOf = (id: number): DestinationLog => this.#state.logs.get(id) as DestinationLog;
    const sink: DecodingSink = {
      message: (record) => {
        const log = logOf(record.log);
        const { subscribers } = record;
        const envelope = record.toEnvelope(log.destination);
        encoder.message(log, this.#offsetFor(log, envelope), envelope, subscribers && encodeSubscribers(subscribers));
      },
      removal: (log, subscriptionId, reason, from, to) => {
        encoder.removal(log, subscriptionId, reason, [from, to]);
        if (subscriptionId === QUEUE_ID) this.#keys.noteLeaving(log, reason, from, to);
      },
      // The encoder declares the logs of the messages that it is given.
      declaration: ignore,
      command: (command) => encoder.command(command),
      hint: (hint) => encoder.hint(hint),
    };
    return (frame, at, end) => decodeRecord(frame, at, end, sink);
  }

  #encoderOf(frames: FrameBuilder): RecordEncoder {
    if (this.#encoder?.frames === frames) return this.#encoder;
    const encoder = new RecordEncoder(frames, this.#spareEffects);
    this.#encoders.set(frames, encoder);
    this.#spareEffects = this.#loneRemoval = undefined;
    return (this.#encoder = encoder);
  }

  #encode({ hints, appends, removals, commands }: WriteBatch, encoder: RecordEncoder): void {
    for (let i = 0; hints !== undefined && i < hints.length; i++) {
      encoder.hint(hints[i]);
      applyHint(this.#state, hints[i]);
    }
    for (let i = 0; appends !== undefined && i < appends.length; i++) {
      const { log, envelope, subscribers } = appends[i];
      encoder.message(
        log,
        this.#offsetFor(log, envelope),
        envelope,
        subscribers && this.#encodeSubscribers(subscribers, encoder),
      );
    }
    for (let i = 0; removals !== undefined && i < removals.length; i++) {
      const { ackState, reason, bounds } = removals[i];
      encoder.removal(ackState.log.id, ackState.subscriptionId, reason, bounds);
    }
    for (let i = 0; commands !== undefined && i < commands.length; i++) encoder.command(commands[i]);
  }

  /** A consumer's acknowledgements come one by one and in order. This makes a run of them one record. */
  #extendsLastRemoval(batch: WriteBatch, privileged: boolean, encoder: RecordEncoder): boolean {
    const { removals } = batch;
    const isLone = removals?.length === 1 && (batch.appends ?? batch.hints ?? batch.commands) === undefined;
    const removal = isLone && privileged && removals[0].bounds.length === 2 ? removals[0] : undefined;
    const last = this.#loneRemoval;
    if (removal !== undefined && last?.ackState === removal.ackState && last.reason === removal.reason) {
      if (last.bounds[1] === removal.bounds[0] && encoder.extendRemoval(last.bounds[0], removal.bounds[1])) {
        last.bounds[1] = removal.bounds[1];
        return true;
      }
    }
    if (removal !== last) this.#loneRemoval = removal;
    return false;
  }

  #noteLeaving(removals: readonly Removal[]): void {
    for (const { ackState, reason, bounds } of removals) {
      if (ackState.subscriptionId !== QUEUE_ID) continue;
      for (let i = 0; i < bounds.length; i += 2)
        this.#keys.noteLeaving(ackState.log.id, reason, bounds[i], bounds[i + 1]);
    }
  }

  #offsetFor(log: ReadonlyLog, envelope: Envelope): number {
    let tail = this.#lastTail;
    if (tail?.log !== log) {
      tail = this.#tails.get(log);
      if (tail === undefined) this.#tails.set(log, (tail = { log, next: log.end }));
      this.#lastTail = tail;
    }
    if (envelope.keyHash !== 0) this.#keys.notePending(log, tail.next, envelope);
    return tail.next++;
  }

  encodingOf(subscribers: SubscriberSet): EncodedSubscribers & { namedIn: number } {
    let encoded = this.#subscriberSets.get(subscribers);
    if (encoded === undefined) {
      const bounds = subscribers.isRetained ? [RETENTION_ID, RETENTION_ID + 1] : [];
      for (const { id } of subscribers.subscriptions) extendBounds(bounds, id);
      // With a spread, V8 would give each of these objects a shape of its own.
      this.#subscriberSets.set(subscribers, (encoded = { bounds, bytes: encodeSubscribers(bounds).bytes, namedIn: 0 }));
    }
    return encoded;
  }

  /** Each segment also names the subscriptions that it uses, so that repair can do without a checkpoint. */
  #encodeSubscribers(subscribers: SubscriberSet, encoder: RecordEncoder): EncodedSubscribers {
    const encoded = this.encodingOf(subscribers);
    const segment = this.#journal.accumulator.segmentSerial;
    if (encoded.namedIn === segment) return encoded;
    encoded.namedIn = segment;
    if (subscribers.within !== undefined) {
      this.#encodeSubscribers(subscribers.within, encoder);
      return encoded;
    }
    if (this.#namedIn !== segment) [this.#named, this.#namedIn] = [[], segment];
    const named = this.#named;
    for (const subscription of subscribers.subscriptions) {
      if (named[subscription.id] === subscription) continue;
      named[subscription.id] = subscription;
      encoder.command({ op: 'subscribe', subscription });
    }
    return encoded;
  }
}

import { Envelope } from '../../model/envelope.js';
import { MESSAGE_OVERHEAD_BYTES } from '../../model/provider.js';
import { Content } from '../../model/codec/content.js';
import type { ReadonlyAckState, ReadonlyLog } from './catalog.js';
import { type Command, type HintRecord, type Reason, type SubscriptionSpec, extendBounds } from './commands.js';

/** Who gets a topic's message. The store caches its encoding, so reuse the object while the set is the same. */
export interface SubscriberSet {
  /** In the order of their ids. */
  readonly subscriptions: readonly SubscriptionSpec[];
  /** Whether the topic itself keeps the message. */
  readonly isRetained: boolean;
  /** A set that includes this one, and is not many times larger. Many sets share it, so what holds for it is checked once. */
  readonly within?: SubscriberSet | undefined;
}

/** Classifies a transaction that adds messages. The kind decides how much disk space it may use. */
export type WriteKind =
  | 'send'
  /** It acknowledges as well, and so may help to make room. */
  | 'move'
  /** It must not be held up by `maxBytes`, as when it completes a prepared transaction. */
  | 'settle';

export interface Append {
  readonly log: ReadonlyLog;
  readonly envelope: Envelope;
  readonly subscribers: SubscriberSet | undefined;
}

export interface Removal {
  readonly ackState: ReadonlyAckState;
  readonly reason: Reason;
  /** The start and end of each half-open range of offsets. */
  readonly bounds: number[];
}

/**
 * One transaction. It takes effect in this order: hints, messages, removals, commands. Each list is made with its first
 * item, because most batches have one item and a push onto an empty array makes room for 17.
 */
export class WriteBatch {
  hints: HintRecord[] | undefined = undefined;
  appends: Append[] | undefined = undefined;
  removals: Removal[] | undefined = undefined;
  commands: Command[] | undefined = undefined;
  /** About how much its messages take in the journal. */
  bytes: number = 0;
  dedupKeys: number = 0;
  /** A removal makes it 'move'. */
  kind: WriteKind = 'send';
  /**
   * A full disk refuses all pending transactions together, except those that help to drain the store. Set this to keep
   * a batch from being such an exception: a duplicate must not be confirmed if the send that it repeats was refused.
   */
  isRefusable: boolean = false;

  get isEmpty(): boolean {
    return (this.appends ?? this.removals ?? this.commands ?? this.hints) === undefined;
  }

  /** The message gets the log's next offset. A topic's message needs `subscribers`. */
  append(log: ReadonlyLog, envelope: Envelope, subscribers?: SubscriberSet): this {
    const append = { log, envelope, subscribers };
    if (this.appends === undefined) this.appends = [append];
    else this.appends.push(append);
    this.bytes += envelope.bytes + MESSAGE_OVERHEAD_BYTES;
    return this;
  }

  /** Maps `key`, whose `hashKey` is `hash`, to the id of `original` until `expiration` on the steady clock. */
  appendKey(dedupLog: ReadonlyLog, key: string, hash: number, original: Envelope, expiration: number): this {
    const { prefix, serial, timestamp } = original;
    const entry = new Envelope(dedupLog.destination, prefix, serial, timestamp, Content.encode(key));
    entry.expiration = expiration;
    entry.groupHash = hash;
    this.dedupKeys++;
    return this.append(dedupLog, entry);
  }

  /** Removes the offsets from `from` up to, but not including, `to`. */
  remove(ackState: ReadonlyAckState, reason: Reason, from: number, to: number = from + 1): this {
    if (to <= from) return this;
    if (this.kind === 'send') this.kind = 'move';
    if (this.removals === undefined) {
      this.removals = [{ ackState, reason, bounds: [from, to] }];
      return this;
    }
    const last = this.removals[this.removals.length - 1];
    if (last.ackState === ackState && last.reason === reason) extendBounds(last.bounds, from, to);
    else this.removals.push({ ackState, reason, bounds: [from, to] });
    return this;
  }

  /** Requires: `command` is not changed afterwards. */
  command(command: Command): this {
    (this.commands ??= []).push(command);
    return this;
  }

  /** Unlike the rest, a hint takes effect as soon as the batch is accepted, and stays if the write is refused. */
  hint(hint: HintRecord): this {
    (this.hints ??= []).push(hint);
    return this;
  }
}

import type { ReadonlyAckState, ReadonlyLog } from '../../store/api/catalog.js';
import { SCAN_STEP } from '../../store/api/index-iterator.js';
import type { MessageStore } from '../../store/api/message-store.js';

export type Deadline = 'expiration' | 'sent';

/** A range of offsets, with its earliest deadline of each kind. A deadline may be too early, but never too late. */
export interface Span extends Record<Deadline, number> {
  readonly from: number;
  /** Not included. */
  to: number;
}

const MIN_SPANS_TO_PRUNE = 64;

/** The ack states whose messages expire. A message that has left its queue has lost its `ttl`. */
export function expiringIn({ queue, ackStates }: ReadonlyLog): Iterable<ReadonlyAckState> {
  return queue === undefined ? ackStates.values() : [queue];
}

/** Knows which parts of a log may have expired messages, so that a sweep reads only those parts of the index. */
export class Deadlines implements Record<Deadline, number> {
  /** The earliest among the spans. */
  expiration: number = Infinity;
  sent: number = Infinity;
  /** The latest expiration that a cursor has skipped. A sweep must remove that message even if the clock goes back. */
  reached: number = 0;
  /** In order, and without overlap. */
  spans: Span[] = [];
  readonly #log: ReadonlyLog;
  /** The spans cover the messages below this offset. */
  #known: number = 0;
  #pruneAt: number = MIN_SPANS_TO_PRUNE;

  constructor(log: ReadonlyLog) {
    this.#log = log;
  }

  /** Adds spans for the messages that the log has gained. */
  catchUp(store: MessageStore): void {
    const log = this.#log;
    const known = this.#known;
    if (known === log.end) return;
    for (let summary = log.blockFrom(known); summary; summary = log.blockFrom(summary.last + 1)) {
      let { expiration, sent } = summary.earliest;
      if (expiration === Infinity && sent === Infinity) continue;
      if (summary.first < known) {
        // The summary's deadlines may belong to messages that were already swept, so read the new rows.
        expiration = sent = Infinity;
        const rows = store.scan(log);
        for (let found = rows.seek(known, summary.last + 1); found; found = rows.next()) {
          expiration = Math.min(expiration, rows.expiration || Infinity);
          sent = Math.min(sent, rows.sent || Infinity);
        }
      }
      this.#add({ from: Math.max(summary.first, known), to: summary.last + 1, expiration, sent });
    }
    this.#known = log.end;
    if (this.spans.length >= this.#pruneAt) this.prune();
  }

  /** Makes sure that `span` is swept again at `time`. */
  remind(span: Span, deadline: Deadline, time: number): void {
    span[deadline] = Math.min(span[deadline], time);
    this[deadline] = Math.min(this[deadline], time);
  }

  spanOf(offset: number): Span | undefined {
    const { spans } = this;
    let low = 0;
    for (let high = spans.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (spans[middle].to <= offset) low = middle + 1;
      else high = middle;
    }
    return spans.at(low);
  }

  /** Drops the spans that have no unacknowledged message, and computes the earliest deadlines again. */
  prune(): void {
    const ackStates = [...expiringIn(this.#log)];
    this.spans = this.spans.filter(({ from, to }) => ackStates.some(({ unacked }) => unacked.next(from) < to));
    this.#pruneAt = Math.max(2 * this.spans.length, MIN_SPANS_TO_PRUNE);
    this.expiration = this.spans.reduce((least, span) => Math.min(least, span.expiration), Infinity);
    this.sent = this.spans.reduce((least, span) => Math.min(least, span.sent), Infinity);
  }

  #add(span: Span): void {
    let last = this.spans.at(-1);
    if (last !== undefined && span.to - last.from <= SCAN_STEP) last.to = span.to;
    else this.spans.push((last = span));
    this.remind(last, 'expiration', span.expiration);
    this.remind(last, 'sent', span.sent);
  }
}

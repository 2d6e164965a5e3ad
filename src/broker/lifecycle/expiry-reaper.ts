import { queue } from '../../model/destination.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { RETENTION_ID, type ReadonlyLog } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { getOrCreate } from '../../util/maps.js';
import type { Committer } from '../commit/committer.js';
import { RemovalBatch } from '../commit/removal-batch.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { Router } from '../routing/router.js';
import { deadLetterOf } from './dead-letters.js';
import { type Deadline, Deadlines, type Span, expiringIn } from './deadlines.js';
import { Sweeper } from './sweeper.js';

const MAX_SLEEP_MS = 5000;

/** Removes what has expired: by a message's own expiration, by a topic's retention, or by the dedup window. */
export class ExpiryReaper {
  readonly sweeper: Sweeper;
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #consumerGroups: ConsumerGroups;
  readonly #committer: Committer;
  readonly #deadlines: WeakMap<ReadonlyLog, Deadlines> = new WeakMap();

  constructor(
    store: MessageStore,
    router: Router,
    groups: ConsumerGroups,
    committer: Committer,
    errors: ErrorReporter,
  ) {
    this.#store = store;
    this.#router = router;
    this.#consumerGroups = groups;
    this.#committer = committer;
    this.sweeper = new Sweeper(store, errors, {
      maxSleepMs: MAX_SLEEP_MS,
      delayOf: (log) => this.#delayOf(log),
      sweep: (log) => this.#sweep(log),
    });
  }

  /** Call it when a message is released. A sweep may have skipped it while it was in flight. */
  remind(log: ReadonlyLog, offset: number, expiration: number): void {
    const deadlines = this.#deadlinesOf(log);
    const span = deadlines.spanOf(offset);
    if (span !== undefined) deadlines.remind(span, 'expiration', expiration);
    this.sweeper.watch(log);
  }

  onExpired(log: ReadonlyLog, expiration: number): void {
    const deadlines = this.#deadlinesOf(log);
    deadlines.reached = Math.max(deadlines.reached, expiration);
  }

  /** Resolves once the messages that have expired by now are removed, or their removal has failed. It never rejects. */
  catchUp(): Promise<void> {
    return this.sweeper.catchUp((log) => this.#delayOf(log) <= 0);
  }

  #delayOf(log: ReadonlyLog): number {
    const at = this.#nextDeadline(log);
    return at === Infinity ? at : at - this.#nowIn(log);
  }

  /** Messages expire by the wall clock, and dedup keys by the steady clock. */
  #nowIn(log: ReadonlyLog): number {
    const { catalog, clock, steadyClock } = this.#store;
    return Math.max(log === catalog.dedup ? steadyClock.now() : clock.now(), this.#deadlinesOf(log).reached);
  }

  #deadlinesOf(log: ReadonlyLog): Deadlines {
    const deadlines = getOrCreate(this.#deadlines, log, () => new Deadlines(log));
    deadlines.catchUp(this.#store);
    return deadlines;
  }

  #nextDeadline(log: ReadonlyLog): number {
    // The sends of a prepared transaction expire only once they are committed.
    if (log === this.#store.catalog.staging || this.#router.isDeleted(log.destination)) return Infinity;
    if (log.isDeleted) return Infinity;
    if (!log.hasExpirations && (log.queue !== undefined || !log.ackStates.has(RETENTION_ID))) return Infinity;
    const { expiration, sent } = this.#deadlinesOf(log);
    return sent === Infinity ? expiration : Math.min(expiration, sent + this.#retention(log));
  }

  #retention(log: ReadonlyLog): number {
    if ((log.ackStates.get(RETENTION_ID)?.unacked.size ?? 0) === 0) return Infinity;
    return this.#router.policies.of(log.destination).retention ?? 0;
  }

  async #sweep(log: ReadonlyLog): Promise<void> {
    this.#store.steadyClock.saveIfWallClockSet();
    if (this.#delayOf(log) > 0) return;
    const now = this.#nowIn(log);
    this.#deadlinesOf(log).reached = 0;
    await this.#sweepSpans(log, 'expiration', now);
    await this.#sweepSpans(log, 'sent', now - this.#retention(log));
  }

  async #sweepSpans(log: ReadonlyLog, deadline: Deadline, limit: number): Promise<void> {
    const deadlines = this.#deadlinesOf(log);
    if (deadlines[deadline] > limit) return;
    const slice = new TimeSlice(this.#store.clock, this.#store);
    for (const span of deadlines.spans.filter((span) => span[deadline] <= limit)) {
      for (let isDone = false; !isDone && !this.sweeper.isStopped && !log.isDeleted;) {
        const removal = new RemovalBatch(this.#committer, deadline === 'sent' ? Reason.dropped : Reason.expired);
        const before = span[deadline];
        try {
          isDone = this.#sweepSpan(log, span, deadline, limit, removal);
          // A removal that a crash undoes is simply repeated, so sync only if messages move to an expiry queue.
          await removal.write(removal.builder.bytes > 0 ? Durability.policy : Durability.written);
        } catch (error) {
          deadlines.remind(span, deadline, before);
          throw error;
        }
        if (slice.isOver()) await slice.next();
      }
    }
    deadlines.prune();
  }

  /** False if `removal` filled up before the end of the span. */
  #sweepSpan(log: ReadonlyLog, span: Span, deadline: Deadline, limit: number, removal: RemovalBatch): boolean {
    const { expiry } = log === this.#store.catalog.dedup ? {} : this.#router.policies.of(log.destination);
    const rows = this.#store.scan(log);
    let next = Infinity;
    for (const ackState of expiringIn(log)) {
      const first = ackState.unacked.next(span.from);
      if (first >= span.to || (deadline === 'sent' && ackState.subscriptionId !== RETENTION_ID)) continue;
      // A tracker takes more memory than an idle queue does, so only a move to an expiry queue creates one.
      const tracker =
        expiry === undefined ? this.#consumerGroups.findTracker(ackState) : this.#consumerGroups.trackerOf(ackState);
      for (let found = rows.seek(first, span.to); found; found = rows.next()) {
        const { offset } = rows;
        const time = deadline === 'sent' ? rows.sent : rows.expiration;
        if (time === 0 || !ackState.unacked.has(offset)) continue;
        if (time > limit || tracker?.consumerGroup.isPurging) next = Math.min(next, time);
        else if (tracker?.isRemovable(offset) ?? true) {
          if (removal.isFull) return false;
          if (tracker !== undefined && expiry !== undefined) {
            const [to, deliveries] = [queue(expiry), ackState.redeliveries.get(offset)?.deliveries ?? 0];
            removal.builder.add(this.#router.to(to), deadLetterOf(tracker, offset, to, 'Expired', deliveries));
          }
          removal.add(ackState, offset);
        }
      }
    }
    span[deadline] = next;
    return true;
  }
}

import { RETENTION_ID, type ReadonlyLog } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { Router } from '../routing/router.js';
import { Sweeper } from './sweeper.js';

/** A log is swept this share of its retention after it has changed, within these limits. */
const DELAY_SHARE = 1 / 32;
const MIN_DELAY_MS = 20;
const MAX_DELAY_MS = 1000;
/** The longest delay where `retentionBytes` is set. */
const CAPPED_DELAY_MS = 100;
const MAX_SLEEP_MS = 3_600_000;

/** Dates what has left a queue, drops it after its `retention`, and keeps every destination within `retentionBytes`. */
export class RetentionKeeper {
  readonly sweeper: Sweeper;
  readonly #store: MessageStore;
  readonly #router: Router;
  /** The logs that have changed since their last sweep began. */
  readonly #changed: WeakSet<ReadonlyLog> = new WeakSet();

  constructor(store: MessageStore, router: Router, errors: ErrorReporter) {
    this.#store = store;
    this.#router = router;
    this.sweeper = new Sweeper(store, errors, {
      maxSleepMs: MAX_SLEEP_MS,
      delayOf: (log) => Math.max(this.#changed.has(log) ? this.#afterChange(log) : this.#untilDrop(log), MIN_DELAY_MS),
      sweep: (log) => this.#sweep(log),
    });
  }

  /** Call it when a log may retain more, or its policy may have changed. */
  watch(log: ReadonlyLog): void {
    const { policies } = this.#router;
    if (log.history === undefined && !(policies.capsRetention && log.ackStates.has(RETENTION_ID))) return;
    if (this.#changed.has(log)) return;
    if (log.history === undefined && policies.of(log.destination).retentionBytes === undefined) return;
    this.#changed.add(log);
    this.sweeper.watch(log);
  }

  /** Resolves once all that is due to be dropped by now is gone, or its removal has failed. It never rejects. */
  catchUp(): Promise<void> {
    return this.sweeper.catchUp((log) => {
      const { retention = 0, retentionBytes } = this.#router.policies.of(log.destination);
      return (this.#changed.has(log) && (retentionBytes !== undefined || retention === 0)) || this.#untilDrop(log) <= 0;
    });
  }

  /** Dates what has left since the last sweep, so that the time while the store is closed counts too. */
  async close(): Promise<void> {
    await this.sweeper.catchUp((log) => log.history?.hasUndated === true);
    await this.sweeper.stop();
  }

  #afterChange(log: ReadonlyLog): number {
    const { retention = 0, retentionBytes } = this.#router.policies.of(log.destination);
    return Math.min(retention * DELAY_SHARE, retentionBytes === undefined ? MAX_DELAY_MS : CAPPED_DELAY_MS);
  }

  #untilDrop(log: ReadonlyLog): number {
    if (log.history === undefined || log.isDeleted) return Infinity;
    const { retention = 0 } = this.#router.policies.of(log.destination);
    return log.history.oldestTime + retention - this.#store.steadyClock.now();
  }

  /** No sync is needed. If a crash undoes a drop, the next open repeats it. */
  async #sweep(log: ReadonlyLog): Promise<void> {
    this.#changed.delete(log);
    const store = this.#store;
    const { retentionBytes } = this.#router.policies.of(log.destination);
    const retained = log.ackStates.get(RETENTION_ID);
    const batch = new WriteBatch();
    if (retained !== undefined && retentionBytes !== undefined) {
      batch.remove(retained, Reason.dropped, 0, (await store.measureRetained(retained, retentionBytes)).excessEnd);
    }
    if (log.isDeleted) return;
    if (log.history !== undefined) {
      // A removal that is accepted and not yet confirmed precedes the command, and is dated by it.
      const time = store.steadyClock.now();
      const dropThrough = Math.max(time - (this.#router.policies.of(log.destination).retention ?? 0), -1);
      if (log.history.hasUndated) store.steadyClock.save();
      if (log.history.hasUndated || log.history.oldestTime <= dropThrough || !batch.isEmpty) {
        batch.command({ op: 'age', log: log.id, time, dropThrough });
      }
    }
    if (!batch.isEmpty) await store.commit(batch, Durability.written);
  }
}

import { OffsetSet, type ReadonlyOffsetSet } from '../../util/offset-set.js';
import {
  CrashState,
  LEASE_PAGE,
  REDELIVERY_FIELDS,
  type ReadonlyAckState,
  type ReadonlyLog,
  type ReadonlyRedeliveries,
} from '../api/catalog.js';
import { REASONS, Reason } from '../api/commands.js';
import type { RedeliveryPage } from './redelivery-page.js';
import { RedeliveryTable } from './redelivery-table.js';

export type RemovalListener = (ackState: AckState, from: number, to: number, reason: Reason) => void;

type VersionedLog = ReadonlyLog & { version: number };

/** What a backlog needs only while it is being consumed, or once something has gone wrong. */
class Details {
  readonly redeliveries: RedeliveryTable = new RedeliveryTable();
  lease: readonly number[] = [];
  leasedAtCrash: OffsetSet = new OffsetSet();
  /** By `Reason`. The count of acknowledgements is kept in the `AckState`. */
  readonly removed: number[] = new Array<number>(REASONS).fill(0);

  get isEmpty(): boolean {
    return this.redeliveries.size + this.lease.length + this.leasedAtCrash.size === 0 && !this.removed.some(Boolean);
  }
}

/** Never written to. */
const NO_DETAILS = new Details();

/**
 * The messages of one log that a queue or a subscription has yet to acknowledge.
 * A store has one for each pair of topic and subscription, so it is
 * kept small. Its `redeliveries` and `leasedAtCrash` may be replaced by any change, so do not keep them.
 */
export class AckState implements ReadonlyAckState {
  readonly log: VersionedLog;
  readonly subscriptionId: number;
  unacked: OffsetSet;
  #acknowledged: number;
  #details: Details = NO_DETAILS;

  constructor(log: VersionedLog, subscriptionId: number) {
    this.log = log;
    this.subscriptionId = subscriptionId;
    this.unacked = new OffsetSet();
    this.#acknowledged = 0;
  }

  get redeliveries(): ReadonlyRedeliveries & Pick<RedeliveryTable, 'snapshot'> {
    return this.#details.redeliveries;
  }

  get leasedAtCrash(): ReadonlyOffsetSet & Pick<OffsetSet, 'pack'> {
    return this.#details.leasedAtCrash;
  }

  get lease(): readonly number[] {
    return this.#details.lease;
  }

  set lease(pages: readonly number[]) {
    if (pages.length === 0 && this.lease.length === 0) return;
    AckState.#writable(this).lease = pages;
    if (this.#details.isEmpty) this.#details = NO_DETAILS;
  }

  get removed(): readonly number[] {
    const counts = this.#details.removed.slice();
    counts[Reason.acknowledged] = this.#acknowledged;
    return counts;
  }

  set removed(counts: readonly number[]) {
    this.#acknowledged = counts[Reason.acknowledged];
    for (let reason = 0; reason < REASONS; reason++) {
      if (reason === Reason.acknowledged || counts[reason] === this.#details.removed[reason]) continue;
      AckState.#writable(this).removed[reason] = counts[reason];
    }
  }

  get committedOffset(): number {
    return Math.min(this.unacked.next(0), this.log.end) - 1;
  }

  /** True only if the two have the same state. It takes constant time, and so may be false even then. */
  isPlainlySameAs(other: AckState): boolean {
    if (this.#details !== NO_DETAILS || other.#details !== NO_DETAILS) return false;
    return this.#acknowledged === other.#acknowledged && this.unacked.isSameRun(other.unacked);
  }

  /** Requires: `isPlainlySameAs` may hold for `other`, and this state is new. */
  copyFrom(other: AckState): void {
    this.unacked = other.unacked.clone();
    this.#acknowledged = other.#acknowledged;
  }

  /** `onRemoved` can still read the redelivery states of the messages. */
  remove(from: number, to: number, reason: Reason, onRemoved?: RemovalListener): void {
    const count = this.unacked.deleteRange(from, to);
    if (reason === Reason.acknowledged) this.#acknowledged += count;
    else if (count > 0) AckState.#writable(this).removed[reason] += count;
    this.log.version++;
    onRemoved?.(this, from, to, reason);
    const { leasedAtCrash, redeliveries } = this.#details;
    if (leasedAtCrash.size > 0) leasedAtCrash.deleteRange(from, to);
    if (redeliveries.size > 0) redeliveries.deleteRange(from, to);
  }

  setLeasedAtCrash(offset: number, isLeased: boolean): void {
    if (isLeased) AckState.#writable(this).leasedAtCrash.add(offset);
    else this.#details.leasedAtCrash.delete(offset);
  }

  loadLeasedAtCrash(offsets: OffsetSet): void {
    if (offsets.size > 0) AckState.#writable(this).leasedAtCrash = offsets;
  }

  /** Takes the `marks` of a 'mark' hint. A new state accounts for any crash before it. */
  setRedeliveries(numbers: readonly number[]): void {
    this.loadRedeliveries(numbers);
    for (let i = 0; i < numbers.length; i += REDELIVERY_FIELDS) this.setLeasedAtCrash(numbers[i], false);
  }

  loadRedeliveries(numbers: readonly number[]): void {
    for (let i = 0; i < numbers.length; i += REDELIVERY_FIELDS) {
      if (!this.unacked.has(numbers[i])) continue;
      const [deliveries, crashState, due, group] = numbers.slice(i + 1, i + REDELIVERY_FIELDS);
      const state = { deliveries, crashState: crashState as CrashState, due, group };
      AckState.#writable(this).redeliveries.set(numbers[i], state);
    }
  }

  loadRedeliveryPage(page: RedeliveryPage): void {
    for (let row = 0; row < page.length; row++) {
      if (!this.unacked.has(page.base + page.places[row])) throw new RangeError('a message that is gone has a state');
    }
    AckState.#writable(this).redeliveries.append(page);
  }

  /** Accounts for an unclean stop at about `time` on the steady clock. */
  noteCrash(time: number): void {
    if (this.#details === NO_DETAILS) return;
    const { redeliveries, leasedAtCrash, lease } = this.#details;
    for (const page of lease) {
      for (const offset of this.unacked.values(page * LEASE_PAGE, (page + 1) * LEASE_PAGE)) {
        const { crashState = CrashState.none, due = -Infinity } = redeliveries.get(offset) ?? {};
        if (crashState === CrashState.none && due <= time) leasedAtCrash.add(offset);
      }
    }
    redeliveries.changeCrashStates(afterCrash);
    this.lease = [];
  }

  /** Static, because a private method would add a field to every instance. */
  static #writable(state: AckState): Details {
    return state.#details === NO_DETAILS ? (state.#details = new Details()) : state.#details;
  }
}

function afterCrash(crashState: CrashState): CrashState {
  if (crashState === CrashState.suspected) return CrashState.quarantined;
  return crashState === CrashState.probing ? CrashState.poison : crashState;
}

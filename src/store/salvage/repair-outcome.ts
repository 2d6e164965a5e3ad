import { formatDestination } from '../../model/destination.js';
import { Policies } from '../../model/policies.js';
import type { OffsetSet } from '../../util/offset-set.js';
import { FIRST_USER_LOG, type Prepared, RETENTION_ID } from '../api/catalog.js';
import { Reason, extendBounds } from '../api/commands.js';
import type { CheckpointInfo } from '../checkpoint/checkpoint.js';
import type { AckState } from '../state/ack-state.js';
import type { StoreState } from '../state/store-state.js';
import { applyCommand } from '../state/commands.js';
import type { Replay } from './replay.js';

/** The queue, subscription or transaction that some messages belong to. */
export interface MessageOwner {
  readonly kind: 'queue' | 'subscription' | 'retention' | 'topic' | 'dedup' | 'prepared';
  /** In the form that the command line accepts. */
  readonly destination?: string;
  readonly subscription?: string;
}

export interface MessageCount extends MessageOwner {
  readonly count: number;
}

export interface Loss extends MessageCount {
  /** The first and last of each run. */
  readonly offsets: [number, number][];
}

export interface Doubt extends MessageCount {
  /** Covers all unacknowledged messages up to and including this offset. */
  readonly through: number;
}

/** What a repair saves and loses. */
export interface RepairOutcome {
  readonly saved: MessageCount[];
  readonly lost: Loss[];
  /** Messages that are saved, but whose acknowledgements may have been lost. They are flagged as redelivered. */
  readonly doubtful: Doubt[];
  /** The number of intact, unacknowledged messages in damaged transactions. Only a partial repair saves them. */
  readonly fragments: number;
  /** Warnings about effects that have no count. */
  readonly cautions: string[];
}

const GAPS =
  'Records are gone that no checkpoint covers. Any acknowledgements, subscriptions, schedules, pauses and XA decisions ' +
  'among them are undone. A lost send is listed only if the offsets of later messages reveal it.';

const NO_CHECKPOINT =
  'No checkpoint is intact, so a segment that was deleted or cut short may go unnoticed. State whose records were ' +
  'compacted is lost: policies and limits, pauses, schedules, delivery counts, subscriptions without messages, backlogs ' +
  'that came from startAt, and the records of bridges and transaction managers. Set the ' +
  'policies again when you first open the repaired store.';

/** Turns the replay's state into that of a closed store, and removes the messages that were not found. */
export function concludeReplay(replay: Replay, checkpoint: CheckpointInfo | undefined, now: number): RepairOutcome {
  const { state } = replay;
  if (checkpoint === undefined) replay.doubtEnd();
  const hasGaps = replay.gaps > 0;
  const cautions = [...(hasGaps ? [GAPS] : []), ...(checkpoint === undefined ? [NO_CHECKPOINT] : [])];
  const outcome = { lost: [] as Loss[], doubtful: [] as Doubt[], fragments: 0, cautions };
  const tracks = new Map([...state.logs.values()].map((log) => [log, replay.track(log)]));
  if (checkpoint?.clean !== true || replay.hasApplied || hasGaps) applyCommand(state, { op: 'recovered', time: now });
  dropSuperseded(state);
  for (const [log, { found, fragments, unaddressed, doubtfulBelow }] of tracks) {
    if (!state.logs.has(log.id)) continue;
    for (const offset of fragments.values()) if (log.id >= FIRST_USER_LOG && log.isLive(offset)) outcome.fragments++;
    const destination = formatDestination(log.destination);
    if (unaddressed.size > 0) outcome.lost.push(lossOf({ kind: 'topic', destination }, boundsOf(unaddressed)));
    for (const ackState of log.ackStates.values()) {
      const owner = ownerOf(state, ackState);
      const lost = boundsOf(ackState.unacked, found);
      for (let i = 0; i < lost.length; i += 2) remove(ackState, lost[i], lost[i + 1]);
      if (lost.length > 0 && owner.kind === 'retention')
        log.droppedThrough = Math.max(log.droppedThrough, lost[lost.length - 1] - 1);
      if (lost.length > 0) outcome.lost.push(lossOf(owner, lost));
      if (owner.kind !== 'queue' && owner.kind !== 'subscription') continue;
      const doubt = suspect(ackState, doubtfulBelow);
      if (doubt.count > 0) outcome.doubtful.push({ ...owner, ...doubt });
    }
  }
  for (const prepared of state.prepared.values()) checkPrepared(state, prepared, cautions);
  adoptStaged(state, now, cautions);
  if (checkpoint === undefined || hasGaps) keepRetained(state, cautions);
  for (const id of replay.placeholders) {
    const spec = state.subscriptions.get(id)?.spec;
    if (spec === undefined) continue;
    cautions.push(
      `The name of a subscription is lost. Its messages wait in a new durable subscription, ${spec.name} on topic:${spec.topic}.`,
    );
  }
  for (const name of replay.lostSchedules) cautions.push(`The schedule ${name} is lost. Set it again.`);
  if (hasGaps && state.schedules.size + state.paused.size > 0) {
    cautions.push(
      'The saved schedules and pauses may be out of date: a deleted schedule or an ended pause may be back, and a schedule may repeat ticks.',
    );
  }
  return { saved: tally(state), ...outcome };
}

/** Counts the unacknowledged messages. */
export function tally(state: StoreState): MessageCount[] {
  const ackStates = [...state.ackStates()].filter(({ unacked }) => unacked.size > 0);
  return ackStates.map((ackState) => ({ ...ownerOf(state, ackState), count: ackState.unacked.size }));
}

/** A topic without `retention` would drop what it retains as soon as the repaired store is opened. */
function keepRetained(state: StoreState, cautions: string[]): void {
  const known = new Policies(state.settings);
  const policies = { ...state.settings.policies };
  for (const { destination, ackStates } of state.topics.values()) {
    if (!ackStates.get(RETENTION_ID)?.unacked.size || known.of(destination).retention) continue;
    const key = formatDestination(destination);
    policies[key] = { ...policies[key], retention: Infinity };
    state.settings = { ...state.settings, policies };
    cautions.push(
      `The retention of ${key} is lost, and is now Infinity. Set it again under exactly that key of policies.`,
    );
  }
}

/** If a name was reused, its earlier subscription had been deleted, even if the record of the deletion is lost. */
function dropSuperseded(state: StoreState): void {
  const names = new Set<string>();
  // A pause belongs to the name, so it must outlast the earlier subscription.
  const paused = [...state.paused];
  for (const { spec } of [...state.subscriptions.values()].sort((a, b) => b.spec.id - a.spec.id)) {
    const key = JSON.stringify([spec.clientId, spec.name]);
    if (names.has(key)) state.dropSubscription(spec.id);
    names.add(key);
  }
  for (const key of paused) state.paused.add(key);
}

function ownerOf(state: StoreState, ackState: AckState): MessageOwner {
  const { id, destination } = ackState.log;
  return { ...state.ownerOf(ackState), ...(id >= FIRST_USER_LOG && { destination: formatDestination(destination) }) };
}

function boundsOf(offsets: OffsetSet, except?: OffsetSet): number[] {
  const bounds: number[] = [];
  for (const offset of offsets.values()) if (!except?.has(offset)) extendBounds(bounds, offset);
  return bounds;
}

function lossOf(owner: MessageOwner, bounds: readonly number[]): Loss {
  const offsets: [number, number][] = [];
  for (let i = 0; i < bounds.length; i += 2) offsets.push([bounds[i], bounds[i + 1] - 1]);
  return { ...owner, count: offsets.reduce((sum, [first, last]) => sum + last - first + 1, 0), offsets };
}

/** Removes the offsets with the only `Reason` that no statistic shows. */
function remove(ackState: AckState, from: number, to: number): void {
  ackState.remove(from, to, Reason.acknowledged);
}

function suspect(ackState: AckState, below: number): Pick<Doubt, 'count' | 'through'> {
  let [count, through] = [0, 0];
  for (through of ackState.unacked.values(0, below)) {
    ackState.setLeasedAtCrash(through, true);
    count++;
  }
  return { count, through };
}

/** A prepared transaction that has lost a send can no longer commit whole, so it is rolled back. */
function checkPrepared(state: StoreState, prepared: Prepared, cautions: string[]): void {
  const { xid, staged } = prepared;
  const staging = state.staging.queue as AckState;
  const holdings = prepared.holdings.flatMap((holding) => {
    const offsets = holding.offsets.filter((offset) =>
      state.findAckState(holding.log, holding.reader)?.unacked.has(offset),
    );
    return offsets.length === 0 ? [] : [{ ...holding, offsets }];
  });
  if (staging.unacked.countRange(...staged) === staged[1] - staged[0]) {
    return void state.prepared.set(xid, { ...prepared, holdings });
  }
  state.prepared.delete(xid);
  remove(staging, ...staged);
  for (const holding of holdings)
    for (const offset of holding.offsets)
      state.findAckState(holding.log, holding.reader)?.setLeasedAtCrash(offset, true);
  cautions.push(
    `The prepared transaction ${xid} has lost sends, and is rolled back. The messages that it received are delivered again.`,
  );
}

/** Staged sends whose 'prepare' record is lost get a new prepared transaction, for an operator to settle. */
function adoptStaged(state: StoreState, time: number, cautions: string[]): void {
  const orphans = (state.staging.queue as AckState).unacked.clone();
  for (const { staged } of state.prepared.values()) orphans.deleteRange(...staged);
  const bounds = boundsOf(orphans);
  for (let i = 0; i < bounds.length; i += 2) {
    const xid = `repaired-${bounds[i]}`;
    state.prepared.set(xid, { xid, time, staged: [bounds[i], bounds[i + 1]], holdings: [] });
    cautions.push(
      `The record of a prepared transaction is lost, and it may already have been committed or rolled back. Its sends wait as ${xid}: ` +
        "commit them or roll them back with 'spoolmq xa'.",
    );
  }
}

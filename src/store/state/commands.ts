import { MAX_UNSYNCED_BYTES } from '../../journal/journal.js';
import { MAX_TRANSACTION_BYTES, MESSAGE_OVERHEAD_BYTES } from '../../model/provider.js';
import { Pattern } from '../../model/wildcard.js';
import { FIRST_USER_LOG, RETENTION_ID, STAGING_LOG, type SubscriptionState } from '../api/catalog.js';
import { type Command, type HintRecord, Reason } from '../api/commands.js';
import { LEAST_MESSAGE_BYTES } from '../format/message-layout.js';
import type { StoreState } from './store-state.js';
import { BridgedOffsets } from './bridged-offsets.js';

// Applies commands and hints to the state. An invalid one throws a RangeError.

/** After an unclean stop every log skips this many offsets: the most that can be delivered but lost in a power cut. */
export const CRASH_GAP = MAX_UNSYNCED_BYTES / LEAST_MESSAGE_BYTES;

const CHANGE_NO_LOG: ReadonlySet<Command['op']> = new Set([
  'pause',
  'schedule',
  'unschedule',
  'tick',
  'settings',
  'prepare',
  'origins',
  'memo',
]);

export function applyHint(state: StoreState, hint: HintRecord): void {
  const ackState = state.findAckState(hint.log, hint.reader);
  if (ackState === undefined) return;
  if (hint.op === 'mark') ackState.setRedeliveries(hint.marks);
  else ackState.lease = [...hint.pages];
}

export function applyCommand(state: StoreState, command: Command): void {
  switch (command.op) {
    case 'subscribe':
      return subscribe(state, command);
    case 'seeded': {
      const subscription = state.subscriptions.get(command.id);
      if (subscription !== undefined) endSeeding(state, subscription);
      return;
    }
    case 'unsubscribe':
      return state.dropSubscription(command.id);
    case 'seek':
      return seek(state, command);
    case 'age': {
      const log = state.logs.get(command.log);
      log?.history?.age(command.time, command.dropThrough);
      if (log?.history?.retained.unacked.size === 0) log.history = undefined;
      return;
    }
    case 'drop': {
      const log = state.logs.get(command.log);
      if (log !== undefined && log.id >= FIRST_USER_LOG) state.dropLog(log);
      return;
    }
    case 'pause':
      return void (command.paused ? state.paused.add(command.key) : state.paused.delete(command.key));
    case 'schedule':
      return void state.schedules.set(command.schedule.name, command.schedule);
    case 'unschedule':
      return void state.schedules.delete(command.name);
    case 'tick': {
      const { name, last, next } = command;
      const schedule = state.schedules.get(name);
      if (schedule !== undefined) state.schedules.set(name, { ...schedule, last, next });
      return;
    }
    case 'settings':
      state.settings = { ...state.settings, ...command.settings };
      return;
    case 'prepare': {
      const { xid, time, staged, holdings } = command;
      state.prepared.set(xid, { xid, time, holdings, staged: [state.staging.end - staged, state.staging.end] });
      return;
    }
    case 'settle': {
      const prepared = state.prepared.get(command.xid);
      if (prepared !== undefined) state.staging.queue?.remove(...prepared.staged, Reason.acknowledged);
      state.prepared.delete(command.xid);
      return;
    }
    case 'origins':
      return addBridgeOffsets(state, command);
    case 'memo':
      if (command.value === undefined) state.metadata.delete(command.key);
      else state.metadata.set(command.key, command.value);
      return;
    case 'recovered':
      return recover(state, command.time);
    default:
      throw new RangeError('a command is unknown');
  }
}

/** The id of the log that `applyCommand` may change, or undefined if it changes none. */
export function logChangedBy(command: Command): number | 'all' | undefined {
  if (command.op === 'age' || command.op === 'drop') return command.log;
  if (command.op === 'settle') return STAGING_LOG;
  return (command.op === 'subscribe' ? command.seed !== true : CHANGE_NO_LOG.has(command.op)) ? undefined : 'all';
}

function subscribe(state: StoreState, { subscription: spec, seed = false }: Command & { op: 'subscribe' }): void {
  // Segments repeat the subscriptions that they use.
  if (state.subscriptions.has(spec.id)) return;
  state.subscriptions.set(spec.id, { spec, isSeeding: seed });
  state.nextSubscription = Math.max(state.nextSubscription, spec.id + 1);
  if (!seed) return;
  const pattern = new Pattern(spec.topic);
  for (const log of state.topicsFor(spec)) {
    const retained = log.ackStates.get(RETENTION_ID);
    if (retained === undefined || !pattern.matches(log.destination.name)) continue;
    log.ackState(spec.id).unacked = retained.unacked.clone();
    log.version++;
  }
}

/** Retained messages that the backfill skipped were never in the backlog, so they do not count as removed. */
function endSeeding(state: StoreState, subscription: SubscriptionState): void {
  subscription.isSeeding = false;
  for (const ackState of state.backlogsOf(subscription.spec)) {
    ackState.removed = ackState.removed.map(() => 0);
    ackState.log.version++;
  }
}

/** The new backlogs have no delivery counts. They keep the totals, and what they have lost counts as purged. */
function seek(state: StoreState, { id, from }: Command & { op: 'seek' }): void {
  const spec = state.subscriptions.get(id)?.spec;
  for (const log of spec !== undefined && state.subscriptions.has(from) ? state.topicsFor(spec) : []) {
    const [old, wanted] = [log.ackStates.get(id), log.ackStates.get(from)];
    if ((old ?? wanted) === undefined) continue;
    log.ackStates.delete(id);
    const ackState = log.ackState(id);
    if (wanted !== undefined) ackState.unacked = wanted.unacked;
    if (old !== undefined) {
      const { removed, unacked } = old;
      const skipped = Math.max(unacked.size - ackState.unacked.size, 0);
      ackState.removed = removed.with(Reason.purged, removed[Reason.purged] + skipped);
    }
    log.version++;
  }
  state.dropSubscription(from);
}

function addBridgeOffsets(state: StoreState, { key, bounds, settled }: Command & { op: 'origins' }): void {
  const offsets = state.bridgeOffsets.get(key) ?? new BridgedOffsets();
  state.bridgeOffsets.set(key, offsets);
  for (let i = 0, count = 0; i < bounds.length; i += 2) {
    count += Math.abs(bounds[i + 1] - bounds[i]);
    if (!(count <= MAX_TRANSACTION_BYTES / MESSAGE_OVERHEAD_BYTES) || !Number.isSafeInteger(bounds[i + 1])) {
      throw new RangeError('it names more origins than a transaction has messages');
    }
    offsets.addRange(bounds[i], bounds[i + 1]);
  }
  if (settled !== undefined) offsets.settle(settled);
}

function recover(state: StoreState, time: number): void {
  state.firstOffset += CRASH_GAP;
  const orphans = state.orphans();
  for (const id of orphans.subscriptions) state.dropSubscription(id);
  for (const log of orphans.logs) state.dropLog(log);
  for (const log of state.logs.values()) {
    log.end += CRASH_GAP;
    for (const ackState of log.ackStates.values()) ackState.noteCrash(time);
  }
  // Messages in a prepared transaction were not being processed, so they did not cause the crash.
  for (const { holdings } of state.prepared.values()) {
    for (const holding of holdings)
      for (const offset of holding.offsets)
        state.findAckState(holding.log, holding.reader)?.setLeasedAtCrash(offset, false);
  }
}

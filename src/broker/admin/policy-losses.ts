import type { Policies } from '../../model/policies.js';
import type { Policy } from '../../model/policy.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { RETENTION_ID, type ReadonlyAckState, type ReadonlyLog } from '../../store/api/catalog.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { OffsetSet } from '../../util/offset-set.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import { MessageSet } from './message-set.js';

export interface Holdings {
  readonly retained: MessageSet;
  readonly waiting: MessageSet;
}

/** The messages of these logs that a policy can drop. */
export function holdingsOf(logs: readonly ReadonlyLog[]): Holdings {
  return {
    retained: MessageSet.of(logs.flatMap((log) => log.ackStates.get(RETENTION_ID) ?? [])),
    waiting: MessageSet.of(logs.flatMap((log) => log.queue ?? [])),
  };
}

/** The messages that `PolicyEnforcer` would drop at once if `policies` applied. */
export async function findLosses(
  store: MessageStore,
  consumerGroups: ConsumerGroups,
  logs: readonly ReadonlyLog[],
  policies: Policies,
): Promise<Holdings> {
  const [retained, waiting] = [new MessageSet(), new MessageSet()];
  for (const log of logs) {
    const policy = policies.of(log.destination);
    const history = log.ackStates.get(RETENTION_ID);
    if (history !== undefined) await addUnretained(store, history, policy, retained.in(log));
    if (log.queue === undefined || policy.overflow !== 'drop-oldest') continue;
    const tracker = consumerGroups.trackerOf(log.queue);
    const [lost, excess] = [waiting.in(log), log.queue.unacked.size - (policy.maxMessages ?? Infinity)];
    for (const offset of log.queue.unacked.values(0, log.end)) {
      if (lost.size >= excess) break;
      if (tracker?.isRemovable(offset)) lost.add(offset);
    }
  }
  return { retained, waiting };
}

/** Adds to `lost` the retained messages that a policy does not keep. */
export async function addUnretained(
  store: MessageStore,
  retained: ReadonlyAckState,
  { retention = 0, retentionBytes }: Policy,
  lost: OffsetSet,
): Promise<void> {
  const { log, unacked } = retained;
  const addBetween = (from: number, to: number): void => {
    for (let start = unacked.next(from); start < to; start = unacked.next(unacked.nextGap(start, to))) {
      lost.addRange(start, unacked.nextGap(start, to));
    }
  };
  if (retention === 0) return addBetween(0, log.end);
  if (retentionBytes !== undefined) addBetween(0, (await store.measureRetained(retained, retentionBytes)).excessEnd);
  if (log.queue !== undefined) {
    const dropThrough = store.steadyClock.now() - retention;
    for (const { time, offsets } of log.history?.generations ?? [])
      if (time <= dropThrough) offsets.forEachRun(addBetween);
    return;
  }
  const sentBy = store.clock.now() - retention;
  const slice = new TimeSlice(store.clock, store);
  for (let from = unacked.next(0), to: number; from < log.end && !log.isDeleted; from = unacked.next(to)) {
    const block = log.blockFrom(from);
    if (block === undefined) break;
    to = block.last + 1;
    if (block.lastSent <= sentBy) addBetween(from, to);
    else if (block.firstSent <= sentBy) {
      const rows = store.scan(log);
      for (let found = rows.seek(from, to); found; found = rows.next()) {
        if (rows.sent <= sentBy && unacked.has(rows.offset)) lost.add(rows.offset);
      }
    }
    if (slice.isOver()) await slice.next();
  }
}

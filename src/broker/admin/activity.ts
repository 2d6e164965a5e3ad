import { unlessUnreadable } from '../../model/errors.js';
import type { ActivityStats, BlockedGroup, InFlightMessage } from '../../model/stats.js';
import { getOrCreate } from '../../util/maps.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import { LocalDelivery } from '../delivery/local-delivery.js';

/** The search for blocked groups looks at this many messages, and reports this many groups. */
const MAX_SEARCHED = 1000;
const MAX_GROUPS = 3;

/** Undefined if nothing was delivered or held back. Blocked groups are searched for from the offset `searchFrom`. */
export function activityOf(tracker: DeliveryTracker, searchFrom: number | undefined): ActivityStats | undefined {
  const { times, setbacks, store } = tracker;
  const now = store.clock.monotonic();
  const activity: ActivityStats = {};
  if (times.last > -Infinity) activity.lastDeliveryAge = Math.round(now - times.last);
  if (times.usual > -Infinity) activity.handlingTime = Math.round(times.usual);
  const oldest = times.oldest();
  if (oldest !== undefined) activity.oldestInFlight = describe(tracker, oldest.offset, Math.round(now - oldest.since));
  setbacks?.addTo(activity, times.last, now);
  const blocked = searchFrom === undefined ? undefined : unlessUnreadable(() => findBlocked(tracker, searchFrom));
  if (blocked !== undefined) activity.blocked = blocked;
  return Object.keys(activity).length === 0 ? undefined : activity;
}

function describe(tracker: DeliveryTracker, offset: number, age: number): InFlightMessage {
  const { store, ackState } = tracker;
  // A message that was replaced in flight has left the store.
  const envelope = ackState.unacked.has(offset) && unlessUnreadable(() => store.read(ackState.log, offset, false));
  if (!envelope) return { age, offset };
  const { group } = envelope.headers;
  const { deliveryCount } = new LocalDelivery(tracker, envelope);
  return { age, offset, id: envelope.id, deliveryCount, ...(group !== undefined && { group }) };
}

/** Undefined unless the first ready message, at `from`, waits for its group. Otherwise groups are not what it waits for. */
function findBlocked(tracker: DeliveryTracker, from: number): ActivityStats['blocked'] {
  const { store, ackState, consumerGroup } = tracker;
  const { log, unacked } = ackState;
  const rows = store.scan(log);
  const now = store.clock.now();
  const groups = new Map<number, { offset: number; waiting: number }>();
  let [searched, messages] = [0, 0];
  for (const offset of unacked.values(from, log.end)) {
    if (++searched > MAX_SEARCHED) break;
    if (!tracker.isAvailable(offset) || !rows.seek(offset, offset + 1) || rows.due > now) continue;
    if (rows.group === 0 || !consumerGroup.messageGroups.isLocked(rows.group)) {
      if (messages === 0) break;
      continue;
    }
    messages++;
    getOrCreate(groups, rows.group, () => ({ offset, waiting: 0 })).waiting++;
  }
  if (messages === 0) return undefined;
  const largest = [...groups.values()]
    .sort((a, b) => b.waiting - a.waiting)
    .slice(0, MAX_GROUPS)
    .map(({ offset, waiting }): BlockedGroup => ({ group: store.read(log, offset, false).headers.group, waiting }));
  return { messages, groups: groups.size, largest, isPartial: searched > MAX_SEARCHED };
}

import type { Selector } from '../selector/selector.js';
import { Reason } from '../store/records.js';
import { Durability } from '../store/store.js';
import type { Dispatcher } from './dispatcher.js';
import { evictEach } from './eviction.js';
import type { Source } from './source.js';

/** Removes what no consumer or prepared transaction holds. Requires: no other purge of `source` is under way. */
export async function purge(
  source: Source,
  dispatchers: readonly Dispatcher[],
  selector: Selector | undefined,
): Promise<number> {
  const { broker } = source;
  const purged = (): number => dispatchers.reduce((sum, { backlog }) => sum + backlog.removed[Reason.purged], 0);
  const before = purged();
  if (selector === undefined) await purgeAll(source, dispatchers);
  else {
    for (const dispatcher of dispatchers) {
      const { log } = dispatcher.backlog;
      await evictEach(dispatcher, Reason.purged, (offset) => selector(broker.store.reader.read(log, offset, false)));
    }
  }
  return purged() - before;
}

/** One small record for each backlog, however long: the ranges between the messages that are held. */
async function purgeAll(source: Source, dispatchers: readonly Dispatcher[]): Promise<void> {
  const removals = dispatchers.filter(({ backlog }) => backlog.waiting.size > 0);
  if (removals.length === 0) return;
  const writer = source.broker.store.writer.begin(0, true);
  for (const { backlog, inFlight, parked, resting } of removals) {
    const held = [...inFlight.values(), ...parked.values()].filter((offset) => !resting.has(offset));
    const bounds = [0];
    for (const offset of held.sort((a, b) => a - b)) {
      if (bounds.at(-1) === offset) bounds[bounds.length - 1]++;
      else bounds.push(offset, offset + 1);
    }
    writer.remove(backlog, Reason.purged, [...bounds, backlog.log.end]);
  }
  source.isPurging = true;
  const write = writer.commit(Durability.policy).finally(() => (source.isPurging = false));
  source.holdPollsFor(write);
  await write;
}

import type { StartAt } from '../model/options.js';
import type { Backlog } from '../store/backlog.js';
import { Reason, extendBounds } from '../store/records.js';
import { Durability } from '../store/store.js';
import type { Broker } from './broker.js';
import type { Subscription } from './subscriptions.js';
import { walk } from './walk.js';

const BOUNDS_PER_RECORD = 8192;

/**
 * Stores a subscription that begins among retained messages. It takes over all that its topics retain, in one
 * record, and then gives up what it does not want. A crash before the end leaves no subscription.
 */
export async function seed(
  broker: Broker,
  subscription: Subscription,
  startAt: Exclude<StartAt, 'new'>,
  durability: Durability,
): Promise<void> {
  const { store } = broker;
  const { spec, source } = subscription;
  await store.command({ op: 'subscribe', subscription: spec, seed: true }, Durability.written);
  const ends = source.allDispatchers().map(({ backlog }) => [backlog, backlog.log.end] as const);
  for (const [backlog, end] of ends) {
    const { offset = 0, time = 0 }: { offset?: number; time?: number } = startAt === 'earliest' ? {} : startAt;
    if (offset > 0) await giveUp(broker, backlog, [0, Math.min(offset, end)]);
    if (time === 0 && subscription.filter === undefined) continue;
    const bounds: number[] = [];
    await walk(store, backlog, end, (candidate) => {
      const envelope = store.reader.read(backlog.log, candidate, false);
      if (envelope.timestamp >= time && (subscription.filter?.(envelope, undefined) ?? true)) return undefined;
      extendBounds(bounds, candidate);
      return bounds.length < BOUNDS_PER_RECORD ? undefined : giveUp(broker, backlog, bounds.splice(0));
    });
    await giveUp(broker, backlog, bounds);
  }
  await store.command({ op: 'seeded', id: spec.id }, durability);
}

async function giveUp({ store }: Broker, backlog: Backlog, bounds: number[]): Promise<void> {
  if (bounds.length === 0) return;
  await store.writer.begin(0, true).remove(backlog, Reason.acknowledged, bounds).commit(Durability.written);
}

import type { BacklogStats, QueueStats, Stats, SubscriptionStats } from '../model/stats.js';
import type { Backlog } from '../store/backlog.js';
import { Reason } from '../store/records.js';
import type { Broker } from './broker.js';
import type { Source } from './source.js';
import { Pace } from './walk.js';

export async function collectStats(broker: Broker): Promise<Stats> {
  const { store } = broker;
  const { state } = store;
  const pace = new Pace(store);
  const disk = await store.diskStats();
  await broker.settleDown();
  const queues: QueueStats[] = [];
  for (const log of state.queues.values()) {
    queues.push({ name: log.destination.name, ...count(log.queue, broker.queues.existingSourceOf(log)) });
    if (pace.isDue()) await pace.pause();
  }
  const now = store.clock.now();
  return {
    diskBytes: disk.journalBytes + disk.indexBytes + disk.otherBytes + disk.reserveBytes,
    queues,
    subscriptions: await subscriptionRows(broker, pace),
    prepared: [...state.prepared.values()].map(({ xid, time, staged, holdings }) => ({
      xid,
      age: Math.max(now - time, 0),
      sends: staged[1] - staged[0],
      acks: holdings.reduce((sum, { offsets }) => sum + offsets.length, 0),
    })),
    disk,
    recovery: { ...store.recovery },
  };
}

/** A subscription that has had no message yet has one row, under the topic that it asked for. */
async function subscriptionRows({ store, subscriptions }: Broker, pace: Pace): Promise<SubscriptionStats[]> {
  const { topics } = store.state;
  const backlogs = new Map<number, Backlog[]>();
  for (const log of topics.values()) {
    for (const backlog of log.backlogs.values()) {
      (backlogs.get(backlog.reader) ?? backlogs.set(backlog.reader, []).get(backlog.reader))?.push(backlog);
    }
    if (pace.isDue()) await pace.pause();
  }
  const rows: SubscriptionStats[] = [];
  for (const { spec, source } of subscriptions.durable()) {
    for (const backlog of backlogs.get(spec.id) ?? [undefined]) {
      rows.push({
        name: spec.name as string,
        ...(spec.clientId !== undefined && { clientId: spec.clientId }),
        topic: backlog?.log.destination.name ?? spec.topic,
        committedOffset: backlog?.committedOffset ?? (topics.get(spec.topic)?.end ?? 1) - 1,
        ...count(backlog, source),
      });
      if (pace.isDue()) await pace.pause();
    }
  }
  return rows;
}

function count(backlog: Backlog | undefined, source: Source | undefined): BacklogStats {
  const dispatcher = backlog === undefined ? undefined : source?.dispatchers.get(backlog);
  const removed = (reason: Reason): number => backlog?.removed[reason] ?? 0;
  return {
    depth: backlog?.waiting.size ?? 0,
    inFlight: dispatcher === undefined ? 0 : dispatcher.inFlight.size + dispatcher.preparedCount,
    consumers: source?.consumers ?? 0,
    expired: removed(Reason.expired),
    dropped: removed(Reason.dropped),
    deadLettered: removed(Reason.deadLettered),
    purged: removed(Reason.purged),
  };
}

import type {
  Damage,
  DiskStats,
  QueueStats,
  RecoveryStats,
  ReplicaStats,
  SpaceHolder,
  Stats,
  SubscriptionStats,
  SyncStats,
  TopicStats,
} from '../model/stats.js';
import { type Column, formatBytes, formatDuration, formatTable, plural, printable } from './format.js';

const HOLDERS_SHOWN = 10;
const FULL = {
  disk: 'SENDS ARE REFUSED: the disk is full. Free disk space, or consume or purge messages.',
  maxBytes: 'SENDS ARE REFUSED: the store is at its maxBytes. Raise maxBytes, or consume or purge messages.',
};

type Backlog = QueueStats | SubscriptionStats;

const formatAge = (age: number | undefined): string => (age === undefined ? '' : formatDuration(age));

const BACKLOG_COLUMNS: Column<Backlog>[] = [
  { title: 'DEPTH', cell: (row) => row.depth },
  { title: 'READY', cell: (row) => row.ready },
  { title: 'IN FLIGHT', cell: (row) => row.inFlight },
  { title: 'DELAYED', cell: (row) => row.delayed, isOptional: true },
  { title: 'CONSUMERS', cell: (row) => row.consumers },
  { title: 'PAUSED', cell: (row) => (row.paused ? 'yes' : ''), isOptional: true },
  { title: 'OLDEST', cell: (row) => formatAge(row.oldestAge), align: 'right', isOptional: true },
  { title: 'LAG', cell: (row) => formatAge(row.lag), align: 'right', isOptional: true },
  { title: 'DEAD', cell: (row) => row.dead, isOptional: true },
  { title: 'EXPIRED', cell: (row) => row.expired, isOptional: true },
  { title: 'DROPPED', cell: (row) => row.dropped, isOptional: true },
];

export const PREPARED_COLUMNS: Column<Stats['prepared'][number]>[] = [
  { title: 'AGE', cell: (row) => formatDuration(row.age), align: 'right' },
  { title: 'SENDS', cell: (row) => row.sends },
  { title: 'ACKS', cell: (row) => row.acks },
];

/** An earlier report of the same store, from which rates are worked out. */
interface Earlier {
  stats: Stats;
  age: number;
}

/** The stats for a person. A section with nothing to say is left out. */
export function formatStats(stats: Stats, earlier?: Earlier): string {
  const { disk, syncs, recovery } = stats;
  const rates = earlier ? rateColumns(earlier) : [];
  const sections = [
    disk.full ? [FULL[disk.full]] : [],
    stats.damage.map(damageLine),
    queues(stats.queues, rates),
    subscriptions(stats.subscriptions, rates),
    topics(stats.topics),
    formatTable(stats.prepared, [{ title: 'IN DOUBT', cell: (row) => row.xid }, ...PREPARED_COLUMNS]),
    diskUse(stats.diskBytes, disk),
    holders(disk.holders),
    replicaLag(stats.replica),
    [...(syncs.count > 0 ? [syncTimes(syncs)] : []), ...lastRecovery(recovery)],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

function replicaLag(replica: ReplicaStats | undefined): string[] {
  if (replica === undefined) return [];
  const { lagMs, lagBytes, error } = replica;
  const lag = lagBytes === 0 ? 'up to date' : `${formatDuration(lagMs)} behind, by ${formatBytes(lagBytes)}`;
  return [`Replica: ${lag}.`, ...(error === undefined ? [] : [`UPLOADS ARE FAILING: ${printable(error)}`])];
}

function rateColumns({ stats, age }: Earlier): Column<Backlog>[] {
  const keyOf = (row: Backlog): string =>
    JSON.stringify('topic' in row ? [row.name, row.topic, row.clientId] : row.name);
  const before = new Map([...stats.queues, ...stats.subscriptions].map((row) => [keyOf(row), row]));
  const rate = (title: string, count: 'enqueued' | 'acknowledged'): Column<Backlog> => ({
    title,
    cell: (row) => Math.round((1000 * Math.max(0, row[count] - (before.get(keyOf(row))?.[count] ?? 0))) / age),
  });
  return [rate('SENT/S', 'enqueued'), rate('ACKED/S', 'acknowledged')];
}

function queues(rows: QueueStats[], rates: Column<Backlog>[]): string[] {
  if (rows.length === 0) return ['No queues.'];
  return formatTable(byName(rows), [
    { title: 'QUEUE', cell: (row) => row.name },
    ...BACKLOG_COLUMNS,
    { title: 'RETAINED', cell: (row) => row.retained, isOptional: true },
    ...rates,
  ]);
}

function subscriptions(rows: SubscriptionStats[], rates: Column<Backlog>[]): string[] {
  return formatTable(byName(rows), [
    { title: 'SUBSCRIPTION', cell: (row) => row.name },
    { title: 'CLIENT', cell: (row) => row.clientId ?? '', isOptional: true },
    { title: 'TOPIC', cell: (row) => row.topic },
    ...BACKLOG_COLUMNS,
    { title: 'COMMITTED', cell: (row) => row.committedOffset },
    ...rates,
  ]);
}

/** A topic that retains nothing shows only in its subscriptions. */
function topics(all: TopicStats[]): string[] {
  const rows = all.filter(({ retained }) => retained > 0);
  return formatTable(byName(rows), [
    { title: 'TOPIC', cell: (row) => row.name },
    { title: 'RETAINED', cell: (row) => row.retained },
    { title: 'SIZE', cell: (row) => formatBytes(row.bytes), align: 'right' },
    { title: 'FIRST', cell: (row) => row.firstOffset ?? 0 },
    { title: 'LAST', cell: (row) => row.lastOffset ?? 0 },
  ]);
}

function damageLine({ file, position, destination }: Damage): string {
  const whose = destination === undefined ? '' : `, in a message of ${destination}`;
  return printable(`DAMAGED: ${file} at byte ${position}${whose}. Run 'spoolmq verify'.`);
}

function byName<Row extends { name: string }>(rows: Row[]): Row[] {
  return rows.toSorted((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
}

function diskUse(total: number, disk: DiskStats): string[] {
  const limit = disk.maxBytes === undefined ? '' : ` of at most ${formatBytes(disk.maxBytes)}`;
  const free = disk.freeBytes === undefined ? '' : `, with ${formatBytes(disk.freeBytes)} free on its file system`;
  return [
    `Disk: ${formatBytes(total)}${limit}${free}`,
    `  journal  ${formatBytes(disk.journalBytes)} in ${plural(disk.segments, 'segment')}, ${formatBytes(disk.liveBytes)} of it live`,
    `  indexes  ${formatBytes(disk.indexBytes)}`,
    `  reserve  ${formatBytes(disk.reserveBytes)}`,
    `  other    ${formatBytes(disk.otherBytes)}`,
  ];
}

function holders(rows: SpaceHolder[]): string[] {
  const table = formatTable(rows.slice(0, HOLDERS_SHOWN), [
    { title: 'HELD BY', cell: describeHolder },
    { title: 'MESSAGES', cell: (row) => row.messages },
    { title: 'SIZE', cell: (row) => formatBytes(row.bytes), align: 'right' },
  ]);
  const hidden = rows.length - HOLDERS_SHOWN;
  return hidden > 0 ? [...table, `and ${hidden} more, which --json lists`] : table;
}

function describeHolder({ kind, name, subscription }: SpaceHolder): string {
  if (kind === 'queue') return `queue ${name}`;
  if (kind === 'retention') return `retention on ${name}`;
  if (kind === 'subscription') return `subscription ${subscription ?? '(not durable)'} on ${name}`;
  return kind === 'dedup' ? 'dedup keys' : 'transactions in doubt';
}

function syncTimes({ count, median, p99 }: SyncStats): string {
  return `Syncs: ${count} since the store was opened; median ${median.toFixed(2)}ms, p99 ${p99.toFixed(2)}ms`;
}

function lastRecovery({ clean, duration, replayedBytes, cutBytes, cutFile, rebuiltIndexes }: RecoveryStats): string[] {
  const lines = [`Last recovery: ${formatDuration(duration)}, after ${clean ? 'a clean close' : 'an unclean stop'}`];
  if (replayedBytes > 0) lines.push(`  replayed ${formatBytes(replayedBytes)} of the journal`);
  const kept = cutFile === undefined ? '' : `, which is kept in ${printable(cutFile)}`;
  if (cutBytes > 0) lines.push(`  cut a torn tail of ${formatBytes(cutBytes)}${kept}`);
  if (rebuiltIndexes > 0) lines.push(`  rebuilt ${plural(rebuiltIndexes, 'index file')}`);
  return lines;
}

import type { BacklogStats, DiskStats, RecoveryStats, SpaceHolder, Stats } from '../model/stats.js';
import { type Column, formatBytes, formatDuration, formatTable, plural, printable } from './format.js';

const HOLDERS_SHOWN = 10;

/** The stats for a person. A section with nothing to say is left out. */
export function formatStats(stats: Stats): string {
  // Another provider's broker may have no disk or recovery to tell of.
  const { prepared = [], disk, recovery } = stats as Partial<Stats>;
  const sections = [
    queues(stats.queues),
    subscriptions(stats.subscriptions),
    inDoubt(prepared),
    disk ? diskUse(stats.diskBytes, disk) : [],
    holders(disk?.holders ?? []),
    recovery ? lastRecovery(recovery) : [],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

/** The counts of messages that left unconsumed get a column only once there is one. */
function backlogColumns(rows: readonly BacklogStats[]): Column<BacklogStats>[] {
  const losses: Column<BacklogStats>[] = [
    { title: 'EXPIRED', cell: (row) => row.expired },
    { title: 'DROPPED', cell: (row) => row.dropped },
    { title: 'DEAD-LETTERED', cell: (row) => row.deadLettered },
    { title: 'PURGED', cell: (row) => row.purged },
  ];
  return [
    { title: 'DEPTH', cell: (row) => row.depth },
    { title: 'IN FLIGHT', cell: (row) => row.inFlight },
    { title: 'CONSUMERS', cell: (row) => row.consumers },
    ...losses.filter(({ cell }) => rows.some(cell)),
  ];
}

function queues(rows: Stats['queues']): string[] {
  if (rows.length === 0) return ['No queues.'];
  return formatTable(byName(rows), [{ title: 'QUEUE', cell: (row) => row.name }, ...backlogColumns(rows)]);
}

function subscriptions(rows: Stats['subscriptions']): string[] {
  if (rows.length === 0) return [];
  const client: Column<(typeof rows)[number]> = { title: 'CLIENT', cell: (row) => row.clientId ?? '' };
  return formatTable(byName(rows), [
    { title: 'SUBSCRIPTION', cell: (row) => row.name },
    ...(rows.some(client.cell) ? [client] : []),
    { title: 'TOPIC', cell: (row) => row.topic },
    ...backlogColumns(rows),
    { title: 'COMMITTED', cell: (row) => row.committedOffset },
  ]);
}

function byName<Row extends { name: string }>(rows: Row[]): Row[] {
  return rows.toSorted((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
}

function inDoubt(rows: Stats['prepared']): string[] {
  if (rows.length === 0) return [];
  return formatTable(rows, [
    { title: 'IN DOUBT', cell: (row) => row.xid },
    { title: 'AGE', cell: (row) => formatDuration(row.age), align: 'right' },
    { title: 'SENDS', cell: (row) => row.sends },
    { title: 'ACKS', cell: (row) => row.acks },
  ]);
}

function diskUse(total: number, disk: DiskStats): string[] {
  const limit = disk.maxBytes === undefined ? '' : ` of at most ${formatBytes(disk.maxBytes)}`;
  return [
    `Disk: ${formatBytes(total)}${limit}`,
    `  journal  ${formatBytes(disk.journalBytes)} in ${plural(disk.segments, 'segment')}, ${formatBytes(disk.liveBytes)} of it live`,
    `  indexes  ${formatBytes(disk.indexBytes)}`,
    `  reserve  ${formatBytes(disk.reserveBytes)}`,
    `  other    ${formatBytes(disk.otherBytes)}`,
  ];
}

function holders(rows: SpaceHolder[]): string[] {
  if (rows.length === 0) return [];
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

function lastRecovery({ clean, duration, replayedBytes, cutBytes, cutFile, rebuiltIndexes }: RecoveryStats): string[] {
  const lines = [`Last recovery: ${formatDuration(duration)}, after ${clean ? 'a clean close' : 'an unclean stop'}`];
  if (replayedBytes > 0) lines.push(`  replayed ${formatBytes(replayedBytes)} of the journal`);
  const kept = cutFile === undefined ? '' : `, which is kept in ${printable(cutFile)}`;
  if (cutBytes > 0) lines.push(`  cut a torn tail of ${formatBytes(cutBytes)}${kept}`);
  if (rebuiltIndexes > 0) lines.push(`  rebuilt ${plural(rebuiltIndexes, 'index file')}`);
  return lines;
}

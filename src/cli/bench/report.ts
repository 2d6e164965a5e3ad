import type { FsyncPolicy } from '../../model/options.js';
import { type Column, formatBytes, formatTable, plural, printable } from '../format.js';
import type { Workload } from './measure.js';
import type { Measurement, Percentiles } from './rounds.js';

export interface Result extends Workload {
  store: Measurement & { loopDelay: Percentiles };
  /** Only where every operation is synced. */
  disk?: Measurement;
}

export interface Report {
  directory: string;
  bodies: string;
  rate?: number;
  results: Result[];
}

/** A store that reaches less than this share of a fixed rate has fallen behind. */
const KEPT_UP = 0.95;

const percent = (share: number): string => `${Math.round(100 * share)}%`;
const policyName = (fsync: FsyncPolicy): string => (typeof fsync === 'string' ? fsync : `${fsync.interval}ms`);
const figure = (title: string, cell: Column<Result>['cell']): Column<Result> => ({ title, cell, align: 'right' });
const time = (title: string, pick: (store: Result['store']) => number): Column<Result> =>
  figure(title, ({ store }) => pick(store).toFixed(2));

function spread({ perSecond, rounds }: Measurement): string {
  return rounds.length > 1 && perSecond > 0 ? percent((Math.max(...rounds) - Math.min(...rounds)) / perSecond) : '-';
}

export function formatReport({ directory, bodies, rate, results }: Report): string[] {
  const [{ bodyBytes, store }] = results;
  const allSynced = results.every(({ fsync }) => fsync === 'always');
  const facts = [`${bodies} (${formatBytes(bodyBytes)})`, plural(store.rounds.length, 'round')];
  if (rate !== undefined) facts.push(`${plural(rate, 'message')} a second`);
  if (allSynced) facts.push('every send and ack synced');
  const fellBehind = rate !== undefined && results.some((row) => row.store.perSecond < KEPT_UP * rate);
  return [
    `${printable(directory)}: ${facts.join(', ')}`,
    '',
    ...formatTable(results, [
      { title: 'WORKLOAD', cell: (row) => row.kind },
      { title: 'FSYNC', cell: (row) => (allSynced ? '' : policyName(row.fsync)), isOptional: true },
      figure('IN FLIGHT', (row) => row.inFlight),
      figure('MESSAGES/S', (row) => row.store.perSecond),
      figure('DISK LIMIT', (row) => row.disk?.perSecond ?? '-'),
      figure('SHARE', (row) => (row.disk ? percent(row.store.perSecond / row.disk.perSecond) : '-')),
      figure('SPREAD', (row) => spread(row.store)),
      time('P50', ({ p50 }) => p50),
      time('P99', ({ p99 }) => p99),
      time('P99.9', ({ p999 }) => p999),
      time('MAX', ({ max }) => max),
      time('LOOP P99', ({ loopDelay }) => loopDelay.p99),
      time('LOOP MAX', ({ loopDelay }) => loopDelay.max),
    ]),
    '',
    'cycle: each message is sent, received and acknowledged. listen: each message is sent, handled and forwarded.',
    "DISK LIMIT: the rate for the same bytes and syncs without a broker. SHARE: the store's rate as a part of that limit.",
    'SPREAD: the difference between the fastest and the slowest round, relative to the median.',
    "P50 to MAX: message latency. LOOP: the event loop's delay. Both are in milliseconds.",
    ...(fellBehind
      ? ['Rows with MESSAGES/S below --rate fell behind. Their latency would keep growing in a longer run.']
      : []),
  ];
}

import { decimal, median, milliseconds, table, times, verdict, whole } from '../harness/index.js';
import { ENTRANTS } from './catalogue.js';
import { BODIES } from './traffic.js';

const thousands = (rate) => decimal(rate / 1000);
const entrantsIn = (rows) => ENTRANTS.filter(({ name }) => rows.some(({ figures }) => name in figures));

/** spoolmq beside the fastest of those named in `against`. Undefined unless both sides ran. */
export function compare(figures, against) {
  const [rival] = ENTRANTS.filter(({ name }) => against.includes(name) && name in figures).sort(
    (a, b) => figures[b.name].rate - figures[a.name].rate,
  );
  if (rival === undefined || figures.spoolmq === undefined) return undefined;
  return { rival, ratio: figures.spoolmq.rate / figures[rival.name].rate };
}

/** The rows that have a target and the figures to judge it by. */
export function judge(rows) {
  return rows.flatMap(({ workload: { title, target, body }, figures }) => {
    const comparison = target && compare(figures, target.against);
    if (comparison === undefined) return [];
    const { rival, ratio } = comparison;
    const show = (name) =>
      rival.isPeer
        ? `${whole(figures[name].rate)}/s`
        : `${whole((figures[name].rate * BODIES[body].bytes) / 1e6)} MB/s`;
    const [ours, theirs] = [show('spoolmq'), show(rival.name)];
    return [{ title, ours, rival: rival.title, theirs, ratio, target: target.ratio, isMet: ratio >= target.ratio }];
  });
}

export function targetsTable(rows) {
  const lines = judge(rows).map(({ title, ours, rival, theirs, ratio, target, isMet }) => [
    title,
    ours,
    rival,
    theirs,
    times(ratio),
    times(target),
    verdict(isMet),
  ]);
  return lines.length > 0 && table(['Workload', 'spoolmq', 'Against', 'Its rate', 'Ratio', 'Target', 'Result'], lines);
}

export function ratesTable(rows) {
  const entrants = entrantsIn(rows);
  const peers = ENTRANTS.filter(({ isPeer }) => isPeer).map(({ name }) => name);
  const lines = rows.map(({ workload, figures }) => [
    workload.title,
    ...entrants.map(({ name }) => thousands(figures[name]?.rate)),
    times(compare(figures, peers)?.ratio),
    figures.spoolmq && `${thousands(figures.spoolmq.least)} to ${thousands(figures.spoolmq.most)}`,
  ]);
  const header = ['Workload', ...entrants.map(({ title }) => title), 'Over the best peer', "spoolmq's rounds"];
  return rows.length > 0 && table(header, lines);
}

export function latencyTable(rows) {
  const timedRows = rows.filter(({ workload }) => workload.count === undefined);
  const entrants = entrantsIn(timedRows);
  const lines = timedRows.map(({ workload, figures }) => [
    workload.title,
    ...entrants.map(({ name }) => percentiles(figures[name])),
  ]);
  return lines.length > 0 && table(['Workload', ...entrants.map(({ title }) => title)], lines);
}

function percentiles(figure) {
  return figure && [figure.p50, figure.p99, figure.p999].map(decimal).join(' / ');
}

export function policyTable(rows) {
  const lines = rows.map(({ workload, figures: { spoolmq } }) => [
    workload.title,
    thousands(spoolmq.rate),
    percentiles(spoolmq),
  ]);
  return rows.length > 0 && table(['Workload', 'Thousands a second', 'p50 / p99 / p99.9, ms'], lines);
}

export function slowDiskTable(rows) {
  if (rows.length === 0) return false;
  const lines = rows.map(({ workload, figures: { spoolmq } }) => ({
    width: workload.width,
    rate: spoolmq.rate,
    latency: percentiles(spoolmq),
    p99: median(spoolmq.rounds.map(({ loopP99 }) => loopP99)),
    longest: median(spoolmq.rounds.map(({ loopLongest }) => loopLongest)),
    blocking: spoolmq.rounds.reduce((sum, { blockingSyncs }) => sum + blockingSyncs, 0),
  }));
  const header = [
    'In flight',
    'Sends a second',
    'p50 / p99 / p99.9, ms',
    'Loop delay, p99',
    'Longest',
    'Blocking syncs',
  ];
  const cells = lines.map(({ width, rate, latency, p99, longest, blocking }) => [
    whole(width),
    whole(rate),
    latency,
    milliseconds(p99),
    milliseconds(longest),
    blocking,
  ]);
  const neverWaits = lines.every(({ blocking }) => blocking === 0);
  const grows = lines.slice(1).every(({ rate }, index) => rate > lines[index].rate);
  const verdicts = [`The event loop never waits for a sync: ${verdict(neverWaits)}.`];
  if (lines.length > 1) verdicts.push(`Throughput grows with the number in flight: ${verdict(grows)}.`);
  return `${table(header, cells)}\n\n${verdicts.join(' ')}`;
}

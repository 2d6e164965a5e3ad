import { measure } from '../backlog/measure.js';
import {
  atMost,
  inChild,
  killChild,
  median,
  megabytes,
  milliseconds,
  select,
  table,
  times,
  verdict,
  whole,
  withTempDirectory,
} from '../harness/index.js';

const RECOVERY = new URL('../backlog/recovery.js', import.meta.url);
const MB = 1e6;
const SEGMENT_BYTES = 32 * 2 ** 20;
const LONGEST_STALL_MS = 20;
const STATED_RSS = 256 * MB;
/** Most of it is the sessions and consumers, and the room that V8 keeps for garbage beside them. */
const STATED_RSS_WITH_CONSUMERS = 384 * MB;

const WORKLOADS = [
  { name: 'recovery', rows: recovery },
  { name: 'stragglers', rows: stragglers },
  { name: 'compaction', rows: compaction },
  { name: 'scans', rows: scans },
  { name: 'destinations', rows: destinations },
  { name: 'delayed', rows: delayed },
];

export async function run(settings) {
  const { size } = settings;
  const scaled = (count) => Math.ceil(count * size);
  // A trial gets smaller segments, so that it has as many to roll and rewrite.
  const segmentBytes = Math.max(2 ** 18, scaled(SEGMENT_BYTES));
  const tables = [];
  for (const { name, rows } of select(WORKLOADS, settings.workloads)) {
    const start = performance.now();
    const [title, ...lines] = await rows({ ...settings, scaled, segmentBytes });
    tables.push(table([title, 'Measured', 'Target', 'Result'], lines));
    console.error(`${name}: ${whole((performance.now() - start) / 1000)} s`);
  }
  return { markdown: tables.join('\n\n') };
}

const fact = (title, value, show) => [title, show(value), undefined, undefined];
const stall = (title, value) => atMost(title, value, LONGEST_STALL_MS, milliseconds);
const medianOf = (results, pick) => median(results.map(pick));

async function recovery(settings) {
  const counts = [1_000_000, 10_000_000].map(settings.scaled);
  const [few, many] = [await killAndReopen(counts[0], settings), await killAndReopen(counts[1], settings)];
  const [fewTitle, manyTitle] = counts.map(whole);
  return [
    'After SIGKILL, with ten priorities and 64-byte bodies',
    fact(`First delivery, ${fewTitle} waiting`, few.elapsed, milliseconds),
    atMost(`First delivery, ${manyTitle} waiting`, many.elapsed, 1000, milliseconds),
    atMost('The second over the first', many.elapsed / few.elapsed, 2, times),
    fact(`Journal replayed, ${fewTitle} waiting`, few.replayed, megabytes),
    fact(`Journal replayed, ${manyTitle} waiting`, many.replayed, megabytes),
    fact(`Peak RSS by then, ${fewTitle} waiting`, few.rss, megabytes),
    atMost(`Peak RSS by then, ${manyTitle} waiting`, many.rss, Math.min(200 * MB, few.rss + 50 * MB), megabytes),
    atMost(`Peak RSS while draining ${manyTitle}`, many.drain.rss, STATED_RSS, megabytes),
    fact('Messages drained a second', many.drain.rate, whole),
  ];
}

/** Each round sends some more before its kill, so that the kills fall at different distances from a checkpoint. */
function killAndReopen(count, { directory: root, rounds, scaled }) {
  return withTempDirectory(root, async (directory) => {
    const step = scaled(Math.floor(500_000 / rounds));
    const results = [];
    for (let [from, left] = [0, rounds - 1]; left >= 0; left--) {
      const to = Math.max(from + 10, count - left * step);
      await killChild(RECOVERY, 'grow', { directory, from, to, bodyBytes: 64 });
      results.push({ count: to, ...(await inChild(RECOVERY, 'firstDelivery', { directory, count: to })) });
      from = to;
    }
    const waiting = results.at(-1).count;
    const drain = await inChild(RECOVERY, 'drainAll', { directory, count: waiting });
    return {
      elapsed: medianOf(results, ({ elapsed }) => elapsed),
      replayed: medianOf(results, ({ replayed }) => replayed),
      rss: Math.max(...results.map(({ rss }) => rss)),
      drain: { rss: drain.rss, rate: waiting / (drain.elapsed / 1000) },
    };
  });
}

async function stragglers({ directory, scaled, segmentBytes }) {
  const count = scaled(3_000_000);
  const result = await measure(directory, 'compaction.js', 'stragglers', { count, segmentBytes });
  return [
    `One of every hundred never consumed, of ${whole(count)}`,
    fact('Bodies sent', result.sent, megabytes),
    fact('Bodies still live', result.live, megabytes),
    fact('Disk use at its peak', result.peak, megabytes),
    atMost('Disk use once settled', result.settled, 2 * result.live + 4 * segmentBytes, megabytes),
    atMost('Bytes written over bodies sent', result.written / result.sent, 1.5, times),
    stall('Longest event-loop stall', result.longest),
  ];
}

async function compaction({ directory, scaled, segmentBytes, rounds }) {
  const input = { count: scaled(1_500_000), segmentBytes, duration: Math.max(100, scaled(1500)) };
  const results = [];
  while (results.length < rounds) results.push(await measure(directory, 'compaction.js', 'underCompaction', input));
  const of = (phase, field) => medianOf(results, (result) => result[phase][field]);
  const ratio = medianOf(results, ({ busy, calm }) => busy.rate / calm.rate);
  return [
    `Compacting ${whole(input.count)} messages, a third of them live`,
    fact('Cycles a second before, 256 in flight', of('calm', 'rate'), whole),
    fact('Cycles a second meanwhile', of('busy', 'rate'), whole),
    ['The second over the first', times(ratio), `at least ${times(0.7)}`, verdict(ratio >= 0.7)],
    fact('The compaction takes', of('busy', 'elapsed'), milliseconds),
    fact('Longest event-loop stall before', of('calm', 'longest'), milliseconds),
    stall('Longest event-loop stall meanwhile', of('busy', 'longest')),
  ];
}

async function scans({ directory, scaled }) {
  const count = scaled(1_000_000);
  const stalls = await measure(directory, 'compaction.js', 'scans', { count });
  return [
    `Longest event-loop stall in a scan of ${whole(count)}`,
    stall('Browsing with a selector', stalls.browse),
    stall('Receiving with a selector', stalls.receive),
    stall('Purging with a selector', stalls.purge),
  ];
}

function footprint({ rss, files, elapsed }, limit = STATED_RSS) {
  return [
    atMost('Peak RSS', rss, limit, megabytes),
    fact('Open descriptors of the process', files, whole),
    fact('From the first send to the last ack', elapsed, milliseconds),
  ];
}

async function destinations({ directory, scaled }) {
  const count = scaled(10_000);
  const result = await measure(directory, 'breadth.js', 'destinations', { count });
  return [
    `${whole(count)} queues, each with ten messages, a session and a consumer`,
    ...footprint(result, STATED_RSS_WITH_CONSUMERS),
  ];
}

async function delayed({ directory, scaled }) {
  const input = { count: scaled(1_000_000), lead: scaled(6000), spread: scaled(5000) };
  const result = await measure(directory, 'breadth.js', 'delayed', input);
  return [
    `${whole(input.count)} delayed messages, due over ${milliseconds(input.spread)}`,
    fact('Not yet due when the last was sent', result.waiting, whole),
    ...footprint(result),
  ];
}

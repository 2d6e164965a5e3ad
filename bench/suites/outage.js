import { measure } from '../backlog/measure.js';
import {
  inChild,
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

export const ROUNDS = 5;

const OUTAGE = new URL('../backlog/outage.js', import.meta.url);
const MAX_MEMORY = 64e6;
const SUBSCRIPTIONS = 30;

const WORKLOADS = [
  { name: 'back-offs', size: 1_000_000, rows: backOffs },
  { name: 'groups', size: 15_000, rows: groups },
  { name: 'topics', size: 10_000, rows: topics },
  { name: 'queues', size: 10_000, rows: queues },
  { name: 'selectors', size: 1000, rows: selectors },
];

/** Each cost is shown at its full size and at a tenth of it. Memory is the heap plus buffers, after a collection. */
export async function run(settings) {
  const tables = [];
  for (const { name, size, rows } of select(WORKLOADS, settings.workloads)) {
    const counts = [size / 10, size].map((count) => Math.ceil(count * settings.size));
    const [, ...tenth] = await medians(settings.rounds, () => rows(counts[0], settings));
    const [title, ...full] = await medians(settings.rounds, () => rows(counts[1], settings));
    const lines = full.map(([what, value, show, limit], i) => [
      what,
      show(tenth[i][1]),
      show(value),
      ...(limit === undefined ? [undefined, undefined] : [`at most ${show(limit)}`, verdict(value <= limit)]),
    ]);
    tables.push(table([title, ...counts.map(whole), 'Target', 'Result'], lines));
    console.error(`${name}: done`);
  }
  return { markdown: tables.join('\n\n') };
}

/** `measureRows` gives a title and then rows, each with its value second. */
async function medians(rounds, measureRows) {
  const all = [];
  while (all.length < rounds) all.push(await measureRows());
  return all[0].map((row, i) => (i === 0 ? row : row.with(1, median(all.map((rows) => rows[i][1])))));
}

async function backOffs(count, { directory }) {
  const { memory, send, loop, reopened } = await measure(directory, 'outage.js', 'backOffs', { count });
  const grouped = await measure(directory, 'outage.js', 'backOffs', { count, hasGroups: true });
  return [
    'Messages in back-off',
    ['Memory', memory, megabytes, MAX_MEMORY],
    ['Longest send during checkpoints', send, milliseconds, 25],
    ['Longest event-loop stall during checkpoints', loop, milliseconds, 25],
    ['Memory after a restart', reopened.memory, megabytes, MAX_MEMORY],
    ['Longest event-loop stall on first use after a restart', reopened.loop, milliseconds, 25],
    ['Memory if each message holds up a group of its own', grouped.memory, megabytes, MAX_MEMORY],
    ['Then, the longest event-loop stall on first use after a restart', grouped.reopened.loop, milliseconds, 25],
  ];
}

async function groups(count, { directory }) {
  const calm = await measure(directory, 'outage.js', 'groupDrain', { groups: count, fails: false });
  const failed = await measure(directory, 'outage.js', 'groupDrain', { groups: count, fails: true });
  return [
    'Groups of 20 messages',
    ['CPU time to drain', calm, milliseconds],
    ['The same after the first message of each has failed', failed, milliseconds],
    ['The second over the first', failed / calm, times, 2],
  ];
}

function topics(count, { directory: root }) {
  return withTempDirectory(root, async (directory) => {
    const input = { directory, topics: count, subscriptions: SUBSCRIPTIONS };
    const filled = await inChild(OUTAGE, 'fillTopics', input);
    const { elapsed, memory, loop, drained } = await inChild(OUTAGE, 'openTopics', input);
    return [
      `Topics with one message each, and ${SUBSCRIPTIONS} wildcard subscriptions`,
      ['Memory after publishing', filled.memory, megabytes, MAX_MEMORY],
      ['Time to open', elapsed, milliseconds, 875],
      ['Memory after opening', memory, megabytes, MAX_MEMORY],
      ['Longest event-loop stall during checkpoints and stats', loop, milliseconds],
      ['Memory after draining, with all consumers open', drained, megabytes],
    ];
  });
}

async function queues(count, { directory }) {
  const { memory, send, loop } = await measure(directory, 'outage.js', 'manyQueues', { count });
  return [
    'Queues with one message each',
    ['Memory', memory, megabytes],
    ['Longest send', send, milliseconds, 50],
    ['Longest event-loop stall', loop, milliseconds, 50],
  ];
}

async function selectors(count, { directory }) {
  const { send, loop } = await measure(directory, 'outage.js', 'manySelectors', { count });
  const wide = await measure(directory, 'outage.js', 'wideBatch', { count });
  const plain = await measure(directory, 'outage.js', 'wideBatch', { count, queue: 'events' });
  return [
    'Subscriptions with selectors, on one topic',
    ['Longest send of another connection', send, milliseconds, 50],
    ['Longest event-loop stall', loop, milliseconds, 50],
    ['The same in a large batch, if half of them select each message', wide.later, milliseconds, 50],
    ['That batch as the first send of a process', wide.first, milliseconds],
    ['That batch as the first send of a process, to a queue', plain.first, milliseconds],
  ];
}

import { measure } from '../backlog/measure.js';
import { interleave, median, megabytes, milliseconds, select, table, times, verdict, whole } from '../harness/index.js';

const MOST_FAN_OUT_BYTES = 1.5;
/** Ten times the messages may take this many times as long, and count as linear. Quadratic would be 100. */
const MOST_GROWTH = 15;

const SHAPES = [
  { name: 'plain', title: 'Plain' },
  { name: 'priorities', title: 'Ten priorities' },
  { name: 'selector', title: 'A selector that takes every second' },
  { name: 'groups', title: '10,000 groups' },
];

export async function run(settings) {
  const chosen = select([{ name: 'fan-out' }, ...SHAPES], settings.workloads);
  const has = (name) => chosen.some((workload) => workload.name === name);
  const shapes = SHAPES.filter(({ name }) => has(name));
  const sections = [has('fan-out') && (await fanOut(settings)), shapes.length > 0 && (await growth(shapes, settings))];
  return { markdown: sections.filter(Boolean).join('\n\n') };
}

async function fanOut({ directory, size }) {
  const count = Math.ceil(200_000 * size);
  const publish = (subscriptions) => measure(directory, 'messaging.js', 'fanOut', { count, subscriptions });
  const [one, hundred] = [await publish(1), await publish(100)];
  const row = (title, field) => {
    const ratio = hundred[field] / one[field];
    const limit = [times(MOST_FAN_OUT_BYTES), verdict(ratio <= MOST_FAN_OUT_BYTES)];
    return [title, megabytes(one[field]), megabytes(hundred[field]), times(ratio), ...limit];
  };
  return table(
    [`Publishing ${whole(count)} messages`, '1 subscription', '100 subscriptions', 'Ratio', 'At most', 'Result'],
    [row('Bytes written', 'written'), row('In whole pages', 'paged')],
  );
}

async function growth(shapes, { directory, size, rounds }) {
  const counts = [1, 10].map((factor) => factor * Math.ceil(100_000 * size));
  const rows = [];
  for (const { name: shape, title } of shapes) {
    const drain = (count) => measure(directory, 'messaging.js', 'drainShaped', { count, shape });
    const [short, long] = [...(await interleave(counts, rounds, drain)).values()].map(median);
    console.error(`${shape}: ${milliseconds(short)}, ${milliseconds(long)}`);
    const limit = [times(MOST_GROWTH), verdict(long / short <= MOST_GROWTH)];
    rows.push([title, milliseconds(short), milliseconds(long), times(long / short), ...limit]);
  }
  return table(['Draining a queue of', ...counts.map(whole), 'Ratio', 'At most', 'Result'], rows);
}

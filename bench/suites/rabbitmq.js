import { tsImport } from 'tsx/esm/api';
import {
  inChild,
  interleave,
  median,
  select,
  table,
  times,
  verdict,
  whole,
  withTempDirectory,
} from '../harness/index.js';

const MEASURE = new URL('../cluster/measure.js', import.meta.url);
const LEAST_RATIO = 0.8;

const CONTESTS = [
  { name: 'send-1', title: 'Send, 1 in flight', kind: 'send', width: 1, count: 1000 },
  { name: 'send-256', title: 'Send, 256 in flight', kind: 'send', width: 256, count: 20_000 },
  { name: 'receive', title: "Receive and ack, `setListener` in 'dups-ok'", mode: 'dups-ok', count: 20_000 },
  { name: 'listen-256', title: 'Receive and ack, `listen` with concurrency 256', width: 256, count: 20_000 },
  { name: 'listen-1', title: 'Receive and ack, `listen` with concurrency 1', width: 1, count: 20_000 },
];
const BRIDGES = [
  { name: 'bridge-stores', title: 'Store to store', ends: ['store', 'store'], count: 200_000 },
  { name: 'bridge-up', title: 'Store to cluster', ends: ['store', 'cluster'], count: 20_000 },
  { name: 'bridge-down', title: 'Cluster to store', ends: ['cluster', 'store'], count: 20_000 },
];

export async function run(settings) {
  const chosen = select([...CONTESTS, ...BRIDGES], settings.workloads);
  const { RabbitCluster } = await tsImport('../../test/support/rabbitmq.ts', import.meta.url);
  const cluster = await RabbitCluster.start(settings.directory);
  const [contests, bridges] = [[], []];
  try {
    for (const workload of chosen) {
      const job = { url: cluster.url('', [0]), count: Math.ceil(workload.count * settings.size) };
      if (workload.ends === undefined) contests.push(await contest(workload, job, settings));
      else bridges.push(await bridge(workload, job, settings));
    }
  } finally {
    await cluster.stop();
  }
  const tables = [
    contests.length > 0 && table(['Messages a second', 'amqplib', 'spoolmq', 'Ratio', 'At least', 'Result'], contests),
    bridges.length > 0 && table(['One bridge', 'Messages a second'], bridges),
  ];
  return { markdown: tables.filter(Boolean).join('\n\n') };
}

async function contest(workload, job, { rounds }) {
  const { name, title } = workload;
  const measure = (entrant) =>
    inChild(MEASURE, 'contest', { ...job, entrant, workload }, { label: `${name} ${entrant}` });
  const [plain, ours] = [...(await interleave(['amqplib', 'spoolmq'], rounds, measure)).values()].map(median);
  console.error(`${name}: ${whole(plain)}, ${whole(ours)}`);
  return [
    title,
    whole(plain),
    whole(ours),
    times(ours / plain),
    times(LEAST_RATIO),
    verdict(ours / plain >= LEAST_RATIO),
  ];
}

async function bridge({ name, title, ends }, job, { rounds, directory: root }) {
  const measure = () =>
    withTempDirectory(root, (directory) => inChild(MEASURE, 'bridged', { ...job, ends, directory }, { label: name }));
  const rate = median((await interleave([name], rounds, measure)).get(name));
  console.error(`${name}: ${whole(rate)}`);
  return [title, whole(rate)];
}

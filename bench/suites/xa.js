import path from 'node:path';
import { PostgresServer } from '../../test/support/postgres.js';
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
import { ensurePeers } from '../install.js';

const MEASURE = new URL('../xa/measure.js', import.meta.url);

const WORKLOADS = [
  {
    name: 'postgres-16',
    title: 'PostgreSQL, 16 at once',
    database: 'postgres',
    concurrency: 16,
    count: 12_000,
    target: 0.5,
  },
  { name: 'postgres-1', title: 'PostgreSQL, 1 at once', database: 'postgres', concurrency: 1, count: 1000 },
  { name: 'sqlite-16', title: 'SQLite, 16 at once', database: 'sqlite', concurrency: 16, count: 2000 },
];
const WAYS = [
  { name: 'plain', title: 'Plain transactions' },
  { name: 'marker', title: 'With a marker' },
  { name: 'two-phase', title: 'In two phases', only: 'postgres' },
];

/** Compares `manager.listen` with the same inserts in the database's own transactions. */
export async function run(settings) {
  const workloads = select(WORKLOADS, settings.workloads);
  const ways = select(WAYS, settings.entrants);
  if (workloads.some(({ database }) => database === 'sqlite')) await ensurePeers();
  // The server does not run as root, and so cannot enter the suite's own directory.
  const server = await PostgresServer.start({ max_prepared_transactions: 32 }, path.dirname(settings.directory));
  try {
    const rows = [];
    for (const workload of workloads) {
      const entered = ways.filter(({ only = workload.database }) => only === workload.database);
      const results = await interleave(entered, settings.rounds, (way) => measure(server, workload, way, settings));
      rows.push(...rowsOf(workload, results));
    }
    const [{ server_version: version }] = await server.query('postgres', 'SHOW server_version');
    const figures = table(['Workload', 'Way', 'Transactions a second', 'Of plain', 'Target'], rows);
    return { markdown: `${figures}\n\nPostgreSQL is version ${version.split(' ')[0]}.` };
  } finally {
    await server.stop();
  }
}

function measure(server, workload, way, settings) {
  return withTempDirectory(settings.directory, async (directory) => {
    const config = workload.database === 'postgres' ? server.config(await server.createDatabase()) : undefined;
    const count = Math.ceil(workload.count * settings.size);
    const label = `${workload.name} ${way.name}`;
    const rate = await inChild(MEASURE, 'rate', { ...workload, way: way.name, config, count, directory }, { label });
    console.error(`${label}: ${whole(rate)} a second`);
    return rate;
  });
}

function rowsOf({ title, target }, results) {
  const plain = results.get(WAYS[0]);
  return [...results].map(([way, rates]) => {
    const ratio = plain && median(rates) / median(plain);
    const isJudged = target && plain && way !== WAYS[0];
    const judgement = isJudged ? `at least ${times(target)}: ${verdict(ratio >= target)}` : undefined;
    return [title, way.title, whole(median(rates)), times(ratio), judgement];
  });
}

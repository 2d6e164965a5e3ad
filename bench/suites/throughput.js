import fs from 'node:fs';
import { select, whole } from '../harness/index.js';
import { BY_BODY, BY_POLICY, ENTRANTS, FLOORS, HEADLINE, ON_SLOW_DISK, WORKLOADS } from '../throughput/catalogue.js';
import { drawChart } from '../throughput/chart.js';
import { equip, runContest } from '../throughput/contest.js';
import { judge, latencyTable, policyTable, ratesTable, slowDiskTable, targetsTable } from '../throughput/tables.js';

export async function run(settings) {
  const workloads = select(WORKLOADS, settings.workloads);
  const entrants = select(ENTRANTS, settings.entrants);
  const redis = await equip(entrants);
  const rows = await runContest(workloads, entrants, { ...settings, redis });

  const among = (...groups) => rows.filter(({ workload }) => groups.flat().includes(workload));
  const floors = rows.flatMap(({ workload, figures }) =>
    FLOORS.filter(({ name }) => name === workload.name).map((floor) => ({ workload: floor, figures })),
  );
  const sections = [
    ['Targets', targetsTable(rows)],
    ['Floors against SQLite', targetsTable(floors)],
    ['Thousands of messages a second', ratesTable(among(HEADLINE, BY_BODY))],
    ['Latency in milliseconds: p50 / p99 / p99.9', latencyTable(among(HEADLINE, BY_BODY))],
    ['A disk whose sync takes 10 ms', slowDiskTable(among(ON_SLOW_DISK))],
    ['The other fsync policies', policyTable(among(BY_POLICY))],
  ].flatMap(([title, text]) => (text ? [`### ${title}`, text] : []));
  const notes = [`Medians of ${settings.rounds}.`, ...backlogs(rows), ...versions(entrants, redis)];
  return {
    markdown: [...sections, notes.join(' ')].join('\n\n'),
    files: { 'performance.svg': drawChart(judge(rows)) },
  };
}

function backlogs(rows) {
  const figures = rows.find(({ workload }) => workload.name === 'drain')?.figures ?? {};
  const counts = ENTRANTS.filter(({ name }) => name in figures).map(
    ({ name, title }) => `${title} ${whole(figures[name].rounds[0].count)}`,
  );
  return counts.length > 0 ? [`Messages drained: ${counts.join('; ')}.`] : [];
}

function versions(entrants, redis) {
  if (!entrants.some(({ isPeer }) => isPeer)) return [];
  const { packages } = JSON.parse(fs.readFileSync(new URL('../package-lock.json', import.meta.url), 'utf8'));
  const peers = Object.keys(packages[''].dependencies).map(
    (name) => `${name} ${packages[`node_modules/${name}`].version}`,
  );
  if (redis !== undefined) peers.push(`Redis ${redis.version}`);
  return [`Peers: ${peers.join(', ')}.`];
}

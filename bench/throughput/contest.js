import { inChild, interleave, median, percentile, whole, withTempDirectory } from '../harness/index.js';
import { ensurePeers } from '../install.js';
import { ensureRedis } from './redis-server.js';

export const MEASURE = new URL('measure.js', import.meta.url);

/** Installs what `entrants` need. Resolves with the Redis server's `command` and `version`, if one is needed. */
export async function equip(entrants) {
  if (entrants.some(({ isPeer }) => isPeer)) await ensurePeers();
  return entrants.some(({ needsRedis }) => needsRedis) ? ensureRedis() : undefined;
}

/** Resolves with one `{ workload, figures }` per workload that any of `entrants` runs. `figures` is by entrant. */
export async function runContest(workloads, entrants, settings) {
  const rows = [];
  for (const workload of workloads) {
    const field = entrants.filter(({ name }) => workload.entrants.includes(name));
    if (field.length === 0) continue;
    const results = await interleave(field, settings.rounds * workload.repeats, (entrant) =>
      measure(workload, entrant, settings),
    );
    rows.push({ workload, figures: Object.fromEntries(field.map((it) => [it.name, summarize(results.get(it))])) });
    const rates = field.map(
      (it) =>
        `${it.name} ${results
          .get(it)
          .map(({ rate }) => whole(rate))
          .join(' ')}`,
    );
    console.error(`${workload.name}: ${rates.join(' | ')}`);
  }
  return rows;
}

function measure(workload, entrant, { size, directory: root, redis }) {
  return withTempDirectory(root, async (directory) => {
    const label = `${workload.name} ${entrant.name}`;
    const job = { entrant: entrant.name, workload, directory, redis: redis?.command };
    if (workload.count === undefined) job.duration = workload.duration * entrant.share * size;
    else job.count = Math.ceil(workload.count * entrant.backlog * size);
    if (workload.measure === 'drainBacklog') await inChild(MEASURE, 'fillBacklog', job, { label: `${label} fill` });
    return { count: job.count, ...(await inChild(MEASURE, workload.measure, job, { label })) };
  });
}

/** The median rate, and percentiles of all rounds' samples together. */
function summarize(rounds) {
  const rates = rounds.map(({ rate }) => rate);
  const samples = Float64Array.from(rounds.flatMap(({ latencies = [] }) => Array.from(latencies))).sort();
  const [p50, p99, p999] = [0.5, 0.99, 0.999].map((fraction) => percentile(samples, fraction));
  return { rate: median(rates), least: Math.min(...rates), most: Math.max(...rates), p50, p99, p999, rounds };
}

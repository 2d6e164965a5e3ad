import { type Command, InvalidArgumentError } from 'commander';
import fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { toSpoolError } from '../platform/files.js';
import { measureDisk, measureStore } from './bench/entrants.js';
import type { Budget, Measurement, Workload } from './bench/rounds.js';
import { UsageError } from './exit.js';
import { formatBytes, formatTable, printable } from './format.js';
import { writeLines } from './output.js';
import { duration, integer, size } from './parsers.js';
import { withProgress } from './progress.js';
import { trapSignals } from './signals.js';

interface Flags {
  size: number;
  inFlight: number;
  duration: number;
  json?: boolean;
}

interface Result extends Workload {
  store: Measurement;
  disk: Measurement;
}

const MAX_BODY_BYTES = 16 * 2 ** 20;
const MAX_ROUND_BYTES = 32 * 2 ** 20;

export function register(program: Command): void {
  program
    .command('bench')
    .description("measure throughput and latency on your own disk, beside that disk's limit")
    .argument('[dir]', 'any directory on the disk to measure; it is left as it was', '.')
    .option('--size <size>', 'the size of a body', bodySize, 256)
    .option('--in-flight <n>', 'how many at once in the concurrent workloads', integer(2, 65_536), 256)
    .option('--duration <duration>', 'the length of each of the eight measurements', duration, 1000)
    .option('--json', 'print the results as one line of JSON')
    .action(bench);
}

async function bench(given: string, flags: Flags): Promise<void> {
  if (/^[a-z][a-z+]+:\/\//i.test(given)) throw new UsageError('bench measures a disk. Name a directory, not a URL.');
  const directory = resolve(given);
  const budget = { duration: flags.duration, signal: trapSignals() };
  const many = Math.min(flags.inFlight, Math.floor(MAX_ROUND_BYTES / flags.size));
  const workloads = (['send', 'cycle'] as const).flatMap((kind) =>
    [1, many].map((inFlight) => ({ kind, inFlight, bodyBytes: flags.size })),
  );
  let results: Result[];
  try {
    results = await inScratch(directory, (scratch) => runAll(scratch, workloads, budget));
  } catch (error) {
    budget.signal.throwIfAborted();
    throw toSpoolError(error, `run the benchmark in ${directory}`);
  }
  await writeLines(flags.json ? [JSON.stringify({ directory, results })] : report(directory, flags.size, results));
}

/** Lends a new directory on the disk that holds, or would hold, `directory`. */
async function inScratch<T>(directory: string, use: (scratch: string) => Promise<T>): Promise<T> {
  if (!fs.existsSync(directory)) return inScratch(dirname(directory), use);
  const scratch = fs.mkdtempSync(join(directory, 'spoolmq-bench-'));
  try {
    return await use(scratch);
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

function runAll(scratch: string, workloads: Workload[], budget: Budget): Promise<Result[]> {
  return withProgress('Measuring', 'count', async (progress) => {
    const path = join(scratch, 'run');
    let done = 0;
    const run = async (entrant: typeof measureStore, workload: Workload): Promise<Measurement> => {
      const measurement = await entrant(path, workload, budget);
      fs.rmSync(path, { recursive: true });
      progress({ done: ++done, total: 2 * workloads.length });
      return measurement;
    };
    const results: Result[] = [];
    for (const workload of workloads) {
      results.push({ ...workload, store: await run(measureStore, workload), disk: await run(measureDisk, workload) });
    }
    return results;
  });
}

function report(directory: string, bodyBytes: number, results: Result[]): string[] {
  const share = ({ store, disk }: Result): string => `${Math.round((100 * store.perSecond) / disk.perSecond)}%`;
  return [
    `${printable(directory)}: bodies of ${formatBytes(bodyBytes)}, every send and ack synced`,
    '',
    ...formatTable(results, [
      { title: 'WORKLOAD', cell: (row) => row.kind },
      { title: 'IN FLIGHT', cell: (row) => row.inFlight },
      { title: 'MESSAGES/S', cell: (row) => row.store.perSecond },
      { title: 'DISK LIMIT', cell: (row) => row.disk.perSecond },
      { title: 'SHARE', cell: share, align: 'right' },
      { title: 'LATENCY P50', cell: (row) => `${row.store.p50.toFixed(2)} ms`, align: 'right' },
      { title: 'P99', cell: (row) => `${row.store.p99.toFixed(2)} ms`, align: 'right' },
    ]),
    '',
    'A cycle is a send, a receive and an ack. The disk limit is the same bytes and syncs with no broker.',
  ];
}

function bodySize(text: string): number {
  const value = size(text);
  if (value <= MAX_BODY_BYTES) return value;
  throw new InvalidArgumentError(`Expected at most ${formatBytes(MAX_BODY_BYTES)}.`);
}

import { resolve } from 'node:path';
import type { Command } from 'commander';
import type { RepairReport } from '../store/salvage/repair.js';
import { plural, printable } from './format.js';
import { writeLines } from './output.js';
import { withProgress } from './progress.js';
import { trapSignals } from './signals.js';
import { countSaved, describeHolder, describeReport } from './verify.js';

export function register(program: Command): void {
  program
    .command('repair')
    .summary('copy what can be saved of a damaged store')
    .description(
      'Copies every intact transaction of a closed store into a new one, and lists what is lost or may be ' +
        'delivered again. The damaged store stays as it is. Exits with 0 once the new store is complete.',
    )
    .argument('<dir>', "the damaged store's directory")
    .requiredOption('--out <new>', 'a directory that is empty or does not exist')
    .option('--json', 'print the report as JSON')
    .action(repair);
}

async function repair(directory: string, { out, json }: { out: string; json?: boolean }): Promise<void> {
  const { nodePlatform } = await import('../platform/node-platform.js');
  const { repairStore } = await import('../store/salvage/repair.js');
  const signal = trapSignals();
  const report = await withProgress('Repairing', 'bytes', (onProgress) =>
    repairStore(nodePlatform, resolve(directory), resolve(out), { onProgress, signal }),
  );
  await writeLines(json ? [JSON.stringify(report)] : [...describeRepair(report, out)].map(printable));
}

function* describeRepair(report: RepairReport, out: string): Generator<string, void> {
  yield* describeReport(report);
  for (const tally of report.saved) yield `saved: ${describeHolder(tally, tally.count)}`;
  const isComplete = report.lost.length === 0 && report.cautions.length === 0;
  yield (
    `Saved ${plural(countSaved(report), 'message')} in ${out}, as store ${report.newStoreId}.` +
    (isComplete ? ' Nothing was lost.' : '')
  );
}

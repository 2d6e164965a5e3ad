import { type Command, InvalidArgumentError, Option } from 'commander';
import { setTimeout as sleep } from 'node:timers/promises';
import { type StoreFlags, storeCommand, withStore } from './open.js';
import { write } from './output.js';
import { duration } from './parsers.js';
import { untilStopped } from './signals.js';
import { formatStats } from './stats-report.js';

interface Flags extends StoreFlags {
  json?: boolean;
  watch?: boolean;
  interval: number;
}

const CLEAR_SCREEN = '\x1b[H\x1b[2J';
const [MIN_INTERVAL_MS, MAX_INTERVAL_MS] = [10, 24 * 3600_000];

export function register(program: Command): void {
  storeCommand(program, 'stats')
    .description('show queues, subscriptions, transactions in doubt, disk use and the last recovery')
    .option('--json', 'print admin.stats() as one line of JSON')
    .option('--watch', 'print again and again, until SIGINT or SIGTERM')
    .addOption(
      new Option('--interval <duration>', 'the pause of --watch')
        .argParser(interval)
        .default(1000, '1s')
        .implies({ watch: true }),
    )
    .action(stats);
}

function stats(store: string, flags: Flags): Promise<void> {
  return withStore(store, flags, async ({ admin }, signal) => {
    const report = async (): Promise<string> => {
      const current = await admin.stats();
      return `${flags.json ? JSON.stringify(current) : formatStats(current)}\n`;
    };
    if (!flags.watch) return write(await report());
    return untilStopped(async () => {
      for (;;) {
        await write(flags.json ? await report() : frame(await report()));
        await sleep(flags.interval, undefined, { signal });
      }
    });
  });
}

function frame(report: string): string {
  return `${process.stdout.isTTY ? CLEAR_SCREEN : ''}${new Date().toISOString()}\n\n${report}\n`;
}

function interval(text: string): number {
  const value = duration(text);
  if (value >= MIN_INTERVAL_MS && value <= MAX_INTERVAL_MS) return value;
  throw new InvalidArgumentError('Expected a duration from 10ms to 24h, such as 2s.');
}

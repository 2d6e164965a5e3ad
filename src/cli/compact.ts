import type { Command } from 'commander';
import { formatBytes } from './format.js';
import { type StoreFlags, storeCommand, withStore } from './open.js';
import { write } from './output.js';

export function register(program: Command): void {
  storeCommand(program, 'compact')
    .description('reclaim disk space now')
    .action(async (store: string, flags: StoreFlags) => {
      const [before, after] = await withStore(store, flags, async ({ admin }) => {
        const { diskBytes } = await admin.stats();
        await admin.compact();
        return [diskBytes, (await admin.stats()).diskBytes];
      });
      await write(`Compacted from ${formatBytes(before)} to ${formatBytes(after)}.\n`);
    });
}

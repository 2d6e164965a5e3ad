import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import type { Selection } from '../model/options.js';
import { plural } from './format.js';
import { addDryRunOption, addFilterOptions, filterOf, nameOf } from './messages/selection.js';
import { type StoreFlags, storeCommand, withStore } from './open.js';
import { write } from './output.js';
import { destination } from './parsers.js';

export function register(program: Command): void {
  addFilterOptions(addDryRunOption(storeCommand(program, 'redrive')))
    .description('send dead letters back to their original queue or subscription')
    .argument('<queue>', 'a dead-letter queue, such as DLQ.orders', destination)
    .action(async (store: string, from: Destination, flags: StoreFlags & Selection) => {
      const { dryRun } = flags;
      const count = await withStore(store, flags, ({ admin }) => admin.redrive(from, { ...filterOf(flags), dryRun }));
      await write(`${dryRun ? 'Would redrive' : 'Redrove'} ${plural(count, 'message')} from ${nameOf(from)}.\n`);
    });
}

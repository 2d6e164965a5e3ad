import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import type { RemovalOptions } from '../model/options.js';
import { plural } from './format.js';
import { addDryRunOption, addSelectionOptions, nameOf, withSelection } from './messages/selection.js';
import { type StoreFlags, storeCommand } from './open.js';
import { write } from './output.js';

export function register(program: Command): void {
  addDryRunOption(addSelectionOptions(storeCommand(program, 'purge')))
    .description("delete waiting messages, or a topic's retained messages")
    .action(async (store: string, from: Destination, flags: StoreFlags & RemovalOptions) => {
      const { dryRun } = flags;
      const count = await withSelection(store, from, flags, ({ admin }, selection) =>
        admin.purge(from, { ...selection, dryRun }),
      );
      const noun = from.kind === 'topic' && flags.subscription === undefined ? 'retained message' : 'message';
      await write(`${dryRun ? 'Would purge' : 'Purged'} ${plural(count, noun)} from ${nameOf(from)}.\n`);
    });
}

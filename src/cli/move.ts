import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import type { MoveOptions } from '../model/options.js';
import { plural } from './format.js';
import {
  addDryRunOption,
  addSelectionOptions,
  checkNamesBacklog,
  nameOf,
  withSelection,
} from './messages/selection.js';
import { type StoreFlags, storeCommand } from './open.js';
import { write } from './output.js';
import { destination } from './parsers.js';

export function register(program: Command): void {
  addDryRunOption(addSelectionOptions(storeCommand(program, 'move')))
    .description('move waiting messages to another queue')
    .argument('<to>', 'the queue to move the messages to', destination)
    .option('--id <id>', 'only the message with this id')
    .action(async (store: string, from: Destination, to: Destination, flags: StoreFlags & MoveOptions) => {
      const { id, dryRun } = flags;
      checkNamesBacklog(from, flags);
      const count = await withSelection(store, from, flags, ({ admin }, selection) =>
        admin.move(from, to, { ...selection, dryRun, ...(id !== undefined && { id }) }),
      );
      await write(
        `${dryRun ? 'Would move' : 'Moved'} ${plural(count, 'message')} from ${nameOf(from)} to ${nameOf(to)}.\n`,
      );
    });
}

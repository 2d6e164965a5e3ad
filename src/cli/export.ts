import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import { plural } from './format.js';
import { type ListingFlags, addListingOptions, list } from './messages/listing.js';
import { nameOf } from './messages/selection.js';
import { storeCommand } from './open.js';
import { note, syncOutput } from './output.js';

export function register(program: Command): void {
  addListingOptions(storeCommand(program, 'export'))
    .description('print messages as JSON Lines for import, without removing them')
    .action(async (store: string, from: Destination, flags: ListingFlags) => {
      const count = await list(store, from, { ...flags, full: true });
      // The next command may well be a purge.
      syncOutput();
      note(`Exported ${plural(count, 'message')} from ${nameOf(from)}.`);
    });
}

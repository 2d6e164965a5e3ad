import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import { type ListingFlags, addListingOptions, list } from './messages/listing.js';
import { addRenderOptions } from './messages/render.js';
import { storeCommand } from './open.js';

export function register(program: Command): void {
  addRenderOptions(addListingOptions(storeCommand(program, 'browse')))
    .description('print messages without removing them')
    .action(async (store: string, from: Destination, flags: ListingFlags) => void (await list(store, from, flags)));
}

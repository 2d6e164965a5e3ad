import type { Command } from 'commander';
import { printable } from './format.js';
import { type StoreFlags, storeCommand, withStore } from './open.js';
import { write } from './output.js';

export function register(program: Command): void {
  storeCommand(program, 'unsubscribe')
    .description('delete a durable subscription and its backlog')
    .argument('<name>', "the subscription's name")
    .action(async (store: string, name: string, flags: StoreFlags) => {
      await withStore(store, flags, (connection) => connection.createSession('auto').unsubscribe(name));
      await write(`Deleted the subscription ${printable(name)}.\n`);
    });
}

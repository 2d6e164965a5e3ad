import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import type { ReplayRequest } from '../model/options.js';
import { plural } from './format.js';
import { addDryRunOption, addFilterOptions, filterOf, nameOf } from './messages/selection.js';
import { type StoreFlags, storeCommand, withStore } from './open.js';
import { write } from './output.js';
import { destination, time } from './parsers.js';

export function register(program: Command): void {
  addFilterOptions(addDryRunOption(storeCommand(program, 'replay')))
    .description('resend messages that were acknowledged, purged or cancelled')
    .argument('<queue>', 'a queue with a retention policy', destination)
    .requiredOption(
      '--since <time>',
      'only messages first sent at or after this time (ISO 8601, or an age such as 1h)',
      time,
    )
    .option('--until <time>', 'only messages first sent at or before this time', time)
    .option('--to <queue>', 'send the messages to this queue instead', destination)
    .action(async (store: string, from: Destination, flags: StoreFlags & ReplayRequest) => {
      const { since, until, to = from, dryRun } = flags;
      const count = await withStore(store, flags, ({ admin }) =>
        admin.replay(from, { since, until, to, ...filterOf(flags), dryRun }),
      );
      const target = to.name === from.name ? '' : ` to ${nameOf(to)}`;
      await write(
        `${dryRun ? 'Would replay' : 'Replayed'} ${plural(count, 'message')} from ${nameOf(from)}${target}.\n`,
      );
    });
}

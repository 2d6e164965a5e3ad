import type { Command } from 'commander';
import type { Connection } from '../../client/types.js';
import { type Destination, formatDestination } from '../../model/destination.js';
import { SpoolError, hasCode, show } from '../../model/errors.js';
import type { Selection } from '../../model/options.js';
import { UsageError } from '../exit.js';
import { printable } from '../format.js';
import { type StoreFlags, withStore } from '../open.js';
import { addCondition, destination, selector } from '../parsers.js';

type Filter = Pick<Selection, 'selector' | 'where'>;

export function addFilterOptions(command: Command): Command {
  return command
    .option('--selector <selector>', 'only messages that match this JMS selector', selector)
    .option('--where <name=value>', 'only messages whose property has this value; repeatable', addCondition);
}

export function filterOf({ selector, where }: Filter): Filter {
  return { selector, ...(where !== undefined && { where }) };
}

export function addSelectionOptions(command: Command): Command {
  return addFilterOptions(command)
    .argument('<queue>', 'a queue, or topic:NAME', destination)
    .option('--subscription <name>', "for a topic: use this subscription's backlog instead of the retained messages");
}

export function addDryRunOption(command: Command): Command {
  return command.option('--dry-run', 'print how many messages would be affected, and change nothing');
}

/** Runs `use` on a store with the backlog that the flags select. */
export function withSelection<T>(
  store: string,
  from: Destination,
  flags: StoreFlags & Selection,
  use: (connection: Connection, selection: Selection, signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const selection = selectionOf(from, flags);
  // The client itself may be connected, and its id can be held only once.
  return withStore(store, { ...flags, clientId: undefined }, (connection, signal) =>
    use(connection, selection, signal),
  );
}

function selectionOf(from: Destination, flags: Selection): Selection {
  const { subscription, clientId } = flags;
  if (subscription === undefined) return filterOf(flags);
  if (from.kind === 'queue') throw subscriptionOnQueue(from);
  return { ...filterOf(flags), subscription, clientId };
}

/** For a command to which a topic's history is of no use. */
export function checkNamesBacklog(from: Destination, { subscription }: Selection): void {
  if (from.kind === 'queue' || subscription !== undefined) return;
  throw new UsageError(`${nameOf(from)} is a topic. Specify the subscription with --subscription NAME.`);
}

/**
 * To the library, a destination that nothing has used is empty. To a command that does not wait, it is a misspelt name.
 * Only the stats can tell, so the check is skipped on RabbitMQ, and for a user who may not read them.
 */
export async function checkExists({ admin }: Connection, from: Destination): Promise<void> {
  if (/[*>]/.test(from.name) && from.kind === 'topic') return;
  const stats = await admin.stats().catch((error: unknown) => {
    if (!hasCode(error, 'UNSUPPORTED') && !hasCode(error, 'UNAUTHORIZED')) throw error;
  });
  if (!stats || (from.kind === 'queue' ? stats.queues : stats.topics).some(({ name }) => name === from.name)) return;
  throw new SpoolError(
    'NOT_FOUND',
    `There is no ${from.kind} ${show(from.name)}. 'spoolmq stats' lists the ${from.kind}s.`,
  );
}

export function subscriptionOnQueue(queue: Destination): UsageError {
  return new UsageError(
    `${nameOf(queue)} is a queue, and only a topic has subscriptions. To name a topic, write topic:NAME.`,
  );
}

export function nameOf(target: Destination): string {
  return printable(formatDestination(target));
}

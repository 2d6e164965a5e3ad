import type { Command } from 'commander';
import { type Destination, formatDestination } from '../../model/destination.js';
import type { Selection } from '../../model/options.js';
import { UsageError } from '../exit.js';
import { printable } from '../format.js';
import { destination } from '../parsers.js';

export function addSelectionOptions(command: Command): Command {
  return command
    .argument('<queue>', 'a queue, or topic:NAME with --subscription', destination)
    .option('--selector <selector>', 'only messages that match this JMS selector')
    .option('--subscription <name>', 'with a topic: whose backlog');
}

export function selectionOf(from: Destination, { selector, subscription }: Selection): Selection {
  if ((from.kind === 'topic') === (subscription !== undefined)) return { selector, subscription };
  throw from.kind === 'topic'
    ? new UsageError(`Say whose backlog of ${nameOf(from)} is meant, with --subscription NAME.`)
    : subscriptionOnQueue(from);
}

export function subscriptionOnQueue(queue: Destination): UsageError {
  return new UsageError(`${nameOf(queue)} is a queue, and only a topic has subscriptions. Write topic:NAME for one.`);
}

export function nameOf(target: Destination): string {
  return printable(formatDestination(target));
}

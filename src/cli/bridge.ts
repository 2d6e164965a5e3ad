import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { Connection } from '../client/types.js';
import type { Destination } from '../model/destination.js';
import { type SpoolError, describeThrown, hasCode, ignore } from '../model/errors.js';
import type { Selection } from '../model/options.js';
import { plural } from './format.js';
import { addFilterOptions, filterOf, nameOf, subscriptionOnQueue } from './messages/selection.js';
import { type StoreFlags, addSharingDefault, addStoreOptions, addWriteOptions, withStore } from './open.js';
import { note } from './output.js';
import { destination } from './parsers.js';
import { trapSignals, untilStopped } from './signals.js';

type Flags = StoreFlags & Selection;

const DEFAULT_SUBSCRIPTION = 'bridge';
const RETRY_MS = 1000;
/** How long a stop waits for the target's answer. */
const GRACE_MS = 5000;

export function register(program: Command): void {
  const command = program
    .command('bridge')
    .description('forward messages to another store or broker, until stopped')
    .argument('<from-store>', 'the source: a directory or a URL')
    .argument('<dest>', 'the queue or topic:NAME to read from', destination)
    .argument('<to-store>', 'the target: a directory or a URL')
    .argument('[to-dest]', 'the queue or topic:NAME to send to (default: the same name as at the source)', destination)
    .option(
      '--subscription <name>',
      `for a topic: the durable subscription to read from (default: ${DEFAULT_SUBSCRIPTION})`,
    );
  addWriteOptions(addSharingDefault(addStoreOptions(addFilterOptions(command)))).action(
    (...args: Parameters<typeof run>) => untilStopped(() => run(...args)),
  );
}

/** Starts again whenever a broker cannot be reached, at the beginning too. */
async function run(
  fromStore: string,
  from: Destination,
  toStore: string,
  to: Destination | undefined,
  flags: Flags,
): Promise<void> {
  if (from.kind === 'queue' && flags.subscription !== undefined) throw subscriptionOnQueue(from);
  const subscription = from.kind === 'topic' ? (flags.subscription ?? DEFAULT_SUBSCRIPTION) : undefined;
  const signal = trapSignals();
  const opening = { create: true, share: true };
  let lastWarning: string | undefined;

  const forward = async (source: Connection, target: Connection): Promise<void> => {
    lastWarning = undefined;
    const { bridge } = await import('../bridge/index.js');
    const broken = once(target, 'error', { signal }).then(([error]) => error as SpoolError, ignore);
    const running = await bridge(
      { connection: source, from, subscription, ...filterOf(flags) },
      { connection: target, to },
    );
    note(`Bridging ${nameOf(from)} to ${nameOf(to ?? from)}.`);
    const error = await Promise.race([running.stopped, broken]);
    await running.close({ timeout: GRACE_MS });
    note(`Forwarded ${plural(running.forwarded, 'message')}.`);
    if (error !== undefined) throw error;
  };
  // A clientId names the source's subscription, and may have only one connection.
  const openTarget = (source: Connection): Promise<void> =>
    withStore(toStore, { ...flags, clientId: undefined }, (target) => forward(source, target), opening);

  for (;;) {
    try {
      return await withStore(fromStore, flags, openTarget, opening);
    } catch (error) {
      if (!hasCode(error, 'DISCONNECTED')) throw error;
      if (lastWarning !== error.message) note(`spoolmq: warning: ${describeThrown(error)} Trying again.`);
      lastWarning = error.message;
      await sleep(RETRY_MS, undefined, { signal });
    }
  }
}

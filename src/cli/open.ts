import { type Command, Option } from 'commander';
import type { Connection } from '../client/types.js';
import { retryWhileLocked } from '../connect/lock-retry.js';
import { SpoolError, describeThrown, hasCode } from '../model/errors.js';
import type { ConnectOptions } from '../model/options.js';
import { nodeClock } from '../platform/node-clock.js';
import { withoutUndefined } from '../util/objects.js';
import { note } from './output.js';
import { duration, fsyncPolicy, size, sizeOrNone } from './parsers.js';
import { withProgress } from './progress.js';
import { trapSignals } from './signals.js';

/** The values of `addStoreOptions` and `addWriteOptions`. */
export type StoreFlags = Pick<
  ConnectOptions,
  'lockTimeout' | 'clientId' | 'share' | 'fsync' | 'maxBytes' | 'segmentBytes' | 'maxMessageBytes'
> & {
  /** Set by a command that only reads. A closed store then stays as it is, unless the command is to share it. */
  readOnly?: boolean;
  /** A dry run only reads. */
  dryRun?: boolean;
};

const GROUP = 'Store options:';
/** A process that has just taken the lock of a shared store does not have its socket yet. */
const TAKEOVER_MS = 250;

/** Begins a command whose first argument is a STORE. */
export function storeCommand(program: Command, name: string): Command {
  return addStoreOptions(program.command(name).argument('<store>', 'a directory or a URL'));
}

export function addStoreOptions(command: Command): Command {
  return addToGroup(command, [
    new Option('--lock-timeout <duration>', 'how long to wait if another process has the store open').argParser(
      duration,
    ),
    new Option('--client-id <id>', 'the client id that owns the durable subscription'),
    new Option('--share', 'let other processes use the store while this command runs'),
  ]);
}

/** For a command that may wait for others to send or receive, which they could not if it kept the store to itself. */
export function addSharingDefault(command: Command): Command {
  return addToGroup(command, [new Option('--no-share', 'do not share the store, even while this command waits')]);
}

/** For the commands that may create a store. */
export function addWriteOptions(command: Command): Command {
  return addToGroup(command, [
    new Option('--fsync <policy>', 'always (the default), never, or an interval such as 100ms').argParser(fsyncPolicy),
    new Option(
      '--max-bytes <size>',
      'reject sends once the store has this size, or none for no limit; saved in the store',
    ).argParser(sizeOrNone),
    new Option('--segment-bytes <size>', 'the size of each journal file; saved in the store').argParser(size),
    new Option('--max-message-bytes <size>', 'the maximum message size (default: 64MB)').argParser(size),
  ]);
}

function addToGroup(command: Command, options: Option[]): Command {
  return options.reduce((result, option) => result.addOption(option.helpGroup(GROUP)), command);
}

/** Connects, showing a long recovery and any warnings on stderr. It creates a store only with `{ create: true }`. */
export async function openStore(store: string, flags: StoreFlags, extra: ConnectOptions = {}): Promise<Connection> {
  const { lockTimeout, clientId, share, fsync, maxBytes, segmentBytes, maxMessageBytes } = flags;
  const given = withoutUndefined({ lockTimeout, clientId, share, fsync, maxBytes, segmentBytes, maxMessageBytes });
  const connection = await withProgress('Recovering', 'bytes', (onProgress) =>
    openOrAttach(store, { onProgress, create: false, ...extra, ...given }, (flags.readOnly ?? flags.dryRun) === true),
  ).catch((error: unknown) => {
    if (!hasCode(error, 'LOCKED') || lockTimeout !== undefined) throw error;
    const hint = 'On the command line, use --lock-timeout 30s to wait, or --share to share the store.';
    throw new SpoolError('LOCKED', `${error.message}\n${hint}`, { cause: error });
  });
  connection.on('warning', (warning) => note(`spoolmq: warning: ${describeThrown(warning)}`));
  return connection;
}

/** Unless `share` is given, it attaches to a holder that shares, also to one that takes the store during the wait. */
async function openOrAttach(store: string, options: ConnectOptions, readOnly: boolean): Promise<Connection> {
  // Loaded here, so that help and the commands that read a directory by themselves start without the engine.
  const { connect, connectToRead } = await import('../connect/connect.js');
  const { isShared } = await import('../connect/ipc-client.js');
  const open = (given: ConnectOptions): Promise<Connection> =>
    readOnly && !given.share ? connectToRead(store, given) : connect(store, given);
  if (options.share !== undefined) return open(options);
  const deadline = nodeClock.monotonic() + Math.max(options.lockTimeout ?? 0, TAKEOVER_MS);
  const attempt = async (): Promise<Connection> => open({ ...options, share: await isShared(store), lockTimeout: 0 });
  return retryWhileLocked(nodeClock, () => deadline, attempt);
}

/** Runs `use` on an open store, and closes it whatever happens. `signal` aborts on SIGINT or SIGTERM. */
export async function withStore<T>(
  store: string,
  flags: StoreFlags,
  use: (connection: Connection, signal: AbortSignal) => Promise<T>,
  extra: ConnectOptions = {},
): Promise<T> {
  const connection = await openStore(store, flags, extra);
  let result: T;
  try {
    result = await use(connection, trapSignals());
  } catch (error) {
    await connection.close().catch((closing: unknown) => note(`spoolmq: warning: ${describeThrown(closing)}`));
    throw error;
  }
  await connection.close();
  return result;
}

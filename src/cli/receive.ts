import { type Command, Option } from 'commander';
import type { Consumer, Message } from '../client/types.js';
import type { Destination } from '../model/destination.js';
import { hasCode } from '../model/errors.js';
import type { ConsumerOptions } from '../model/options.js';
import { UsageError } from './exit.js';
import { runForEach, shellCommand } from './messages/exec.js';
import { type RenderFlags, addRenderOptions, render } from './messages/render.js';
import { addFilterOptions, checkExists, filterOf, subscriptionOnQueue } from './messages/selection.js';
import { type StoreFlags, addSharingDefault, storeCommand, withStore } from './open.js';
import { isOutputPiped, note, syncOutput, writeLines } from './output.js';
import { destination, duration, integer, startAt } from './parsers.js';
import { withPrintProgress } from './progress.js';
import { untilStopped } from './signals.js';

interface Flags
  extends StoreFlags, RenderFlags, Pick<ConsumerOptions, 'selector' | 'where' | 'subscription' | 'startAt'> {
  max?: number;
  all?: boolean;
  follow?: boolean;
  wait?: number;
  exec?: string;
}

const MAX_BATCH = 4096;
/** What a batch should print. One sync covers it, and a reader that goes away is given at most this much twice. */
const BATCH_LENGTH = 2 ** 20;

export function register(program: Command): void {
  const command = addFilterOptions(storeCommand(program, 'receive'))
    .description('print messages, one per line, and then acknowledge them')
    .argument('<dest>', 'a queue, or topic:NAME', destination)
    .option('--max <n>', 'stop after this many messages', integer(0))
    .addOption(new Option('--all', 'receive all ready messages, even if stdout is a pipe').conflicts('max'))
    .option('--follow', 'keep waiting for new messages, until SIGINT or SIGTERM')
    .addOption(
      new Option('--wait <duration>', 'stop when no message has arrived for this long')
        .argParser(duration)
        .conflicts('follow'),
    )
    .option('--subscription <name>', 'for a topic: the durable subscription to use or create')
    .option(
      '--start-at <where>',
      'where a new subscription starts: new, earliest, an offset, or a time such as 1h',
      startAt,
    )
    .option(
      '--exec <command>',
      'run this shell command for each message, with the body on stdin; exit code 0 acknowledges the message',
      shellCommand,
    );
  addRenderOptions(addSharingDefault(command)).action(receive);
}

async function receive(store: string, from: Destination, flags: Flags): Promise<void> {
  const { subscription, startAt, max, all, follow, wait, exec } = flags;
  const waits = (follow ?? wait) !== undefined;
  if (from.kind === 'queue' && (subscription ?? startAt) !== undefined) throw subscriptionOnQueue(from);
  if (!waits && (max ?? all ?? exec) === undefined && isOutputPiped()) {
    throw new UsageError(
      'No message was received. Messages written to a pipe are removed even if the reader, such as head, stops early.\n' +
        "Add --max N, --all, --follow or --wait. To read messages without removing them, use 'spoolmq browse'.",
    );
  }
  if (from.kind === 'topic' && !waits && (subscription ?? startAt) === undefined) {
    note('spoolmq: warning: A topic keeps messages only for its subscribers. Add --subscription NAME or --follow.');
  }
  const share = flags.share ?? (waits ? true : undefined);
  await withStore(store, { ...flags, share }, async (connection, signal) => {
    if (!waits && from.kind === 'queue') await checkExists(connection, from);
    const options = { ...filterOf(flags), subscription, startAt, ...(exec !== undefined && { prefetch: 0 }) };
    const consumer = await connection
      .createSession(exec === undefined ? 'client' : 'individual')
      .createConsumer(from, options);
    const run = (): Promise<void> =>
      exec === undefined
        ? withPrintProgress('Receiving', (report) => drain(consumer, flags, signal, report))
        : runForEach(consumer, exec, flags, signal);
    await (follow ? untilStopped(run) : run());
  });
}

async function drain(
  consumer: Consumer,
  flags: Flags,
  signal: AbortSignal,
  report: (n: number) => void,
): Promise<void> {
  const { max = Infinity, follow, wait = 0 } = flags;
  for (let [count, batchSize] = [0, 1]; count < max;) {
    signal.throwIfAborted();
    const timeout = follow ? undefined : wait;
    const batch = await consumer.receiveBatch(Math.min(batchSize, max - count), { timeout, signal });
    if (batch.length === 0) return;
    const lines = batch.map((message) => render(message, flags));
    await writeLines(lines);
    // Sync before the ack. Otherwise a power cut could keep the ack and lose the line.
    syncOutput();
    if (await acknowledge(batch[batch.length - 1], flags)) report((count += batch.length));
    const meanLength = lines.reduce((sum, line) => sum + line.length + 1, 0) / lines.length;
    batchSize = Math.min(MAX_BATCH, batchSize * 4, Math.ceil(BATCH_LENGTH / meanLength));
  }
}

/** Says whether it went through. A broker's restart, or a takeover of a shared store, must not end `--follow`. */
async function acknowledge(last: Message, { follow }: Flags): Promise<boolean> {
  try {
    await last.ack();
    return true;
  } catch (error) {
    if (!follow || !(hasCode(error, 'ROLLED_BACK') || hasCode(error, 'IN_DOUBT'))) throw error;
    note(`spoolmq: warning: ${error.message} The last lines may be printed again.`);
    return false;
  }
}

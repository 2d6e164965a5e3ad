import { constants } from 'node:buffer';
import { type Readable, addAbortSignal } from 'node:stream';
import type { Connection } from '../../client/types.js';
import type { Destination } from '../../model/destination.js';
import { ignore } from '../../model/errors.js';
import type { BatchEntry, Progress } from '../../model/options.js';
import { plural } from '../format.js';
import { type StoreFlags, withStore } from '../open.js';
import { withProgress } from '../progress.js';
import { Interrupted } from '../signals.js';
import { BatchSender } from './batch-sender.js';
import { openInput } from './input.js';
import { LineSplitter } from './lines.js';
import { nameOf } from './selection.js';

const DEFAULT_MAX_MESSAGE_BYTES = 64 * 2 ** 20;
/** JSON may spell one byte as six. */
const MAX_LINE_GROWTH = 6;

export interface Ingest {
  store: string;
  flags: StoreFlags;
  to: Destination;
  file: string | undefined;
  /** Whether `parse` gives each line a `dedupId`. */
  deduplicates: boolean;
  /** Throws for a bad line. */
  parse: (text: string, line: number) => BatchEntry;
}

/** Sends one message per non-blank line, and stops at the first bad one. Resolves with what it did, as '2 messages to q.' */
export async function ingest({ store, flags, to, file, deduplicates, parse }: Ingest): Promise<string> {
  // The input comes first, so that a misspelt file name leaves no new store behind.
  const { stream, bytes: total } = openInput(file);
  const maxLineBytes = (flags.maxMessageBytes ?? DEFAULT_MAX_MESSAGE_BYTES) * MAX_LINE_GROWTH;
  const splitter = new LineSplitter(Math.min(maxLineBytes, constants.MAX_STRING_LENGTH / 2));

  /** Takes lines until the batch is full, and says whether there may be more. */
  const fill = async (sender: BatchSender, texts: Iterator<string>): Promise<boolean> => {
    try {
      while (!sender.isFull) {
        const next = texts.next();
        if (next.done) return false;
        sender.add(parse(next.value, splitter.line), splitter.line);
      }
      return true;
    } catch (error) {
      await sender.flush();
      throw sender.stoppedAt(splitter.line, error);
    }
  };

  const sendAll = async (sender: BatchSender, signal: AbortSignal, report: (at: Progress) => void): Promise<void> => {
    let done = 0;
    for await (const chunk of chunksOf(stream, sender, signal)) {
      const texts = chunk === undefined ? splitter.end() : splitter.push(chunk);
      for (let more = true; more; await sender.flush()) {
        if (signal.aborted) throw interrupted(sender, signal);
        more = await fill(sender, texts);
      }
      report({ done: (done += chunk?.length ?? 0), total });
    }
  };

  const use = async (connection: Connection, signal: AbortSignal): Promise<string> => {
    const sender = new BatchSender(connection, to, deduplicates);
    // A bar would overwrite what is being typed.
    if (total === 0 && process.stdin.isTTY) await sendAll(sender, signal, ignore);
    else await withProgress('Sending', 'bytes', (report) => sendAll(sender, signal, report));
    const skipped = sender.repeats === 0 ? '' : ` Skipped ${plural(sender.repeats, 'repeat')}.`;
    return `${plural(sender.sent, 'message')} to ${nameOf(to)}.${skipped}`;
  };
  return withStore(store, flags, use, { create: true }).finally(() => stream.destroy());
}

/** Ends with `undefined`. */
async function* chunksOf(
  stream: Readable,
  sender: BatchSender,
  signal: AbortSignal,
): AsyncGenerator<Buffer | undefined> {
  try {
    yield* addAbortSignal(signal, stream) as AsyncIterable<Buffer>;
  } catch (error) {
    throw signal.aborted ? interrupted(sender, signal) : sender.stoppedAt(sender.nextLine, error);
  }
  yield undefined;
}

function interrupted(sender: BatchSender, signal: AbortSignal): Interrupted {
  const { message } = signal.reason as Interrupted;
  return new Interrupted(
    `${message} ${sender.summary()}, and nothing from line ${sender.nextLine} on.${sender.advice()}`,
  );
}

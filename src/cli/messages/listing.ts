import type { Command } from 'commander';
import type { Destination } from '../../model/destination.js';
import type { Selection } from '../../model/options.js';
import type { StoreFlags } from '../open.js';
import { type Line, writeLines } from '../output.js';
import { integer, offsetRange } from '../parsers.js';
import { withPrintProgress } from '../progress.js';
import { type RenderFlags, render } from './render.js';
import { addSelectionOptions, checkExists, withSelection } from './selection.js';

export interface ListingFlags extends StoreFlags, RenderFlags, Pick<Selection, 'selector' | 'where' | 'subscription'> {
  max?: number;
  offset?: Pick<Selection, 'offset' | 'lastOffset'>;
}

export function addListingOptions(command: Command): Command {
  return addSelectionOptions(command)
    .option('--offset <A-B>', 'only messages at this offset, or in this range', offsetRange)
    .option('--max <n>', 'stop after this many messages', integer(0));
}

/** Prints messages without taking them. Resolves with how many. */
export function list(store: string, from: Destination, flags: ListingFlags): Promise<number> {
  const { max = Infinity, offset: range, ...rest } = flags;
  return withSelection(store, from, { ...rest, readOnly: true }, async (connection, selection, signal) => {
    if (selection.subscription === undefined) await checkExists(connection, from);
    async function* lines(report: (count: number) => void): AsyncGenerator<Line> {
      if (max === 0) return;
      let count = 0;
      for await (const message of connection.createSession('auto').browse(from, { ...selection, ...range })) {
        signal.throwIfAborted();
        yield render(message, flags);
        if (++count === max) return;
        report(count);
      }
    }
    return withPrintProgress('Reading', (report) => writeLines(lines(report)));
  });
}

import type { Command } from 'commander';
import type { Destination } from '../model/destination.js';
import type { BatchEntry } from '../model/options.js';
import { plural } from './format.js';
import { ingest } from './messages/ingest.js';
import { parseRecord, text } from './messages/record.js';
import { nameOf } from './messages/selection.js';
import { type StoreFlags, addWriteOptions, storeCommand } from './open.js';
import { note } from './output.js';
import { destination } from './parsers.js';

type Flags = StoreFlags & { dedup?: boolean };

export function register(program: Command): void {
  addWriteOptions(storeCommand(program, 'import'))
    .description('send the messages that export printed')
    .argument('<queue>', 'a queue, or topic:NAME', destination)
    .argument('[file]', 'default: standard input')
    .option('--dedup', 'use each exported id as the dedupId, so that a second run stores nothing twice')
    .action(importMessages);
}

async function importMessages(store: string, to: Destination, file: string | undefined, flags: Flags): Promise<void> {
  let expired = 0;
  const parse = (line: string): BatchEntry => {
    const record = parseRecord(line);
    if (record.expired) expired++;
    if (flags.dedup) record.entry.dedupId = text('id', record.id);
    return record.entry;
  };
  const sent = await ingest({ store, flags, to, file, parse });
  note(`Imported ${plural(sent, 'message')} to ${nameOf(to)}.${expired > 0 ? ` ${expired} had already expired.` : ''}`);
}

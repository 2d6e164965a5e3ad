import { inspect } from 'node:util';
import type { Command } from 'commander';
import type { Entry, RecordContent } from '../store/salvage/dump.js';
import type { Inventory, Source } from '../store/salvage/inventory.js';
import { withoutUndefined } from '../util/objects.js';
import { directoryOf } from './directory.js';
import { jsonLines } from './dump-json.js';
import { Exit } from './exit.js';
import { plural, printable } from './format.js';
import { note, writeLines } from './output.js';
import { describeFinding } from './verify.js';

const PREVIEW = { depth: 3, maxStringLength: 80, maxArrayLength: 20 };
const FULL = { depth: Infinity, maxStringLength: Infinity, maxArrayLength: Infinity };
const STANDINGS = { whole: '', damaged: '(of a damaged transaction) ', torn: '(of an unfinished transaction) ' };

export function register(program: Command): void {
  program
    .command('dump')
    .summary("print the journal's records")
    .description(
      "Print the journal's frames and records with their byte positions, and continue past damage. A + marks a " +
        'record that is not the last of its transaction. dump does not lock the store, so the files of an open ' +
        'store may change while they are read.',
    )
    .argument('<dir>', "the store's directory")
    .option('--full', 'print whole bodies')
    .option('--json', 'print one JSON object per line, with whole bodies')
    .action(dump);
}

async function dump(directory: string, { full, json }: { full?: boolean; json?: boolean }): Promise<void> {
  const { nodePlatform } = await import('../platform/node-platform.js');
  const { Examination } = await import('../store/salvage/examine.js');
  const { dumpJournal } = await import('../store/salvage/dump.js');
  const examination = await Examination.begin(nodePlatform, directoryOf(directory));
  const show = (value: unknown): string => {
    // `inspect` truncates a Buffer whatever its options say.
    if (full && Buffer.isBuffer(value)) return `<Buffer ${value.toString('hex')}>`;
    return inspect(value, { ...(full ? FULL : PREVIEW), breakLength: Infinity, compact: true });
  };
  function* lines(): Generator<string, void> {
    if (json) return yield* jsonLines(examination.inventory, dumpJournal(examination));
    yield describeStore(examination.inventory);
    for (const entry of dumpJournal(examination)) yield printable(describeEntry(entry, show));
  }
  await writeLines(lines());
  for (const finding of examination.findings.damage) note(printable(describeFinding(finding)));
  if (examination.findings.damage.length > 0) process.exitCode = Exit.failure;
}

function describeStore({ storeId, checkpoint }: Inventory): string {
  const store = printable(`store ${storeId ?? 'unknown'}`);
  if (checkpoint === undefined) return `${store}, no intact checkpoint`;
  const { name, size } = checkpoint.state.open.segment;
  return `${store}, checkpoint ${checkpoint.sequence} at byte ${size} of ${name}${checkpoint.clean ? ', by a close' : ''}`;
}

function describeEntry(entry: Entry, show: (value: unknown) => string): string {
  const at = (position: number, text: string): string => `${String(position).padStart(10)}  ${text}`;
  switch (entry.kind) {
    case 'segment':
      return describeSegment(entry.source);
    case 'frame':
      return at(entry.position, entry.isEnd ? 'end frame' : `frame of ${plural(entry.bytes, 'byte')}`);
    case 'hole':
      return at(entry.start, entry.isTorn ? 'torn tail' : `DAMAGED: ${entry.problem}`);
    case 'record':
      return at(
        entry.position,
        `${entry.isLast ? ' ' : '+'} ${STANDINGS[entry.standing]}${describeContent(entry.content, show)}`,
      );
  }
}

function describeSegment({ segment, fileBytes, role }: Source): string {
  const size = fileBytes === undefined ? 'missing' : plural(fileBytes, 'byte');
  return `segment ${segment.name}, ${size}${role === 'leftover' ? ', left over from compaction' : ''}`;
}

function describeContent(content: RecordContent, show: (value: unknown) => string): string {
  switch (content.type) {
    case 'message': {
      const { destination, envelope, body, subscribers } = content;
      const { offset, id, timestamp, priority, persistent, due, expiration, headers } = envelope;
      return [
        `message ${destination} #${offset} ${id} sent=${time(timestamp)} priority=${priority}`,
        !persistent && 'non-persistent',
        due !== 0 && `due=${time(due)}`,
        expiration !== 0 && `expires=${time(expiration)}`,
        subscribers && `readers=${ranges(subscribers)}`,
        envelope.content.headerBytes > 0 && `headers=${show(withoutUndefined(headers))}`,
        `body=${show(body)}`,
      ]
        .filter(Boolean)
        .join(' ');
    }
    case 'declaration':
      return `declare log ${content.log} as ${content.temporary ? 'temporary ' : ''}${content.destination}`;
    case 'removal':
      return `remove ${content.destination} #${ranges(content.bounds)} reader=${content.subscriptionId} ${content.reason}`;
    case 'keys':
      return `keys ${show(content.keys)}`;
    case 'salt':
      return 'copy of the salt';
    case 'unreadable':
      return `DAMAGED: ${content.problem}`;
    default:
      return `${content.type} ${show(content.control)}`;
  }
}

function time(milliseconds: number): string {
  return new Date(milliseconds).toJSON() ?? String(milliseconds);
}

/** From half-open bounds. */
function ranges(bounds: readonly number[]): string {
  const runs: string[] = [];
  for (let i = 0; i < bounds.length; i += 2) {
    runs.push(bounds[i + 1] === bounds[i] + 1 ? `${bounds[i]}` : `${bounds[i]}-${bounds[i + 1] - 1}`);
  }
  return runs.join(',');
}

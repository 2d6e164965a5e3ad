import { type Frame, RECORD_HEADER_BYTES, endsTransaction } from '../../journal/format/frame.js';
import { readKeyList } from '../../model/codec/key-list.js';
import { type Destination, formatDestination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { describeThrown } from '../../model/errors.js';
import { type Command, type HintRecord, Reason } from '../api/commands.js';
import { decodeRecord } from '../format/record-decoder.js';
import { RecordType } from '../format/records.js';
import { StoreState } from '../state/store-state.js';
import type { Examination } from './examine.js';
import type { Findings } from './findings.js';
import type { Source } from './inventory.js';
import { walkJournal } from './journal-walk.js';
import { type FrameStep, type HoleStep, type Standing, forEachRecord } from './segment-walk.js';

export type RecordContent =
  | { type: 'message'; destination: string; envelope: Envelope; body: unknown; subscribers: number[] | undefined }
  | { type: 'declaration'; log: number; destination: string; temporary: boolean }
  | { type: 'removal'; destination: string; subscriptionId: number; reason: string; bounds: readonly number[] }
  | { type: 'command' | 'note'; control: Command | HintRecord }
  | { type: 'keys'; keys: readonly string[] }
  | { type: 'salt' }
  | { type: 'unreadable'; problem: string };

export type Entry =
  | { kind: 'segment'; source: Source }
  | { kind: 'frame'; position: number; bytes: number; isEnd: boolean }
  | { kind: 'record'; position: number; standing: Standing; isLast: boolean; content: RecordContent }
  | HoleStep;

const REASON_NAMES = Object.keys(Reason);

/** Decodes every record of the journal, in order. Damage also goes to the examination's findings. */
export function* dumpJournal({ directory, inventory, findings }: Examination): Generator<Entry, void> {
  const logs = (inventory.checkpoint?.state ?? new StoreState('')).logs.values();
  const destinations = new Map([...logs].map(({ id, destination }) => [id, destination]));
  for (const step of walkJournal(directory, inventory, findings)) {
    if (step.kind === 'begin') yield { kind: 'segment', source: step.source };
    else if (step.kind === 'hole') yield step;
    else if (step.kind === 'frame') yield* entriesOf(step, destinations, findings);
  }
}

function entriesOf(step: FrameStep, destinations: Map<number, Destination>, findings: Findings): Entry[] {
  const { frame } = step;
  const { buffer } = frame;
  const entries: Entry[] = [
    { kind: 'frame', position: frame.position, bytes: frame.end - frame.at, isEnd: frame.start === frame.end },
  ];
  forEachRecord(step, (at, end, standing) => {
    const position = frame.position + at - frame.at;
    let content: RecordContent;
    try {
      content = decode(frame, at + RECORD_HEADER_BYTES, end, destinations);
    } catch (error) {
      content = { type: 'unreadable', problem: describeThrown(error) };
      findings.add(step.source.segment.name, position, content.problem);
    }
    entries.push({ kind: 'record', position, standing, isLast: endsTransaction(buffer, at), content });
  });
  return entries;
}

/** Throws if the record is malformed. */
function decode(frame: Frame, at: number, end: number, destinations: Map<number, Destination>): RecordContent {
  const { buffer } = frame;
  if (buffer[at] === RecordType.salt) return { type: 'salt' };
  if (buffer[at] === RecordType.keyList) return { type: 'keys', keys: readKeyList(buffer, at + 1, end).keys };
  const destinationOf = (log: number): Destination => destinations.get(log) ?? { kind: 'queue', name: `(log ${log})` };
  const bounds: number[] = [];
  let content: RecordContent = { type: 'unreadable', problem: 'a removal names no offset' };
  decodeRecord(frame, at, end, {
    message(record) {
      const envelope = record.toEnvelope(destinationOf(record.log));
      envelope.content = envelope.content.copy();
      // Body and headers are decoded lazily. Decode them here, where an error does not end the dump.
      const [body] = [envelope.decodeBody(), envelope.headers];
      const { subscribers } = record;
      content = { type: 'message', destination: formatDestination(envelope.destination), envelope, body, subscribers };
    },
    removal(log, subscriptionId, reason, from, to) {
      bounds.push(from, to);
      const destination = formatDestination(destinationOf(log));
      content = { type: 'removal', destination, subscriptionId, reason: REASON_NAMES[reason], bounds };
    },
    declaration({ log, destination, temporary }) {
      destinations.set(log, destination);
      content = { type: 'declaration', log, destination: formatDestination(destination), temporary };
    },
    command: (control) => void (content = { type: 'command', control }),
    hint: (control) => void (content = { type: 'note', control }),
  });
  return content;
}

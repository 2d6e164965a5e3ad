import { RECORD_HEADER_BYTES, endsTransaction } from '../../journal/frame.js';
import { type Destination, formatDestination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { describeThrown } from '../../model/errors.js';
import { Part, messageAudience, messageLog, messageParts, readMessage } from '../message-record.js';
import { type Command, type Note, Reason, RecordType, readControl, readDeclaration, readRemoval } from '../records.js';
import { State } from '../state.js';
import type { Examination } from './examine.js';
import type { Source } from './inventory.js';
import { walkJournal } from './journal-walk.js';
import { type FrameStep, type HoleStep, type Standing, forEachRecord } from './segment-walk.js';

export type Content =
  | { type: 'message'; destination: string; envelope: Envelope; body: unknown; audience: number[] | undefined }
  | { type: 'declaration'; log: number; destination: string; temporary: boolean }
  | { type: 'removal'; destination: string; reader: number; reason: string; bounds: readonly number[] }
  | { type: 'command' | 'note'; control: Command | Note }
  | { type: 'unreadable'; problem: string };

export type Entry =
  | { kind: 'segment'; source: Source }
  | { kind: 'frame'; position: number; bytes: number; isEnd: boolean }
  | { kind: 'record'; position: number; standing: Standing; isLast: boolean; content: Content }
  | HoleStep;

const REASON_NAMES = Object.keys(Reason);

/** All that the journal holds, decoded, in its order. Damage also goes to the examination's findings. */
export function* dumpJournal({ directory, inventory, findings }: Examination): Generator<Entry, void> {
  const logs = (inventory.checkpoint?.state ?? new State('')).logs.values();
  const destinations = new Map([...logs].map(({ id, destination }) => [id, destination]));
  for (const step of walkJournal(directory, inventory, findings)) {
    if (step.kind === 'begin') yield { kind: 'segment', source: step.source };
    else if (step.kind === 'hole') yield step;
    else if (step.kind === 'frame')
      yield* entriesOf(step, destinations, (position, problem) =>
        findings.add(step.source.segment.name, position, problem),
      );
  }
}

function entriesOf(
  step: FrameStep,
  destinations: Map<number, Destination>,
  report: (position: number, problem: string) => void,
): Entry[] {
  const { frame } = step;
  const { buffer } = frame;
  const entries: Entry[] = [
    { kind: 'frame', position: frame.position, bytes: frame.end - frame.at, isEnd: frame.start === frame.end },
  ];
  forEachRecord(step, (at, end, standing) => {
    const position = frame.position + at - frame.at;
    let content: Content;
    try {
      content = decode(buffer, at + RECORD_HEADER_BYTES, end, destinations);
    } catch (error) {
      content = { type: 'unreadable', problem: describeThrown(error) };
      report(position, content.problem);
    }
    entries.push({ kind: 'record', position, standing, isLast: endsTransaction(buffer, at), content });
  });
  return entries;
}

function decode(buffer: Buffer, at: number, end: number, destinations: Map<number, Destination>): Content {
  const destinationOf = (log: number): Destination => destinations.get(log) ?? { kind: 'queue', name: `(log ${log})` };
  switch (buffer[at]) {
    case RecordType.message:
    case RecordType.sequel: {
      const envelope = readMessage(buffer, at, end, destinationOf(messageLog(buffer, at)), true);
      const audience = (messageParts(buffer, at) & Part.audience) === 0 ? undefined : messageAudience(buffer, at, end);
      // Both are decoded on first use, which must not be later, when a failure would end the dump.
      const [body] = [envelope.decodeBody(), envelope.headers.p];
      return { type: 'message', destination: formatDestination(envelope.destination), envelope, body, audience };
    }
    case RecordType.declaration: {
      const { log, destination, temporary } = readDeclaration(buffer, at, end);
      destinations.set(log, destination);
      return { type: 'declaration', log, destination: formatDestination(destination), temporary };
    }
    case RecordType.removal: {
      const { log, reader, reason, bounds } = readRemoval(buffer, at, end);
      return {
        type: 'removal',
        destination: formatDestination(destinationOf(log)),
        reader,
        reason: REASON_NAMES[reason],
        bounds,
      };
    }
    case RecordType.command:
      return { type: 'command', control: readControl(buffer, at, end) };
    case RecordType.note:
      return { type: 'note', control: readControl(buffer, at, end) };
    default:
      throw new RangeError(`a record has the unknown type ${buffer[at]}`);
  }
}

import { type Frame, RECORD_HEADER_BYTES } from '../../journal/format/frame.js';
import { Reason } from '../api/commands.js';
import { MessageRecord, isMessage } from './message-record.js';
import { type RecordSink, RecordType, checkedRecordEnd, readControl, readDeclaration } from './records.js';
import { VarintReader } from './varint.js';
import { decodeV1Removal, readV1Command } from './version-1.js';

// Decodes records into a sink, for recovery, compaction, `verify`, `repair` and `dump`.
// A malformed record throws a RangeError, which the caller reports with its file and position.

/** Gets each message as its record, from which it can also read the envelope. */
export interface DecodingSink extends RecordSink {
  message(record: MessageRecord): void;
}

const record = new MessageRecord();
const varints = new VarintReader();

export function decodeFrame(frame: Frame, sink: DecodingSink): void {
  for (let at = frame.start, end; at < frame.end; at = end) {
    end = checkedRecordEnd(frame, at);
    decodeRecord(frame, at + RECORD_HEADER_BYTES, end, sink);
  }
}

/**
 * Decodes the messages of a frame, and nothing else. The record is valid until `visit` returns.
 * It takes the records that start from `at` up to `until`, and returns where the next one starts.
 */
export function forEachMessage(
  frame: Frame,
  visit: (record: MessageRecord) => void,
  at: number = frame.start,
  until: number = frame.end,
): number {
  for (let end; at < until; at = end) {
    end = checkedRecordEnd(frame, at);
    if (isMessage(frame.buffer[at + RECORD_HEADER_BYTES])) visit(record.parse(frame, at + RECORD_HEADER_BYTES, end));
  }
  return at;
}

export function decodeRecord(frame: Frame, at: number, end: number, sink: DecodingSink): void {
  const { buffer } = frame;
  if (isMessage(buffer[at])) return sink.message(record.parse(frame, at, end));
  switch (buffer[at]) {
    case RecordType.removal:
      return decodeRemoval(buffer, at, end, sink);
    case RecordType.v1Removal:
      return decodeV1Removal(buffer, at, end, sink);
    case RecordType.declaration:
      return sink.declaration(readDeclaration(buffer, at, end));
    case RecordType.command:
      return sink.command(readV1Command(buffer, at, end) ?? readControl(buffer, at, end));
    case RecordType.hint:
      return sink.hint(readControl(buffer, at, end));
    // Messages read the key lists that they name, and the salt is for repair.
    case RecordType.keyList:
    case RecordType.salt:
      return;
    default:
      throw new RangeError(`a record has the unknown type ${buffer[at]}`);
  }
}

function decodeRemoval(buffer: Buffer, at: number, end: number, sink: RecordSink): void {
  const reason = buffer[at + 1] as Reason;
  if (reason > Reason.replaced) throw new RangeError('a removal is malformed');
  varints.at = at + 2;
  const log = varints.next(buffer, end);
  const subscriptionId = varints.next(buffer, end);
  while (varints.at < end) {
    const from = varints.next(buffer, end);
    sink.removal(log, subscriptionId, reason, from, from + varints.next(buffer, end));
  }
}

import { get32, get48, put32, put48 } from '../journal/integers.js';
import type { Command, Holding } from './records.js';

// Every global transaction writes and reads both of these commands, and as MessagePack that was a twelfth of its time
// on the main thread. They begin with a byte that no map does. docs/format.md has the layouts.

const PREPARE = 1;
const SETTLE = 2;

const TIME = 2;
const STAGED = 10;
const HOLDING_COUNT = 14;
const HOLDINGS = 18;
const HOLDING_HEADER_BYTES = 12;
const OFFSET_BYTES = 6;
const SETTLED_XID = 2;

export type XidCommand = Extract<Command, { op: 'prepare' | 'settle' }>;

/** Gives a record whose type byte is still to be set. */
export function packXidCommand(command: XidCommand): Buffer {
  let xidAt = command.op === 'settle' ? SETTLED_XID : HOLDINGS;
  if (command.op === 'prepare') {
    for (const { offsets } of command.holdings) xidAt += HOLDING_HEADER_BYTES + offsets.length * OFFSET_BYTES;
  }
  const record = Buffer.allocUnsafe(xidAt + Buffer.byteLength(command.xid));
  record[1] = command.op === 'settle' ? SETTLE : PREPARE;
  record.write(command.xid, xidAt);
  if (command.op === 'settle') return record;

  record.writeDoubleLE(command.time, TIME);
  put32(record, STAGED, command.staged);
  put32(record, HOLDING_COUNT, command.holdings.length);
  let next = HOLDINGS;
  for (const { log, reader, offsets } of command.holdings) {
    put32(record, next, log);
    put32(record, next + 4, reader);
    put32(record, next + 8, offsets.length);
    next += HOLDING_HEADER_BYTES;
    for (let i = 0; i < offsets.length; i++, next += OFFSET_BYTES) put48(record, next, offsets[i]);
  }
  return record;
}

/** `at` is the record's type byte. Gives undefined for any other command. */
export function readXidCommand(buffer: Buffer, at: number, end: number): XidCommand | undefined {
  const kind = at + 1 < end ? buffer[at + 1] : undefined;
  if (kind === SETTLE) return { op: 'settle', xid: buffer.toString('utf8', before(end, at + SETTLED_XID), end) };
  if (kind !== PREPARE) return undefined;

  let next = before(end, at + HOLDINGS);
  const time = buffer.readDoubleLE(at + TIME);
  if (Number.isNaN(time)) throw malformed();
  const holdings: Holding[] = [];
  for (let left = get32(buffer, at + HOLDING_COUNT); left > 0; left--) {
    const header = next;
    next = before(end, header + HOLDING_HEADER_BYTES);
    const last = before(end, next + get32(buffer, header + 8) * OFFSET_BYTES);
    const offsets: number[] = [];
    for (; next < last; next += OFFSET_BYTES) offsets.push(get48(buffer, next));
    holdings.push({ log: get32(buffer, header), reader: get32(buffer, header + 4), offsets });
  }
  return { op: 'prepare', xid: buffer.toString('utf8', next, end), time, staged: get32(buffer, at + STAGED), holdings };
}

/** The xid comes last and is never empty, so every field ends before the record does. */
function before(end: number, position: number): number {
  if (position >= end) throw malformed();
  return position;
}

function malformed(): RangeError {
  return new RangeError('a command is malformed');
}

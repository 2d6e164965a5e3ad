import { pack, unpack } from '../model/codec.js';
import type { Destination } from '../model/destination.js';
import { type Settings, checkSettings } from '../model/policy.js';
import * as is from './shapes.js';
import { get32, get48, put32 } from '../journal/integers.js';
import { packXidCommand, readXidCommand } from './xid-commands.js';

// Throughout, `at` is the record's type byte and `end` is where it ends. docs/format.md has the layouts.

export const RecordType = {
  message: 1,
  /** Gives a log its name. Every frame repeats it for the logs it uses, so that a frame can be saved alone. */
  declaration: 2,
  removal: 3,
  /** A `Command`: it takes effect when it is confirmed. */
  command: 4,
  /** A `Note`: it repeats what already took effect in memory, for recovery. */
  note: 5,
  /** A message that takes its log, offset, time and id from an earlier one of its frame. */
  sequel: 6,
} as const;

/** Why messages leave a backlog. A backlog counts each reason. */
export const Reason = { acknowledged: 0, expired: 1, dropped: 2, deadLettered: 3, purged: 4 } as const;
export type Reason = (typeof Reason)[keyof typeof Reason];
export const REASONS = 5;

export interface SubscriptionSpec {
  readonly id: number;
  /** With wildcards. */
  readonly topic: string;
  /** Only a durable subscription has a name. */
  readonly name?: string;
  readonly clientId?: string;
  readonly selector?: string;
  readonly noLocal?: boolean;
}

/** Offsets in one backlog. */
export interface Holding {
  readonly log: number;
  readonly reader: number;
  readonly offsets: number[];
}

export type Command =
  /** With `seed` it takes over what these logs retain, and a recovery drops it unless 'seeded' has followed. */
  | { op: 'subscribe'; subscription: SubscriptionSpec; seed?: boolean }
  | { op: 'seeded'; id: number }
  | { op: 'unsubscribe'; id: number }
  /** Deletes a temporary queue. */
  | { op: 'drop'; log: number }
  | { op: 'settings'; settings: Settings }
  /** The last `staged` messages of the staging log are its sends. */
  | { op: 'prepare'; xid: string; time: number; staged: number; holdings: Holding[] }
  /** Forgets the transaction. A commit's sends and removals are other records of the same transaction. */
  | { op: 'settle'; xid: string }
  /** These half-open ranges of offsets have arrived from the source that `key` names. */
  | { op: 'origins'; key: string; bounds: number[] }
  /** Without `value`, it forgets the key. */
  | { op: 'memo'; key: string; value?: string }
  /** The first record after an unclean stop. */
  | { op: 'recovered'; time: number };

export type Note =
  /** `marks` holds five numbers for each message: its offset, and the fields of its `Mark`. */
  | { op: 'mark'; log: number; reader: number; marks: number[] }
  /** Replaces the backlog's lease. */
  | { op: 'lease'; log: number; reader: number; pages: number[] };

export function packControl(type: number, control: Command | Note): Buffer {
  if (control.op !== 'prepare' && control.op !== 'settle') return Buffer.concat([Buffer.of(type), pack(control)]);
  const record = packXidCommand(control);
  record[0] = type;
  return record;
}

const CONTROL_SHAPES: ReadonlyMap<unknown, is.Shape> = new Map(
  Object.entries({
    subscribe: is.fields({ subscription: is.subscription, seed: is.optional(is.flag) }),
    seeded: is.fields({ id: is.uint32 }),
    unsubscribe: is.fields({ id: is.uint32 }),
    drop: is.fields({ log: is.uint32 }),
    settings: is.fields({ settings: is.fields({}) }),
    prepare: is.fields({ xid: is.name, time: is.numeric, staged: is.uint32, holdings: is.holdings }),
    settle: is.fields({ xid: is.name }),
    origins: is.fields({ key: is.text, bounds: is.listOf(is.count, 2) }),
    memo: is.fields({ key: is.text, value: is.optional(is.text) }),
    recovered: is.fields({ time: is.numeric }),
    mark: is.fields({ log: is.uint32, reader: is.uint32, marks: is.listOf(is.numeric, 5) }),
    lease: is.fields({ log: is.uint32, reader: is.uint32, pages: is.listOf(is.count) }),
  } satisfies Record<(Command | Note)['op'], is.Shape>),
);

export function readControl<T extends Command | Note>(buffer: Buffer, at: number, end: number): T {
  const compact = readXidCommand(buffer, at, end);
  if (compact !== undefined) return compact as T;
  const control = unpack(buffer.subarray(at + 1, end)) as Command | Note | undefined;
  const shape = CONTROL_SHAPES.get(control?.op);
  if (shape === undefined) throw new RangeError('a command is unknown');
  is.checkShape('a command', control, shape);
  if (control?.op === 'settings') checkSettings(control.settings);
  return control as T;
}

export interface Declaration {
  readonly log: number;
  readonly destination: Destination;
  readonly temporary: boolean;
}

const DECLARATION_KINDS = ['queue', 'topic', 'temporary'] as const;
const DECLARATION_NAME = 6;

export function packDeclaration({ log, destination, temporary }: Declaration): Buffer {
  const record = Buffer.allocUnsafe(DECLARATION_NAME + Buffer.byteLength(destination.name));
  record[0] = RecordType.declaration;
  put32(record, 1, log);
  record[5] = DECLARATION_KINDS.indexOf(temporary ? 'temporary' : destination.kind);
  record.write(destination.name, DECLARATION_NAME);
  return record;
}

export function declaredLog(buffer: Buffer, at: number): number {
  return get32(buffer, at + 1);
}

export function readDeclaration(buffer: Buffer, at: number, end: number): Declaration {
  const kind = DECLARATION_KINDS[buffer[at + 5]];
  if (end <= at + DECLARATION_NAME || kind === undefined) throw new RangeError('a declaration is malformed');
  const name = buffer.toString('utf8', at + DECLARATION_NAME, end);
  return {
    log: declaredLog(buffer, at),
    destination: Object.freeze({ kind: kind === 'topic' ? 'topic' : 'queue', name }),
    temporary: kind === 'temporary',
  };
}

export const REMOVAL_RANGES = 10;
export const BOUND_BYTES = 6;

/** `bounds` holds the start and end of each half-open range of offsets. */
export interface Removal {
  readonly reason: Reason;
  readonly log: number;
  readonly reader: number;
  readonly bounds: readonly number[];
}

/** Writes all but the bounds, which follow at `REMOVAL_RANGES`. */
export function beginRemoval(buffer: Buffer, at: number, reason: Reason, log: number, reader: number): void {
  buffer[at] = RecordType.removal;
  buffer[at + 1] = reason;
  put32(buffer, at + 2, log);
  put32(buffer, at + 6, reader);
}

/** Also checks the record's shape. */
export function removalReason(buffer: Buffer, at: number, end: number): Reason {
  const length = end - at - REMOVAL_RANGES;
  if (length >= 0 && length % (2 * BOUND_BYTES) === 0 && buffer[at + 1] < REASONS) return buffer[at + 1] as Reason;
  throw new RangeError('a removal is malformed');
}

export function removalLog(buffer: Buffer, at: number): number {
  return get32(buffer, at + 2);
}

export function removalReader(buffer: Buffer, at: number): number {
  return get32(buffer, at + 6);
}

export function readRemoval(buffer: Buffer, at: number, end: number): Removal {
  const reason = removalReason(buffer, at, end);
  const bounds: number[] = [];
  for (let i = at + REMOVAL_RANGES; i < end; i += BOUND_BYTES) bounds.push(get48(buffer, i));
  return { reason, log: removalLog(buffer, at), reader: removalReader(buffer, at), bounds };
}

/** Adds `offset` to a list of range bounds. */
export function extendBounds(bounds: number[], offset: number): void {
  if (bounds.length > 0 && bounds[bounds.length - 1] === offset) bounds[bounds.length - 1]++;
  else bounds.push(offset, offset + 1);
}

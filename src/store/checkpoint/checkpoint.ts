import { crc32 } from 'node:zlib';
import { corrupt } from '../../journal/format/corruption.js';
import { FORMAT_VERSION, checkVersion } from '../../journal/format/segment.js';
import { pack, unpack } from '../../model/codec/msgpack.js';
import { describeThrown } from '../../model/errors.js';
import { type Settings, checkSettings } from '../../model/policy.js';
import type { Clock } from '../../platform/clock.js';
import { TimeSlice, runNow } from '../../platform/time-slice.js';
import * as is from '../format/schema.js';
import { RedeliveryPage } from '../state/redelivery-page.js';
import { StoreState } from '../state/store-state.js';
import { type Row, RowLoader } from './checkpoint-rows.js';
import { type Section, StateCapture } from './state-capture.js';

// A header, then sections of MessagePack, each small enough to make in one turn. docs/format.md has the layout.

const MAGIC = Buffer.from('SPOOLCKP');
const HEADER_BYTES = 24;

export interface CheckpointInfo {
  /** Rises with every checkpoint. */
  readonly sequence: number;
  /** Whether the store was closed here, so that the journal has no tail. */
  readonly clean: boolean;
}

export interface Checkpoint extends CheckpointInfo {
  /** Its segments have no blocks yet. The last one's `size` is where the checkpoint was taken. */
  readonly state: StoreState;
}

interface Head extends CheckpointInfo {
  storeId: string;
  settings: Settings;
  firstOffset: number;
  nextLog: number;
  nextSubscription: number;
}

const HEAD_SHAPE = is.fields({
  sequence: is.count,
  clean: is.flag,
  storeId: is.name,
  settings: is.fields({}),
  firstOffset: is.offset,
  nextLog: is.uint32,
  nextSubscription: is.uint32,
});

type Identity = Pick<StoreState, 'storeId' | 'firstOffset'>;

/** A checkpoint of the state at one moment, whose bytes are still to be made. */
export interface PendingCheckpoint {
  /** Until `encode` has ended, each write must ask it before the write's records are applied. */
  readonly capture: Pick<StateCapture, 'beforeChange'>;
  encode(): Promise<Buffer>;
}

/** A copy of the store passes its own id and first offset, below which no log continues. */
export function beginCheckpoint(
  state: StoreState,
  info: CheckpointInfo,
  clock: Clock,
  identity: Identity = state,
): PendingCheckpoint {
  const { storeId, firstOffset } = identity;
  const { settings, nextLog, nextSubscription } = state;
  const head = pack({ ...info, storeId, settings, firstOffset, nextLog, nextSubscription } satisfies Head);
  const capture = new StateCapture(state, clock, identity === state ? 0 : firstOffset);
  return { capture, encode: async () => encodeSections([head, ...(await capture.run())], new TimeSlice(clock)) };
}

/** Requires: no record is applied until this resolves. */
export function encodeCheckpoint(...args: Parameters<typeof beginCheckpoint>): Promise<Buffer> {
  return beginCheckpoint(...args).encode();
}

async function encodeSections(captured: readonly Section[], slice: TimeSlice): Promise<Buffer> {
  const sections: Buffer[] = [];
  for (const section of captured) {
    sections.push(section instanceof RedeliveryPage ? pack([['redeliveries', ...section.pack()]]) : section);
    if (slice.isOver()) await slice.next();
  }
  const length = sections.reduce((sum, section) => sum + 4 + section.length, 0);
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + length);
  let [at, checksum] = [HEADER_BYTES, 0];
  for (const section of sections) {
    const end = bytes.writeUInt32LE(section.length, at) + section.copy(bytes, at + 4);
    checksum = crc32(bytes.subarray(at, end), checksum);
    at = end;
    if (slice.isOver()) await slice.next();
  }
  MAGIC.copy(bytes);
  bytes.writeUInt32LE(FORMAT_VERSION, 8);
  bytes.writeUInt32LE(length, 12);
  bytes.writeUInt32LE(checksum, 16);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, 20)), 20);
  return bytes;
}

/** Throws CORRUPT or UNKNOWN_FORMAT, naming `path`. */
export function decodeCheckpoint(bytes: Buffer, path: string): Checkpoint {
  return runNow(decodeSections(bytes, path));
}

/** As `decodeCheckpoint`, but it yields before each section. */
export function* decodeSections(bytes: Buffer, path: string): Generator<void, Checkpoint> {
  if (bytes.length < HEADER_BYTES || !bytes.subarray(0, 8).equals(MAGIC))
    throw corrupt(path, 0, 'its header is damaged');
  if (bytes.readUInt32LE(20) !== crc32(bytes.subarray(0, 20))) throw corrupt(path, 0, 'its header fails its checksum');
  checkVersion(bytes.readUInt32LE(8), path);
  const content = bytes.subarray(HEADER_BYTES);
  if (content.length !== bytes.readUInt32LE(12) || bytes.readUInt32LE(16) !== crc32(content)) {
    throw corrupt(path, HEADER_BYTES, 'its content is cut short or fails its checksum');
  }
  let at = 0;
  const nextSection = (): unknown => unpack(content.subarray(at + 4, (at += 4 + content.readUInt32LE(at))));
  try {
    const head = nextSection() as Head;
    is.checkShape('its head', head, HEAD_SHAPE);
    const { sequence, clean, storeId, settings, firstOffset, nextLog, nextSubscription } = head;
    checkSettings(settings);
    const state = Object.assign(new StoreState(storeId), { settings, firstOffset, nextLog, nextSubscription });
    const loader = new RowLoader(state);
    while (at < content.length) {
      yield;
      for (const row of nextSection() as Row[]) loader.load(row);
    }
    if (state.segments.length === 0) throw new RangeError('it lists no segment');
    return { sequence, clean, state };
  } catch (error) {
    throw corrupt(path, HEADER_BYTES + Math.min(at, content.length), describeThrown(error));
  }
}

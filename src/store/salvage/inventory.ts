import { join } from 'node:path';
import { Corruption } from '../../journal/format/corruption.js';
import { findSaltCopy } from '../../journal/read/find-salt.js';
import {
  SALT_BYTES,
  SEGMENT_HEADER_BYTES,
  Segment,
  type SegmentHeader,
  parseSegmentName,
  readSegmentHeader,
  segmentName,
} from '../../journal/format/segment.js';
import { type Checkpoint, decodeCheckpoint } from '../checkpoint/checkpoint.js';
import { checkHoldsStore, isBlank, noStore } from '../directory.js';
import { CHECKPOINT_NAMES, kindOfFile } from '../format/file-names.js';
import { indexName, readIndexSalt } from '../index/index-file.js';
import type { IndexedSegment } from '../index/indexed-segment.js';
import type { DamagedDirectory } from './damaged-directory.js';
import type { Findings } from './findings.js';

/** A salt that matches no frame, since a real marker is odd. */
const NO_SALT = Buffer.alloc(SALT_BYTES, 0xfe);

/** A segment that is in the directory, or should be. */
export interface Source {
  /** Its `size` is the length that a checkpoint records as synced. */
  readonly segment: Segment;
  /**
   * 'sealed' is wholly before the checkpoint, and 'tail' is not. A 'leftover' is a file of compaction's, which the
   * store would delete: it only stands in for messages that are damaged elsewhere.
   */
  readonly role: 'sealed' | 'tail' | 'leftover';
  /** Undefined if the file is missing. */
  readonly fileBytes: number | undefined;
  readonly headerProblem: string | undefined;
  /** False if it has frames, and no intact header, checkpoint, index or copy gives the salt that they are checked with. */
  readonly isReadable: boolean;
  /** The size of its index file, if the checkpoint lists one. */
  readonly indexBytes: number;
}

export interface Inventory {
  /** Undefined if no intact file holds the id. */
  readonly storeId: string | undefined;
  readonly checkpoint: Checkpoint | undefined;
  /** In the order of their records. */
  readonly sources: readonly Source[];
}

interface SegmentFile {
  readonly number: number;
  readonly generation: number;
  readonly bytes: number;
  readonly header: SegmentHeader | undefined;
}

/** Decides, trusting no single file, which store the directory holds and which files make up its journal. */
export function takeInventory(directory: DamagedDirectory, names: readonly string[], findings: Findings): Inventory {
  checkHoldsStore(directory.path, names);
  const files = new Map<string, SegmentFile>();
  for (const name of names) {
    const parsed = parseSegmentName(name);
    const file =
      parsed &&
      directory.with(name, (open) => ({
        bytes: open.size(),
        header: readSegmentHeader(open, join(directory.path, name)),
      }));
    if (parsed && file) files.set(name, { ...parsed, ...file });
    else if (kindOfFile(name) === 'foreign') findings.notes.push(`${name} is not one of the store's files.`);
  }
  if (isBlank(names, () => files.get(segmentName(1))?.bytes ?? Infinity)) throw noStore(directory.path);

  const copies = CHECKPOINT_NAMES.map((name) => readCopy(directory, name));
  const storeId = commonest([
    ...copies.map((copy) => (copy instanceof Corruption ? undefined : copy.state.storeId)),
    ...[...files.values()].map(({ header }) => header?.storeId),
  ]);
  const checkpoint = chooseCheckpoint(copies, storeId, files, findings);
  const listed = checkpoint?.state.segments ?? [];
  const sources = listed.map((indexed) => listedSource(indexed, indexed === listed.at(-1), files, storeId));
  // A checkpoint that lists what is gone may be an old one, and compaction may have moved those messages since.
  const isWhole = checkpoint !== undefined && sources.every(({ fileBytes }) => fileBytes !== undefined);
  const lastListed = listed.at(-1)?.segment.number ?? 0;
  for (const { segment } of listed) files.delete(segment.name);
  for (const file of files.values()) {
    const isTail = file.generation === 0 ? file.number > lastListed : !isWhole;
    sources.push(unlistedSource(directory, file, isTail ? 'tail' : 'leftover', storeId));
  }
  sources.sort(({ segment: a }, { segment: b }) => a.number - b.number || a.generation - b.generation);
  return { storeId, checkpoint, sources };
}

function readCopy(directory: DamagedDirectory, name: string): Checkpoint | Corruption {
  const bytes = directory.readWhole(name);
  if (bytes === undefined) return new Corruption(name, 0, 'the file is missing');
  try {
    return decodeCheckpoint(bytes, join(directory.path, name));
  } catch (error) {
    if (error instanceof Corruption) return error;
    throw error;
  }
}

function chooseCheckpoint(
  copies: readonly (Checkpoint | Corruption)[],
  storeId: string | undefined,
  files: ReadonlyMap<string, SegmentFile>,
  findings: Findings,
): Checkpoint | undefined {
  const usable = copies.filter(
    (copy): copy is Checkpoint => !(copy instanceof Corruption) && copy.state.storeId === storeId,
  );
  const newest = usable.toSorted((a, b) => b.sequence - a.sequence).at(0);
  // A crash while a store is being created leaves one copy.
  if (newest?.sequence === 0 && [...files.values()].every(({ bytes }) => bytes <= SEGMENT_HEADER_BYTES)) return newest;
  for (const [i, copy] of copies.entries()) {
    const name = CHECKPOINT_NAMES[i];
    if (!(copy instanceof Corruption)) {
      if (!usable.includes(copy)) findings.add(name, 0, 'it belongs to another store');
    } else if (newest === undefined) findings.add(name, copy.position, copy.finding);
    else findings.addRebuildable(name, copy.position, copy.finding);
  }
  return newest;
}

function listedSource(
  { segment, indexBytes }: IndexedSegment,
  isLast: boolean,
  files: ReadonlyMap<string, SegmentFile>,
  storeId: string | undefined,
): Source {
  const file = files.get(segment.name);
  let headerProblem = file && problemOf(file, storeId);
  if (file?.header?.salt.equals(segment.salt) === false)
    headerProblem = 'it is not the segment that the checkpoint lists';
  const role = isLast ? 'tail' : 'sealed';
  return { segment, role, fileBytes: file?.bytes, headerProblem, isReadable: true, indexBytes };
}

function unlistedSource(
  directory: DamagedDirectory,
  file: SegmentFile,
  role: Source['role'],
  storeId: string | undefined,
): Source {
  const { number, generation, bytes, header } = file;
  const headerProblem = problemOf(file, storeId);
  let salt = headerProblem === undefined ? header?.salt : undefined;
  if (header === undefined) {
    salt = directory.with(indexName(new Segment(number, generation, NO_SALT)), readIndexSalt);
    salt ??= directory.with(segmentName(number, generation), (open) => findSaltCopy(open, number, generation));
  }
  return {
    segment: new Segment(number, generation, salt ?? NO_SALT),
    role,
    fileBytes: bytes,
    headerProblem,
    isReadable: salt !== undefined || bytes <= SEGMENT_HEADER_BYTES,
    indexBytes: 0,
  };
}

function problemOf({ header, number }: SegmentFile, storeId: string | undefined): string | undefined {
  if (header === undefined) return 'its header is damaged';
  const belongs = header.storeId === storeId && header.number === number;
  return belongs ? undefined : 'it belongs to another store, or was renamed';
}

/** The earliest of those that occur most often. */
function commonest(values: readonly (string | undefined)[]): string | undefined {
  const counts = new Map<string, number>();
  for (const value of values) if (value !== undefined) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]).at(0)?.[0];
}

import { describeThrown } from '../../model/errors.js';
import type { DiskFile } from '../../platform/disk.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import type { IndexBlock } from '../index/index-block.js';
import {
  encodeIndex,
  hasStoredIdTags,
  indexName,
  indexVersionOf,
  readIdTags,
  readRows,
  readSummaries,
} from '../index/index-file.js';
import { IndexedSegment } from '../index/indexed-segment.js';
import type { DamagedDirectory } from './damaged-directory.js';
import type { Findings } from './findings.js';
import type { Source } from './inventory.js';
import type { Step } from './journal-walk.js';

/** Rebuilds each segment's index, and compares it with the file, byte for byte. */
export class IndexCheck {
  readonly #directory: DamagedDirectory;
  readonly #findings: Findings;
  readonly #slice: TimeSlice;
  /** Undefined once the segment has turned out to be damaged. */
  #rebuilt: IndexedSegment | undefined = undefined;

  constructor(directory: DamagedDirectory, findings: Findings, slice: TimeSlice) {
    this.#directory = directory;
    this.#findings = findings;
    this.#slice = slice;
  }

  take(step: Step): Promise<void> | undefined {
    if (step.kind === 'end' && step.source.indexBytes > 0) return this.#compare(step.source);
    if (step.kind === 'hole') this.#rebuilt = undefined;
    if (step.kind === 'begin')
      this.#rebuilt = step.source.role === 'leftover' ? undefined : new IndexedSegment(step.source.segment);
    if (step.kind !== 'frame') return undefined;
    try {
      this.#rebuilt?.addFrame(step.frame);
    } catch (error) {
      const [file, { position }] = [step.source.segment.name, step.frame];
      const last = this.#findings.damage.at(-1);
      if (last?.file !== file || last.position !== position) this.#findings.add(file, position, describeThrown(error));
      this.#rebuilt = undefined;
    }
    return undefined;
  }

  async #compare({ segment }: Source): Promise<void> {
    const name = indexName(segment);
    const stored = this.#directory.readWhole(name);
    const unsound = this.#directory.with(name, (file) => firstUnsound(file, new IndexedSegment(segment)));
    if (this.#rebuilt === undefined) {
      if (stored === undefined) this.#findings.add(name, 0, 'the file is missing');
      else if (unsound !== undefined) this.#findings.add(name, unsound, 'it fails its checksum');
      return;
    }
    if (stored === undefined) return this.#findings.addRebuildable(name, 0, 'the file is missing');
    const expected = await encodeIndex(this.#rebuilt, this.#slice, indexVersionOf(stored));
    if (stored.equals(expected)) return;
    const differs = expected.findIndex((byte, i) => byte !== stored[i]);
    const position = differs < 0 ? expected.length : differs;
    if (unsound !== undefined) this.#findings.addRebuildable(name, position, 'it is cut short or fails its checksum');
    else this.#findings.add(name, position, 'it does not match its segment: delete it, and the store rebuilds it');
  }
}

/** Where the index first fails the checks that the store itself makes. */
function firstUnsound(file: DiskFile, indexed: IndexedSegment): number | undefined {
  const blocks = readSummaries(file, indexed);
  const isSound = (block: IndexBlock): boolean =>
    readRows(file, block) !== undefined && (!hasStoredIdTags(block) || readIdTags(file, block) !== undefined);
  return blocks === undefined ? 0 : [...blocks].find((block) => !isSound(block))?.storedAt;
}

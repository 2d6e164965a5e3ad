import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { withSegment, openSegment } from '../../journal/read/scan.js';
import type { Disk } from '../../platform/disk.js';
import { copyRange, readBytes, syncDirectory, writeFile } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { readCheckpoints } from '../../store/checkpoint/checkpoint-files.js';
import { checkHoldsStore, holdsNothing } from '../../store/directory.js';
import { tornName } from '../../store/format/file-names.js';
import { Recovery, type TailSegment } from '../../store/recovery/recovery.js';
import type { Replica } from '../../store/replication.js';
import { type Contents, type Extent, type JournalPosition, comparePositions } from '../format/log-object.js';

/** A run of whole transactions in one segment file. */
interface Span {
  readonly segment: number;
  readonly path: string;
  readonly start: number;
  readonly end: number;
}

/** The journal of a directory that is locked and not yet recovered, from its checkpoint on. */
export class LocalJournal {
  readonly storeId: string;
  /** A store writes a checkpoint only once the bucket has all that comes before it. */
  readonly checkpointed: JournalPosition;
  readonly end: JournalPosition;
  readonly #disk: Disk;
  readonly #directory: string;
  readonly #tails: readonly TailSegment[];

  constructor(disk: Disk, directory: string, storeId: string, tails: readonly TailSegment[]) {
    this.#disk = disk;
    this.#directory = directory;
    this.#tails = tails;
    this.storeId = storeId;
    const [first, last] = [tails[0], tails[tails.length - 1]];
    this.checkpointed = [first.segment.number, first.start];
    this.end = [last.segment.number, last.tail.end];
  }

  /** Undefined if the directory holds no store. It changes nothing, and throws as opening the store would. */
  static async read(platform: Platform, directory: string): Promise<LocalJournal | undefined> {
    const { disk } = platform;
    if (await holdsNothing(disk, directory)) return undefined;
    checkHoldsStore(directory, await disk.list(directory));
    const { checkpoint, damage } = await readCheckpoints(platform, directory);
    if (checkpoint === undefined) throw damage[0];
    const recovery = new Recovery(platform, directory, checkpoint.state);
    await recovery.findLogEnds();
    return new LocalJournal(disk, directory, checkpoint.state.storeId, recovery.tails);
  }

  /** Whether it reaches the bucket's end, with the same bytes there. Requires: that end is not before the checkpoint. */
  covers({ end, tail: [bytes, crc] }: Contents): boolean {
    if (comparePositions(end, this.end) > 0) return false;
    const tail = this.#tails.find(({ segment }) => segment.number === end[0]) as TailSegment;
    const path = join(this.#directory, tail.segment.name);
    return withSegment(this.#disk, path, (file) => crc32(readBytes(file, end[1] - bytes, bytes))) === crc;
  }

  /** All are read before any is shipped. A replica that ended between two segments could not be restored. */
  extentsAfter(position: JournalPosition): Extent[] {
    return this.#spansAfter(position).map(({ segment, path, start, end }) => {
      const bytes = withSegment(this.#disk, path, (file) => readBytes(file, start, end - start));
      return { segment, position: start, bytes };
    });
  }

  /** Copies all that follows `position` into one file, which is named and kept as a torn tail is. */
  async keepAside(position: JournalPosition): Promise<Replica['keptAside']> {
    const spans = this.#spansAfter(position);
    if (spans.length === 0) return undefined;
    const name = tornName(spans[0].segment, spans[0].start);
    let bytes = 0;
    await writeFile(this.#disk, join(this.#directory, name), async (target) => {
      for (const { path, start, end } of spans) {
        const source = openSegment(this.#disk, path);
        await copyRange(source, start, end, target, bytes).finally(() => source.close());
        bytes += end - start;
      }
    });
    await syncDirectory(this.#disk, this.#directory);
    return { bytes, file: name };
  }

  #spansAfter([number, position]: JournalPosition): Span[] {
    return this.#tails.flatMap(({ segment, tail: { end } }) => {
      const start = segment.number === number ? position : 0;
      if (segment.number < number || start >= end) return [];
      return [{ segment: segment.number, path: join(this.#directory, segment.name), start, end }];
    });
  }
}

import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { ignore } from '../../model/errors.js';
import { type Clock, yieldTurn } from '../../platform/clock.js';
import type { Disk, DiskFile } from '../../platform/disk.js';
import {
  closeAfter,
  fileSize,
  readBytes,
  syncDirectory,
  syncFile,
  unlessMissing,
  writeAll,
  writeFile,
} from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import {
  CHECKPOINT_NAMES,
  CHECKPOINT_TEMP_NAME,
  type FileKind,
  RESTORING_NAME,
  STAGED_SUFFIX,
  isStaged,
  kindOfFile,
} from '../../store/format/file-names.js';
import { type BaseFile, sizeOf } from '../format/manifest.js';

/**
 * Puts downloaded files into a directory. They get temporary names first, so a failed download leaves the store that
 * was there. While files are being replaced, a marker says that files without their checkpoints are left over.
 */
export class Staging {
  readonly #disk: Disk;
  readonly #clock: Clock;
  readonly #directory: string;
  /** The files of the old store that the new one uses as they are. */
  readonly #kept: Set<string> = new Set();
  #open: { readonly name: string; readonly file: DiskFile; size: number } | undefined = undefined;
  /** The sync of the file before the open one. */
  #syncing: Promise<void> | undefined = undefined;

  constructor({ disk, clock }: Platform, directory: string) {
    this.#clock = clock;
    this.#disk = disk;
    this.#directory = directory;
  }

  /** Removes what an interrupted restore has left. */
  async clear(): Promise<void> {
    await this.#finishFile().catch(ignore);
    await this.#syncing?.catch(ignore);
    this.#syncing = undefined;
    this.#kept.clear();
    const names = await this.#disk.list(this.#directory);
    for (const name of names) if (isStaged(name)) await this.#remove(name);
    if (!names.includes(RESTORING_NAME)) return;
    // Checkpoints are removed first and written last, so with both the store is whole: the old one, or the new.
    if (!CHECKPOINT_NAMES.every((name) => names.includes(name))) await this.#removeStore();
    await this.#remove(RESTORING_NAME);
    await syncDirectory(this.#disk, this.#directory);
  }

  /** If the directory has this very file, makes it durable and keeps it, so that it need not be downloaded. */
  async keep({ name, chunks }: BaseFile): Promise<boolean> {
    const path = join(this.#directory, name);
    if (unlessMissing(() => fileSize(this.#disk, path)) !== sizeOf(chunks)) return false;
    return closeAfter(await this.#disk.open(path), async (file) => {
      let position = 0;
      for (const { bytes, crc } of chunks) {
        if (crc32(readBytes(file, position, bytes)) !== crc) return false;
        position += bytes;
        await yieldTurn(this.#clock);
      }
      await syncFile(file, path);
      this.#kept.add(name);
      return true;
    });
  }

  /** Begins the file `name`, or begins it again. `append` writes to it. */
  async begin(name: string): Promise<void> {
    await this.#finishFile();
    this.#open = { name, file: await this.#disk.create(this.#pathOf(name)), size: 0 };
  }

  /** Requires: a file has begun. */
  async append(bytes: Buffer): Promise<void> {
    const open = this.#open as { file: DiskFile; size: number };
    await writeAll(open.file, bytes, open.size);
    open.size += bytes.length;
  }

  /** Replaces the directory's store by the files `names`. `complete` must write the checkpoint. */
  async install(names: readonly string[], complete: () => Promise<void>): Promise<void> {
    const [disk, directory] = [this.#disk, this.#directory];
    await this.#finishFile();
    await this.#syncing;
    await writeFile(disk, join(directory, RESTORING_NAME), Buffer.alloc(0));
    await syncDirectory(disk, directory);
    await this.#removeStore();
    for (const name of names) if (!this.#kept.has(name)) await disk.rename(this.#pathOf(name), join(directory, name));
    await syncDirectory(disk, directory);
    await complete();
    await this.#remove(RESTORING_NAME);
    await syncDirectory(disk, directory);
    await this.clear();
  }

  /** The next file is written while this one is synced. */
  async #finishFile(): Promise<void> {
    const open = this.#open;
    if (open === undefined) return;
    this.#open = undefined;
    const previous = this.#syncing;
    const sync = async (): Promise<void> => {
      await previous;
      await syncFile(open.file, this.#pathOf(open.name));
    };
    this.#syncing = sync().finally(() => open.file.close());
    this.#syncing.catch(ignore);
    await previous;
  }

  async #removeStore(): Promise<void> {
    const names = await this.#disk.list(this.#directory);
    await this.#remove(CHECKPOINT_TEMP_NAME);
    for (const kinds of [['checkpoint'], ['segment', 'index']] as FileKind[][]) {
      for (const name of names) if (kinds.includes(kindOfFile(name)) && !this.#kept.has(name)) await this.#remove(name);
      await syncDirectory(this.#disk, this.#directory);
    }
  }

  #remove(name: string): Promise<void> {
    return this.#disk.remove(join(this.#directory, name));
  }

  #pathOf(name: string): string {
    return join(this.#directory, name + STAGED_SUFFIX);
  }
}

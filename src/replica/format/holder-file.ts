import { join } from 'node:path';
import { SpoolError } from '../../model/errors.js';
import type { ReplicaOptions } from '../../model/options.js';
import type { Disk } from '../../platform/disk.js';
import {
  closeAfter,
  readBytes,
  syncDirectory,
  syncFile,
  toSpoolError,
  unlessMissing,
  withFile,
  writeAll,
  writeFile,
} from '../../platform/files.js';
import { REPLICA_NAME, REPLICA_TEMP_NAME } from '../../store/format/file-names.js';
import * as is from '../../store/format/schema.js';
import { seal, unseal } from './sealed-json.js';

/** The file has two copies of its content, which are overwritten in place. A full disk therefore does not refuse it. */
const COPY_BYTES = 4096;

/** What a directory knows of its replica. */
export interface HolderState {
  readonly options: ReplicaOptions;
  /** The latest holder ids under which this directory has tried to write a fence. */
  readonly claims: readonly string[];
  /** The holders whose frames in the bucket are this directory's own. */
  readonly writers: readonly string[];
  /** The fence after which the directory last agreed with the bucket. It is 0 until the bucket has a store. */
  readonly fence: number;
}

const SHAPE = is.fields({
  options: is.fields({ url: is.name, endpoint: is.optional(is.name), lease: is.optional(is.count) }),
  claims: is.listOf(is.name),
  writers: is.listOf(is.name),
  fence: is.count,
});

/** The file that keeps the `replica` option in a store's directory. */
export class HolderFile {
  /** Undefined if there is no file. */
  state: HolderState | undefined = undefined;
  readonly #disk: Disk;
  readonly #directory: string;
  readonly #path: string;
  /** The copy that `state` came from. It is overwritten last, so that one copy is always intact. */
  #intactCopy: number = 0;

  /** Reads the file, if there is one. */
  constructor(disk: Disk, directory: string) {
    this.#disk = disk;
    this.#directory = directory;
    const path = (this.#path = join(directory, REPLICA_NAME));
    let bytes: Buffer | undefined;
    try {
      bytes = unlessMissing(() => withFile(disk, path, (file) => readBytes(file, 0, 2 * COPY_BYTES)));
    } catch (error) {
      throw toSpoolError(error, `read ${path}`);
    }
    if (bytes === undefined) return;
    for (const copy of [0, 1]) {
      this.state = unseal(bytes.subarray(copy * COPY_BYTES, (copy + 1) * COPY_BYTES), SHAPE, path);
      this.#intactCopy = copy;
      if (this.state !== undefined) return;
    }
    throw new SpoolError('CORRUPT', `${path} is damaged. Move the directory away, and restore it from its replica.`);
  }

  /** The state is durable when this resolves. */
  async save(state: HolderState): Promise<void> {
    const bytes = seal(state, Buffer.allocUnsafe(COPY_BYTES));
    await (this.state === undefined ? this.#create(bytes) : this.#overwrite(bytes));
    this.state = state;
  }

  async remove(): Promise<void> {
    await this.#disk.remove(this.#path);
    await syncDirectory(this.#disk, this.#directory);
    this.state = undefined;
  }

  async #create(bytes: Buffer): Promise<void> {
    const temporaryPath = join(this.#directory, REPLICA_TEMP_NAME);
    await writeFile(this.#disk, temporaryPath, Buffer.concat([bytes, bytes]));
    await this.#disk.rename(temporaryPath, this.#path);
    await syncDirectory(this.#disk, this.#directory);
  }

  async #overwrite(bytes: Buffer): Promise<void> {
    await closeAfter(await this.#disk.open(this.#path), async (file) => {
      for (const copy of [1 - this.#intactCopy, this.#intactCopy]) {
        await writeAll(file, bytes, copy * COPY_BYTES);
        await syncFile(file, this.#path);
      }
    });
    // The process that created the file may have died before it synced the name.
    await syncDirectory(this.#disk, this.#directory);
  }
}

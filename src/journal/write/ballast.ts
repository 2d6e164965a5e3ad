import { join } from 'node:path';
import type { DiskFile } from '../../platform/disk.js';
import {
  closeAfter,
  fileSize,
  isNoRoom,
  syncDirectory,
  syncFile,
  systemCode,
  unlessMissing,
  writeAll,
} from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { Mutex } from '../../util/mutex.js';

export const BALLAST_NAME = 'reserve';
export const MIN_BALLAST_BYTES = 256 * 1024;
/** The ballast changes by multiples of this. It is released in small steps, as other programs may take freed space. */
const STEP_BYTES = 16 * 1024;
const FILL_BYTES = 256 * 1024;

/** A file that reserves disk space. On a full disk it shrinks, so that the store can still drain and compact. */
export class BallastFile {
  bytes: number;
  /** Whether the disk has been full since the ballast last had its full size. */
  isShort: boolean = false;
  #target: number = MIN_BALLAST_BYTES;
  readonly #onFull: () => void;
  readonly #platform: Platform;
  readonly #directory: string;
  readonly #path: string;
  /** Whether a file system quota refused a write. Free space does not reflect a quota, so only a write can test it. */
  #isOverQuota: boolean = false;
  readonly #mutex: Mutex = new Mutex();

  constructor(platform: Platform, directory: string, onFull: () => void) {
    this.#platform = platform;
    this.#directory = directory;
    this.#path = join(directory, BALLAST_NAME);
    this.#onFull = onFull;
    this.bytes = unlessMissing(() => fileSize(platform.disk, this.#path)) ?? 0;
  }

  /** Sets the size that `restore` gives the file. */
  setTarget(bytes: number): void {
    this.#target = bytes;
  }

  /** Records that a write failed with `error` for lack of space. */
  noteShort(error: unknown): void {
    this.isShort = true;
    if (systemCode(error) !== undefined) this.#isOverQuota = systemCode(error) === 'EDQUOT';
  }

  noteFull(error: unknown): void {
    this.noteShort(error);
    this.#onFull();
  }

  /** The space that is certainly free, not counting the ballast. */
  freeBytes(): number {
    return this.#isOverQuota ? 0 : this.#platform.disk.freeBytes(this.#directory);
  }

  /** Whether the disk has room for `bytes` and a full ballast. Under a quota, whether a write is worth trying. */
  hasRoomFor(bytes: number): boolean {
    const missing = Math.max(0, this.#target - this.bytes);
    return this.#isOverQuota ? missing === 0 : this.freeBytes() >= missing + bytes + STEP_BYTES;
  }

  /** Frees about `bytes`. False if nothing was left to free. */
  release(bytes: number): Promise<boolean> {
    return this.#mutex.run(async () => {
      if (this.bytes === 0) return false;
      await this.#withFile((file) => this.#cut(file, this.bytes - (Math.floor(bytes / STEP_BYTES) + 1) * STEP_BYTES));
      return true;
    });
  }

  /** Runs `write`, which needs about `bytes`. Each time the disk is full, releases more ballast and retries. */
  async retryOnNoSpace<T>(bytes: number, write: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await write();
      } catch (error) {
        if (!isNoRoom(error)) throw error;
        this.noteFull(error);
        if (!(await this.release(bytes))) throw error;
      }
    }
  }

  /** Resizes the file to its target, if there is room. With `isBusy` the target varies, so twice the size may stay. */
  restore(isBusy: boolean = false): Promise<void> {
    return this.#mutex.run(async () => {
      if (this.bytes > (isBusy ? 2 : 1) * this.#target) await this.#withFile((file) => this.#cut(file, this.#target));
      if (this.bytes >= this.#target && !this.isShort) return;
      if (!this.#isOverQuota && !this.hasRoomFor(0)) return void (this.isShort = true);
      if (this.bytes < this.#target) await this.#withFile((file) => this.#fill(file));
      else this.isShort = false;
    });
  }

  async #fill(file: DiskFile): Promise<void> {
    const isNew = this.bytes === 0;
    // Zeros would take no room on a file system that compresses.
    const noise = this.#platform.randomBytes(FILL_BYTES);
    try {
      while (this.bytes < this.#target) {
        const piece = noise.subarray(0, this.#target - this.bytes);
        await writeAll(file, piece, this.bytes);
        this.bytes += piece.length;
      }
      this.isShort = false;
    } catch (error) {
      if (!isNoRoom(error)) throw error;
      this.bytes = file.size();
      this.noteShort(error);
    }
    // After a power cut, another program could take the blocks before the store has opened again.
    await syncFile(file, this.#path);
    if (isNew) await syncDirectory(this.#platform.disk, this.#directory);
  }

  async #cut(file: DiskFile, size: number): Promise<void> {
    await file.resize(Math.max(0, size));
    this.bytes = Math.max(0, size);
    // A journaling file system lets freed blocks be used only once it has recorded that they are free.
    await syncFile(file, this.#path);
  }

  async #withFile(use: (file: DiskFile) => Promise<void>): Promise<void> {
    const { disk } = this.#platform;
    const file = await disk.open(this.#path).catch((error: unknown) => {
      if (systemCode(error) !== 'ENOENT') throw error;
      this.bytes = 0;
      return disk.create(this.#path);
    });
    await closeAfter(file, use);
  }
}

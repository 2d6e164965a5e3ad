// Functions are looked up on `fs` at each call, so that whatever instruments or patches node:fs sees them.
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { copyAccess, createFile } from './access.js';
import { DirectWriter } from './direct-writer.js';
import type { Disk, DiskFile } from './disk.js';
import { succeeds } from './files.js';
import { isFileLocked, tryLock, tryLockFile } from './lock.js';

/** No process has this descriptor, so a call after close fails with EBADF and cannot reach a file opened since. */
const CLOSED_FD = 2 ** 31 - 1;

export const nodeDisk: Disk = {
  openToRead: (file) => new NodeFile(fs.openSync(file, 'r')),
  open: async (file) => new NodeFile(await promisify(fs.open)(file, 'r+')),
  create: async (file) => new NodeFile(await createFile(file, fs.constants.O_RDWR | fs.constants.O_TRUNC)),
  rename: (from, to) => promisify(fs.rename)(from, to),
  remove: (file) => promisify(fs.unlink)(file).catch(ignoreMissing),

  list: (directory) => promisify(fs.readdir)(directory),
  makeDirectory: (directory) => promisify(fs.mkdir)(path.resolve(directory), { recursive: true }),
  copyAccess,
  async syncDirectory(directory) {
    const fd = await promisify(fs.open)(directory, fs.constants.O_RDONLY | fs.constants.O_DIRECTORY);
    await promisify(fs.fsync)(fd).finally(() => closeQuietly(fd));
  },
  checkWritable: (directory) => promisify(fs.access)(directory, fs.constants.W_OK | fs.constants.X_OK),
  async identify(directory) {
    // Inode numbers pass 2^53 on overlay and network file systems.
    const { dev, ino } = await promisify(fs.stat)(directory, { bigint: true });
    return `${dev}:${ino}`;
  },
  freeBytes(directory) {
    // Blocks are counted in `frsize`, which only newer versions of Node report. `bsize` is a hint for I/O, and may be larger.
    const { bavail, bsize, frsize = bsize }: fs.StatsFs & { frsize?: number } = fs.statfsSync(directory);
    return bavail * frsize;
  },
  tryLock,
  tryLockFile,
  isFileLocked,
};

export class NodeFile implements DiskFile {
  #fd: number;
  /** Null once it has turned out not to be available. */
  #direct: DirectWriter | null | undefined = undefined;

  constructor(fd: number) {
    this.#fd = fd;
  }

  size(): number {
    return fs.fstatSync(this.#fd).size;
  }

  read(target: Uint8Array, position: number): number {
    let filled = 0;
    while (filled < target.length) {
      const count = fs.readSync(this.#fd, target, filled, target.length - filled, position + filled);
      if (count === 0) break;
      filled += count;
    }
    return filled;
  }

  write(source: Uint8Array, position: number): Promise<number> {
    return new Promise((resolve, reject) => {
      fs.write(this.#fd, source, 0, source.length, position, (error, count) =>
        error ? reject(error) : resolve(count),
      );
    });
  }

  writeNow(source: Uint8Array, position: number): number {
    return fs.writeSync(this.#fd, source, 0, source.length, position);
  }

  directWriter(): DirectWriter | undefined {
    if (this.#direct === undefined) this.#direct = DirectWriter.open(this.#fd, this) ?? null;
    return this.#direct ?? undefined;
  }

  sync(): Promise<void> {
    return new Promise((resolve, reject) => fs.fdatasync(this.#fd, (error) => (error ? reject(error) : resolve())));
  }

  syncNow(): void {
    fs.fdatasyncSync(this.#fd);
  }

  resize(size: number): Promise<void> {
    return promisify(fs.ftruncate)(this.#fd, size);
  }

  resizeNow(size: number): void {
    fs.ftruncateSync(this.#fd, size);
  }

  close(): void {
    if (this.#fd === CLOSED_FD) return;
    closeQuietly(this.#fd);
    if (this.#direct) closeQuietly(this.#direct.fd);
    this.#direct = null;
    this.#fd = CLOSED_FD;
  }
}

function closeQuietly(fd: number): void {
  // The descriptor is gone either way, and an error can only concern bytes that were never synced.
  succeeds(() => fs.closeSync(fd));
}

function ignoreMissing(error: NodeJS.ErrnoException): void {
  if (error.code !== 'ENOENT') throw error;
}

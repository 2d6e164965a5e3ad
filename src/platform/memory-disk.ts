import { basename, dirname, isAbsolute } from 'node:path';
import type { Disk, DiskFile, Lock } from './disk.js';

const PAGE_BYTES = 64 * 1024;

/**
 * Keeps the files of relative paths in memory. Every such directory exists, and is emptied when its lock is released.
 * Absolute paths lead to another disk, so that a backup is a real one.
 */
export class MemoryDisk implements Disk {
  readonly #outer: Disk;
  readonly #directories: Map<string, Map<string, MemoryFile>> = new Map();
  readonly #locked: Set<string> = new Set();

  constructor(outer: Disk) {
    this.#outer = outer;
  }

  openToRead(path: string): DiskFile {
    return isAbsolute(path) ? this.#outer.openToRead(path) : this.#find(path);
  }

  async open(path: string): Promise<DiskFile> {
    return isAbsolute(path) ? this.#outer.open(path) : this.#find(path);
  }

  async create(path: string): Promise<DiskFile> {
    return isAbsolute(path) ? this.#outer.create(path) : this.#put(path, new MemoryFile());
  }

  async rename(from: string, to: string): Promise<void> {
    if (isAbsolute(from)) return this.#outer.rename(from, to);
    const file = this.#find(from);
    this.#directories.get(dirname(from))?.delete(basename(from));
    this.#put(to, file);
  }

  async remove(path: string): Promise<void> {
    if (isAbsolute(path)) return this.#outer.remove(path);
    this.#directories.get(dirname(path))?.delete(basename(path));
  }

  async list(directory: string): Promise<string[]> {
    return isAbsolute(directory) ? this.#outer.list(directory) : [...(this.#directories.get(directory)?.keys() ?? [])];
  }

  async makeDirectory(directory: string): Promise<string | undefined> {
    return isAbsolute(directory) ? this.#outer.makeDirectory(directory) : undefined;
  }

  async syncDirectory(directory: string): Promise<void> {
    if (isAbsolute(directory)) await this.#outer.syncDirectory(directory);
  }

  async checkWritable(directory: string): Promise<void> {
    if (isAbsolute(directory)) await this.#outer.checkWritable(directory);
  }

  async identify(directory: string): Promise<string> {
    return isAbsolute(directory) ? this.#outer.identify(directory) : directory;
  }

  freeBytes(directory: string): number {
    return isAbsolute(directory) ? this.#outer.freeBytes(directory) : Infinity;
  }

  async tryLock(directory: string): Promise<Lock | undefined> {
    if (isAbsolute(directory)) return this.#outer.tryLock(directory);
    if (this.#locked.has(directory)) return undefined;
    this.#locked.add(directory);
    let isHeld = true;
    const release = (): void => {
      if (isHeld) for (const table of [this.#locked, this.#directories]) table.delete(directory);
      isHeld = false;
    };
    return { release };
  }

  #find(path: string): MemoryFile {
    const file = this.#directories.get(dirname(path))?.get(basename(path));
    if (file === undefined) throw Object.assign(new Error(`ENOENT: no such file, '${path}'`), { code: 'ENOENT' });
    return file;
  }

  #put(path: string, file: MemoryFile): MemoryFile {
    const files = this.#directories.get(dirname(path)) ?? new Map<string, MemoryFile>();
    this.#directories.set(dirname(path), files.set(basename(path), file));
    return file;
  }
}

/** Pages that were never written take no room. All that lies past the end is zeros. */
class MemoryFile implements DiskFile {
  readonly #pages: Map<number, Uint8Array> = new Map();
  #size: number = 0;

  size(): number {
    return this.#size;
  }

  read(target: Uint8Array, position: number): number {
    const length = Math.max(Math.min(target.length, this.#size - position), 0);
    for (const [number, at, from, to] of pieces(position, length)) {
      const page = this.#pages.get(number);
      if (page === undefined) target.fill(0, from, to);
      else target.set(page.subarray(at, at + to - from), from);
    }
    return length;
  }

  async write(source: Uint8Array, position: number): Promise<number> {
    return this.writeNow(source, position);
  }

  writeNow(source: Uint8Array, position: number): number {
    for (const [number, at, from, to] of pieces(position, source.length)) {
      const page = this.#pages.get(number) ?? new Uint8Array(PAGE_BYTES);
      this.#pages.set(number, page);
      page.set(source.subarray(from, to), at);
      this.#size = Math.max(this.#size, position + to);
    }
    return source.length;
  }

  async resize(size: number): Promise<void> {
    this.resizeNow(size);
  }

  resizeNow(size: number): void {
    if (size < this.#size) {
      for (const number of this.#pages.keys()) if (number * PAGE_BYTES >= size) this.#pages.delete(number);
      this.#pages.get(Math.floor(size / PAGE_BYTES))?.fill(0, size % PAGE_BYTES);
    }
    this.#size = size;
  }

  async sync(): Promise<void> {}

  syncNow(): void {}

  close(): void {}
}

/** Cuts a range of a file at the edges of pages. `at` is within the page, and `from` and `to` within the range. */
function* pieces(position: number, length: number): Generator<[page: number, at: number, from: number, to: number]> {
  for (let from = 0, to; from < length; from = to) {
    const at = (position + from) % PAGE_BYTES;
    to = Math.min(from + PAGE_BYTES - at, length);
    yield [(position + from - at) / PAGE_BYTES, at, from, to];
  }
}

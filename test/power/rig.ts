import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const FILE_SYSTEMS = {
  // Tables that are zeroed lazily would be most of what is written.
  ext4: { make: ['mkfs.ext4', '-q', '-E', 'lazy_itable_init=0,lazy_journal_init=0'], options: 'loop' },
  // A copy has the UUID of its original.
  xfs: { make: ['mkfs.xfs', '-q'], options: 'loop,nouuid' },
};
export type FileSystem = keyof typeof FILE_SYSTEMS;

const SHELF_BYTES = 4 * 2 ** 30;
/** XFS refuses less than 300 MiB. The files are sparse. */
const IMAGE_BYTES = 320 * 2 ** 20;

/**
 * Disk images, on a shelf that can copy one in an instant.
 *
 * An image holds what its file system has sent to the device, and nothing of the page cache above: what a power cut
 * leaves. But an ordinary copy takes time, in which the kernel goes on writing even if the workload is stopped, and so
 * yields a disk that never existed. Freezing the file system would flush the very cache that is to be lost. So the
 * images lie on an XFS of their own, where a reflink excludes all writes to the file while it is made.
 */
export class Rig {
  readonly directory = fs.mkdtempSync(join(tmpdir(), 'spoolmq-power-'));
  readonly #mounts: string[] = [];
  #shelf!: string;
  #names = 0;

  setUp(): void {
    this.#shelf = this.mount('xfs', format('xfs', join(this.directory, 'shelf'), SHELF_BYTES));
  }

  newImage(fileSystem: FileSystem): string {
    return format(fileSystem, this.#newName(this.#shelf), IMAGE_BYTES);
  }

  cut(image: string): string {
    const copy = this.#newName(this.#shelf);
    fs.copyFileSync(image, copy, fs.constants.COPYFILE_FICLONE_FORCE);
    return copy;
  }

  /** The loop device goes when it is unmounted. */
  mount(fileSystem: FileSystem, image: string): string {
    const point = this.#newName(this.directory);
    fs.mkdirSync(point);
    execFileSync('mount', ['-t', fileSystem, '-o', FILE_SYSTEMS[fileSystem].options, image, point]);
    this.#mounts.push(point);
    return point;
  }

  unmount(point: string): void {
    execFileSync('umount', [point]);
    this.#mounts.splice(this.#mounts.indexOf(point), 1);
  }

  /** Keeps an image beyond `tearDown`. */
  keep(image: string): string {
    const path = `${this.directory}.img`;
    execFileSync('cp', ['--sparse=always', image, path]);
    return path;
  }

  tearDown(): void {
    // Lazily, since the loop device of an image lets go of the shelf a moment after its own unmounting.
    for (const point of this.#mounts.splice(0).reverse()) execFileSync('umount', ['--lazy', point]);
    fs.rmSync(this.directory, { recursive: true });
  }

  #newName(directory: string): string {
    return join(directory, String(++this.#names));
  }
}

function format(fileSystem: FileSystem, image: string, bytes: number): string {
  const [command, ...options] = FILE_SYSTEMS[fileSystem].make;
  fs.writeFileSync(image, '');
  fs.truncateSync(image, bytes);
  execFileSync(command, [...options, image]);
  return image;
}

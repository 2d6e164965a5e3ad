import fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { promisify } from 'node:util';
import type { DiskFile } from '../disk.js';
import { succeeds } from '../files.js';
import { NodeFile, nodeDisk } from '../node-disk.js';
import type { Volume } from './volume.js';

/** From libuv's uv/win.h. Node passes them on, but does not export them. */
const UV_FS_O_TEMPORARY = 0x40;
const UV_FS_O_EXLOCK = 0x1000_0000;
const { O_CREAT, O_RDWR, O_TRUNC } = fs.constants;

export const nodeVolume: Volume = {
  // In `checkWritable`, libuv does not consult access control lists. A missing permission shows at the lock file.
  ...nodeDisk,
  open: (path) => openToWrite(path, 0),
  create: (path) => openToWrite(path, O_CREAT | O_TRUNC),
  openExclusive: (path) => openToWrite(path, O_CREAT | UV_FS_O_EXLOCK),
  openTemporary: (path) => openToWrite(path, O_CREAT | UV_FS_O_TEMPORARY),
  // It fails if another process has opened the file since.
  tryRemoveNow: (path) => void succeeds(() => fs.unlinkSync(path)),

  // To create the root of a drive fails with EPERM, and not with EEXIST.
  makeDirectory: async (directory) => (isRoot(directory) ? undefined : nodeDisk.makeDirectory(directory)),
  identifyNow(directory) {
    const { dev, ino } = fs.statSync(directory, { bigint: true });
    // Some network and cloud drives give all files the id 0, and ReFS gives -1 for an id that needs more than 64 bits.
    return ino === 0n || BigInt.asIntN(64, ino) === -1n ? fs.realpathSync.native(directory) : `${dev}:${ino}`;
  },
  pause: (ms) => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms),
};

async function openToWrite(path: string, flags: number): Promise<DiskFile> {
  return new NodeFile(await promisify(fs.open)(path, O_RDWR | flags));
}

function isRoot(directory: string): boolean {
  return dirname(resolve(directory)) === resolve(directory);
}

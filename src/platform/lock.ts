import fs from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { SpoolError, describeThrown } from '../model/errors.js';
import { LOCK_NAME, createFile } from './access.js';
import type { Lock, LockMode } from './disk.js';
import { systemCode } from './files.js';

interface Addon {
  flockSync(fd: number, operation: 'exnb' | 'shnb'): void;
}

/** These have open(2) take the flock itself. Node does not export them; their values are the same on all of these systems. */
const O_SHLOCK = 0x10;
const O_EXLOCK = 0x20;
const SYSTEMS_WITH_O_EXLOCK: readonly NodeJS.Platform[] = ['darwin', 'freebsd', 'netbsd', 'openbsd'];

/** Null once it is known to be unusable. */
let addon: Addon | null | undefined;

/**
 * Takes flock(2) on the directory and on a file in it. The file alone would not do, since deleting it admits a second
 * holder. Nor would the directory, since NFS locks a directory only against processes on the same host.
 */
export async function tryLock(directory: string, mode: LockMode = 'exclusive'): Promise<Lock | undefined> {
  const { O_RDONLY, O_DIRECTORY } = fs.constants;
  const fd = await lockOpened((flags) => fs.openSync(directory, O_RDONLY | O_DIRECTORY | flags), mode, directory);
  if (fd === undefined) return undefined;
  try {
    const fileFd = await lockOpened((flags) => openLockFile(join(directory, LOCK_NAME), mode, flags), mode, directory);
    if (fileFd !== undefined) return heldBy([fd, fileFd], directory);
  } catch (error) {
    if (mode === 'shared' && systemCode(error) === 'ENOENT') return heldBy([fd], directory);
    fs.closeSync(fd);
    throw error;
  }
  fs.closeSync(fd);
  return undefined;
}

export async function tryLockFile(path: string): Promise<Lock | undefined> {
  const fd = await lockOpened((flags) => openLockFile(path, 'exclusive', flags), 'exclusive', path);
  return fd === undefined ? undefined : heldBy([fd], path);
}

export async function isFileLocked(path: string): Promise<boolean> {
  try {
    const fd = await lockOpened((flags) => openLockFile(path, 'shared', flags), 'shared', path);
    if (fd !== undefined) fs.closeSync(fd);
    return fd === undefined;
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return false;
    throw error;
  }
}

/** NFS grants an exclusive lock only on a file that is open for writing. */
async function openLockFile(path: string, mode: LockMode, flags: number): Promise<number> {
  const { O_RDONLY, O_RDWR, O_NOFOLLOW } = fs.constants;
  try {
    return fs.openSync(path, (mode === 'shared' ? O_RDONLY : O_RDWR) | O_NOFOLLOW | flags);
  } catch (error) {
    if (mode === 'shared' || systemCode(error) !== 'ENOENT') throw error;
    return createFile(path, O_RDWR | flags);
  }
}

/**
 * Resolves with a descriptor that holds the lock, unless another does. It is a raw one, which garbage collection leaves
 * alone and Node closes when the worker thread that opened it ends.
 */
async function lockOpened(
  open: (flags: number) => number | Promise<number>,
  mode: LockMode,
  directory: string,
): Promise<number | undefined> {
  if (SYSTEMS_WITH_O_EXLOCK.includes(process.platform)) {
    try {
      return await open((mode === 'shared' ? O_SHLOCK : O_EXLOCK) | fs.constants.O_NONBLOCK);
    } catch (error) {
      if (isContention(error)) return undefined;
      throw systemCode(error) === 'ENOTSUP' ? refusedByFileSystem(directory, error) : error;
    }
  }

  const fd = await open(0);
  let locked = false;
  try {
    const loaded = loadAddon();
    locked = loaded ? lockByAddon(loaded, fd, mode, directory) : await lockByCommand(fd, mode, directory);
    return locked ? fd : undefined;
  } finally {
    if (!locked) fs.closeSync(fd);
  }
}

/** The first of `fds` is that of `directory`, which may also be a file. */
function heldBy(fds: readonly number[], directory: string): Lock {
  let held = true;
  return {
    hasMoved() {
      try {
        const [locked, found] = [fs.fstatSync(fds[0], { bigint: true }), fs.statSync(directory, { bigint: true })];
        return locked.ino !== found.ino || locked.dev !== found.dev;
      } catch (error) {
        return systemCode(error) === 'ENOENT' || systemCode(error) === 'ENOTDIR';
      }
    },
    release() {
      // By a second call, the number may belong to another file.
      if (!held) return;
      held = false;
      for (const fd of fds.toReversed()) fs.closeSync(fd);
    },
  };
}

function loadAddon(): Addon | null {
  if (addon !== undefined) return addon;
  try {
    // Once a worker that loaded fs-ext has exited, loading it in another kills the process.
    addon = isMainThread ? (createRequire(import.meta.url)('fs-ext') as Addon) : null;
  } catch {
    // It is optional, and is left unbuilt without a compiler or with --ignore-scripts.
    addon = null;
  }
  return addon;
}

function lockByAddon(loaded: Addon, fd: number, mode: LockMode, directory: string): boolean {
  try {
    loaded.flockSync(fd, mode === 'shared' ? 'shnb' : 'exnb');
    return true;
  } catch (error) {
    if (isContention(error)) return false;
    throw refusedByFileSystem(directory, error);
  }
}

/** A flock belongs to the open file, which the child shares, so it stays with `fd` after the child exits. */
async function lockByCommand(fd: number, mode: LockMode, directory: string): Promise<boolean> {
  const { spawn } = await import('node:child_process');
  return new Promise((resolve, reject) => {
    const child = spawn('flock', [mode === 'shared' ? '-sn' : '-xn', '3'], { stdio: ['ignore', 'ignore', 'pipe', fd] });
    let complaint = '';
    child.on('error', (error) => reject(systemCode(error) === 'ENOENT' ? noWayToLock(directory, error) : error));
    child.stderr?.setEncoding('utf8').on('data', (text: string) => (complaint += text));
    child.on('close', (status, signal) => {
      if (status === 0) resolve(true);
      // BusyBox exits with 1 on errors too, but is silent only when the lock is taken.
      else if (status === 1 && !complaint.includes('flock:')) resolve(false);
      else if (signal) reject(new SpoolError('IO_FAILED', `Cannot lock ${directory}: flock was ended by ${signal}.`));
      else reject(refusedByFileSystem(directory, new Error(complaint.trim() || `flock exited with ${status}`)));
    });
  });
}

function noWayToLock(directory: string, cause: unknown): SpoolError {
  const [reason, remedy] = isMainThread
    ? ['the fs-ext addon is not built', 'build the addon with `npm rebuild fs-ext`']
    : ['a worker thread cannot use the fs-ext addon', 'open the store on the main thread'];
  return new SpoolError(
    'UNSUPPORTED',
    `Cannot lock ${directory}: ${reason}, and there is no flock command on the PATH. Install util-linux, or ${remedy}.`,
    { cause },
  );
}

function refusedByFileSystem(directory: string, cause: unknown): SpoolError {
  return new SpoolError(
    'UNSUPPORTED',
    `Cannot lock ${directory} (${describeThrown(cause)}). Keep the store on a local file system that supports flock.`,
    { cause },
  );
}

function isContention(error: unknown): boolean {
  return systemCode(error) === 'EAGAIN' || systemCode(error) === 'EWOULDBLOCK';
}

import fs from 'node:fs';
import { createRequire } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import { describeThrown, SpoolError } from '../model/errors.js';
import type { Lock } from './disk.js';

interface Addon {
  flockSync(fd: number, operation: 'exnb'): void;
}

/** Has open(2) take the flock itself. Node does not export it; the value is the same on all of these systems. */
const O_EXLOCK = 0x20;
const SYSTEMS_WITH_O_EXLOCK: readonly NodeJS.Platform[] = ['darwin', 'freebsd', 'netbsd', 'openbsd'];

/** Null once it is known to be unusable. */
let addon: Addon | null | undefined;

/**
 * Takes flock(2) on the directory itself: a lock file could be deleted, which admits a second holder, and could not
 * be created in a read-only directory. The descriptor is a raw one, which garbage collection leaves alone and Node
 * closes when the worker thread that opened it ends.
 */
export async function tryLock(directory: string): Promise<Lock | undefined> {
  const flags = fs.constants.O_RDONLY | fs.constants.O_DIRECTORY;
  if (SYSTEMS_WITH_O_EXLOCK.includes(process.platform)) {
    try {
      return heldBy(fs.openSync(directory, flags | O_EXLOCK | fs.constants.O_NONBLOCK), directory);
    } catch (error) {
      if (isContention(error)) return undefined;
      throw codeOf(error) === 'ENOTSUP' ? refusedByFileSystem(directory, error) : error;
    }
  }

  const fd = fs.openSync(directory, flags);
  let locked = false;
  try {
    const loaded = loadAddon();
    locked = loaded ? lockByAddon(loaded, fd, directory) : await lockByCommand(fd, directory);
    return locked ? heldBy(fd, directory) : undefined;
  } finally {
    if (!locked) fs.closeSync(fd);
  }
}

function heldBy(fd: number, directory: string): Lock {
  let held = true;
  return {
    hasMoved() {
      try {
        const [locked, found] = [fs.fstatSync(fd, { bigint: true }), fs.statSync(directory, { bigint: true })];
        return locked.ino !== found.ino || locked.dev !== found.dev;
      } catch (error) {
        return codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR';
      }
    },
    release() {
      // By a second call, the number may belong to another file.
      if (!held) return;
      held = false;
      fs.closeSync(fd);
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

function lockByAddon(loaded: Addon, fd: number, directory: string): boolean {
  try {
    loaded.flockSync(fd, 'exnb');
    return true;
  } catch (error) {
    if (isContention(error)) return false;
    throw refusedByFileSystem(directory, error);
  }
}

/** A flock belongs to the open file, which the child shares, so it stays with `fd` after the child exits. */
async function lockByCommand(fd: number, directory: string): Promise<boolean> {
  const { spawn } = await import('node:child_process');
  return new Promise((resolve, reject) => {
    const child = spawn('flock', ['-xn', '3'], { stdio: ['ignore', 'ignore', 'pipe', fd] });
    let complaint = '';
    child.on('error', (error) => reject(codeOf(error) === 'ENOENT' ? noWayToLock(directory, error) : error));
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
  return codeOf(error) === 'EAGAIN' || codeOf(error) === 'EWOULDBLOCK';
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code;
}

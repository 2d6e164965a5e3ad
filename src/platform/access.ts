import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { succeeds } from './files.js';

// Who may use a store is set by the modes and owners of its directory and files. Whoever writes there, or makes a copy,
// keeps them: otherwise one command under sudo would lock a service out of its store, or show its messages to everyone.

export const LOCK_NAME = 'lock';

const { O_RDONLY, O_RDWR, O_CREAT, O_NOFOLLOW, O_DIRECTORY } = fs.constants;

interface Access {
  /** Undefined if only the umask decides. */
  readonly mode: number | undefined;
  readonly uid: number;
  readonly gid: number;
}

/** Opens `path` with `flags`, and creates it like the files beside it if it is missing. Returns its descriptor. */
export async function createFile(path: string, flags: number): Promise<number> {
  const access = accessOfFiles(dirname(path));
  // Following a link, root would give away whatever file that names.
  const fd = await promisify(fs.open)(path, flags | O_CREAT | O_NOFOLLOW, access.mode);
  if (process.geteuid?.() === 0 && (access.uid !== 0 || access.gid !== 0)) apply(fd, access);
  return fd;
}

/** See `Disk.copyAccess`. */
export async function copyAccess(from: string, to: string, isNew: boolean): Promise<void> {
  const { mode, uid, gid } = fs.statSync(from);
  const files = accessOfFiles(from);
  let fileMode = files.mode ?? 0o600;
  withDescriptor(fs.openSync(to, O_RDONLY | O_DIRECTORY), (fd) => {
    const wanted = (isNew ? mode : mode & fs.fstatSync(fd).mode) | 0o700;
    // Only its owner can close a directory. The files then keep out those whom the original's directory did.
    if (!apply(fd, { mode: wanted & 0o7777, uid, gid })) fileMode &= 0o600 | ((mode & 0o011) * 6);
  });
  withDescriptor(fs.openSync(join(to, LOCK_NAME), O_RDWR | O_NOFOLLOW), (fd) =>
    apply(fd, { ...files, mode: fileMode }),
  );
}

/** The lock file is the model for all others. Where it is missing, the first file is the model for it. */
function accessOfFiles(directory: string): Access {
  const statOf = (name: string): fs.Stats | undefined => fs.lstatSync(join(directory, name), { throwIfNoEntry: false });
  const firstFile = (): fs.Stats | undefined => {
    const name = fs
      .readdirSync(directory)
      .sort()
      .find((other) => other[0] !== '.' && statOf(other)?.isFile());
    return name === undefined ? undefined : statOf(name);
  };
  const model = statOf(LOCK_NAME) ?? firstFile();
  const { uid, gid } = model !== undefined && model.uid !== 0 ? model : fs.statSync(directory);
  return { mode: model && (model.mode & 0o666) | 0o600, uid, gid };
}

/** As far as this process and the file system allow. Returns whether the mode was set. */
function apply(fd: number, { mode, uid, gid }: Access): boolean {
  const hasGroup = succeeds(() => fs.fchownSync(fd, uid, gid)) || succeeds(() => fs.fchownSync(fd, -1, gid));
  if (mode === undefined) return false;
  // Another group gets no more than everyone does.
  return succeeds(() => fs.fchmodSync(fd, hasGroup ? mode : mode & (~0o070 | (mode << 3))));
}

export function withDescriptor<T>(fd: number, use: (fd: number) => T): T {
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

import { constants } from 'node:os';
import { SpoolError, describeThrown, hasCode, ignore } from '../model/errors.js';
import type { Disk, DiskFile, FileWriter } from './disk.js';

/** By number. EUCLEAN is what Linux reports for a damaged file system, and Node does not list it. */
const ERROR_NAMES: ReadonlyMap<number, string> = new Map(
  Object.entries({ EUCLEAN: 117, ...constants.errno }).map(([name, number]) => [number, name]),
);

/**
 * The name of a system error. Node has none for some, such as EDQUOT: their `code` is 'UNKNOWN' after a blocking call
 * and 'Unknown system error -122' in a callback, so only `errno` tells.
 */
export function systemCode(error: unknown): string | undefined {
  if (error instanceof SpoolError) return undefined;
  const { code, errno = 0 } = (error ?? {}) as NodeJS.ErrnoException;
  return /^unknown/i.test(code ?? '') ? (ERROR_NAMES.get(-errno) ?? `E${-errno}`) : code;
}

export function isNoRoom(error: unknown): boolean {
  const code = systemCode(error);
  return code === 'ENOSPC' || code === 'EDQUOT' || code === 'EFBIG' || hasCode(error, 'STORE_FULL');
}

/**
 * Whether a call was refused, and so changed nothing. On Windows, a virus scanner that has the file open for a moment
 * causes the same errors as a missing permission, and only trying again tells them apart.
 */
export function isRefusal(error: unknown): boolean {
  const code = systemCode(error);
  return code === 'EPERM' || code === 'EBUSY' || code === 'EACCES';
}

/** For `catch`: swallows a full disk, and throws any other error again. */
export function ignoreNoRoom(error: unknown): undefined {
  if (!isNoRoom(error)) throw error;
}

/** Undefined if `use` meets a file that does not exist. */
export function unlessMissing<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** For a call whose failure does no harm. */
export function succeeds(call: () => void): boolean {
  try {
    call();
    return true;
  } catch {
    return false;
  }
}

const PERMISSION_ADVICE =
  "Node's permission model disables fsync, which a store needs. Run the store in a process without that model.";

/** Whether Node's permission model has refused the call. */
function isDenied(error: unknown): boolean {
  return systemCode(error) === 'ERR_ACCESS_DENIED';
}

/** Gives a system error its code. `doing` completes "Could not ...". */
export function toSpoolError(error: unknown, doing: string): SpoolError {
  if (error instanceof SpoolError) return error;
  const message = `Could not ${doing}: ${describeThrown(error)}`;
  if (isDenied(error)) return new SpoolError('UNSUPPORTED', `${message}. ${PERMISSION_ADVICE}`, { cause: error });
  return new SpoolError(isNoRoom(error) ? 'STORE_FULL' : 'IO_FAILED', message, { cause: error });
}

/** After one of these, what the page cache shows may never reach the disk, so the store must stop. */
export class SyncFailure extends SpoolError {
  constructor(path: string, cause: unknown) {
    const advice = isDenied(cause)
      ? PERMISSION_ADVICE
      : 'Writes in progress may or may not be stored. Check the disk, then reopen the store.';
    const message = `Could not sync ${path}: ${describeThrown(cause).replace(/\.$/, '')}. ${advice}`;
    super(isDenied(cause) ? 'UNSUPPORTED' : 'IO_FAILED', message, { cause });
  }
}

export async function syncFile(file: DiskFile, path: string): Promise<void> {
  try {
    await file.sync();
  } catch (error) {
    throw new SyncFailure(path, error);
  }
}

export async function syncDirectory(disk: Disk, directory: string): Promise<void> {
  try {
    await disk.syncDirectory(directory);
  } catch (error) {
    // Without a descriptor the sync never began, and so can be tried again.
    throw systemCode(error) === 'EMFILE' || systemCode(error) === 'ENFILE' ? error : new SyncFailure(directory, error);
  }
}

export async function writeAll(file: FileWriter, source: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < source.length;) done += await file.write(source.subarray(done), position + done);
}

export function writeAllNow(file: FileWriter, source: Uint8Array, position: number): void {
  let done = file.writeNow(source, position);
  while (done < source.length) done += file.writeNow(source.subarray(done), position + done);
}

type FileFiller = (file: DiskFile) => Promise<void>;

/** Creates or replaces a file and syncs it, but not its name. After a failure the file is removed. */
export async function writeFile(disk: Disk, path: string, content: Buffer | FileFiller): Promise<void> {
  const file = await disk.create(path);
  try {
    await (typeof content === 'function' ? content(file) : writeAll(file, content, 0));
    await syncFile(file, path);
  } catch (error) {
    file.close();
    // The first error is the one to report, and the next open removes what is left over.
    await disk.remove(path).catch(ignore);
    throw error;
  }
  file.close();
}

export function withFile<T>(disk: Disk, path: string, use: (file: DiskFile) => T): T {
  return useAndClose(disk.openToRead(path), use);
}

export function fileSize(disk: Disk, path: string): number {
  return withFile(disk, path, (file) => file.size());
}

export function useAndClose<T>(file: DiskFile, use: (file: DiskFile) => T): T {
  try {
    return use(file);
  } finally {
    file.close();
  }
}

/** As `useAndClose`, for asynchronous work. */
export async function closeAfter<T>(file: DiskFile, use: (file: DiskFile) => Promise<T>): Promise<T> {
  try {
    return await use(file);
  } finally {
    file.close();
  }
}

/** Up to `length` bytes: fewer at the end of the file. */
export function readBytes(file: DiskFile, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, file.read(bytes, position));
}

const COPY_STEP_BYTES = 2 ** 20;

/** Copies the bytes from `start` to `end`, or to the end of `source`, to `position` in `target`. */
export async function copyRange(
  source: DiskFile,
  start: number,
  end: number,
  target: DiskFile,
  position: number,
): Promise<void> {
  const step = Buffer.allocUnsafe(Math.min(COPY_STEP_BYTES, end - start));
  for (let at = start, length; at < end && (length = source.read(step.subarray(0, end - at), at)) > 0; at += length) {
    await writeAll(target, step.subarray(0, length), position + at - start);
  }
}

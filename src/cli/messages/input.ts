import fs from 'node:fs';
import { Socket } from 'node:net';
import { PassThrough, type Readable, pipeline } from 'node:stream';
import { SpoolError, describeThrown, ignore } from '../../model/errors.js';
import { systemCode } from '../../platform/files.js';

const STDIN = 0;
/** Each read becomes at least one sync, so reads are large. */
const READ_BYTES = 2 ** 20;

export interface Input {
  readonly stream: Readable;
  /** 0 where it is not known. */
  readonly bytes: number;
}

/** Opens a file, or stdin for none or '-'. */
export function openInput(file: string = '-'): Input {
  try {
    const fd = file === '-' ? STDIN : fs.openSync(file, 'r');
    const stats = fs.fstatSync(fd);
    if (stats.isDirectory()) throw new Error('it is a directory');
    if (!stats.isFile() && fd === STDIN) return { stream: readAhead(process.stdin), bytes: 0 };
    // A read that waits on the thread pool cannot be interrupted, but one on a socket can.
    if (stats.isFIFO()) return { stream: readAhead(new Socket({ fd, writable: false })), bytes: 0 };
    return { stream: fs.createReadStream(file, { fd, highWaterMark: READ_BYTES }), bytes: stats.size };
  } catch (error) {
    const code = systemCode(error) === 'ENOENT' ? 'NOT_FOUND' : 'IO_FAILED';
    const name = file === '-' ? 'standard input' : file;
    throw new SpoolError(code, `Could not read ${name}: ${describeThrown(error)}`, { cause: error });
  }
}

/** Gathers what a pipe delivers while a batch is being stored, and holds nothing back when the pipe is slow. */
function readAhead(source: Readable): Readable {
  return pipeline(source, new PassThrough({ highWaterMark: READ_BYTES }), ignore);
}

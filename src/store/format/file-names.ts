import { parseSegmentName } from '../../journal/format/segment.js';
import { BALLAST_NAME } from '../../journal/write/ballast.js';
import { RECYCLED_NAME } from '../../journal/write/segment-recycler.js';
import { LOCK_NAME } from '../../platform/access.js';
import { PIPE_FILE_NAME, SOCKET_NAME, SOCKET_TEMP_NAME } from '../../platform/local-ipc.js';

export const CHECKPOINT_NAMES = ['checkpoint-a', 'checkpoint-b'] as const;
export const CHECKPOINT_TEMP_NAME = 'checkpoint.tmp';
/** Keeps the `replica` option. */
export const REPLICA_NAME = 'replica';
export const REPLICA_TEMP_NAME = 'replica.tmp';
/** Exists while a restore replaces the store's files. Until then, the files that it downloads have the suffix. */
export const RESTORING_NAME = 'restoring';
export const STAGED_SUFFIX = '.restored';

/** What a file system, a file manager, version control, locking or sharing puts into a directory that is otherwise empty. */
const IGNORED_NAMES = new Set([
  'lost+found',
  '.DS_Store',
  '.fseventsd',
  '.Spotlight-V100',
  '.Trashes',
  'desktop.ini',
  'Thumbs.db',
  '$RECYCLE.BIN',
  'System Volume Information',
  '.gitkeep',
  '.keep',
  '.gitignore',
  LOCK_NAME,
  SOCKET_NAME,
  SOCKET_TEMP_NAME,
  PIPE_FILE_NAME,
]);

export type FileKind =
  'segment' | 'index' | 'checkpoint' | 'temporary' | 'reserve' | 'torn' | 'replica' | 'ignored' | 'foreign';

/** The file that an attached connection keeps locked for as long as it lives. */
export function memberLockName(member: string): string {
  return `share.${member}.lock`;
}

/** The file in which a holder that closes leaves its last answers to an attached connection. */
export function memberAnswersName(member: string): string {
  return `share.${member}.answers`;
}

/** The member that a file belongs to, if any. */
export function memberOfFile(name: string): string | undefined {
  return /^share\.([0-9a-f]{32})\.(?:lock|answers)$/.exec(name)?.[1];
}

export function kindOfFile(name: string): FileKind {
  if (parseSegmentName(name) !== undefined) return 'segment';
  if (parseSegmentName(name.replace(/\.idx$/, '.seg')) !== undefined) return 'index';
  if (CHECKPOINT_NAMES.some((copy) => copy === name)) return 'checkpoint';
  if (name === CHECKPOINT_TEMP_NAME || name === RECYCLED_NAME) return 'temporary';
  if (name === REPLICA_TEMP_NAME || name === RESTORING_NAME || isStaged(name)) return 'temporary';
  if (name === REPLICA_NAME) return 'replica';
  if (name === BALLAST_NAME) return 'reserve';
  if (/^\d{10}-\d{10}\.torn$/.test(name)) return 'torn';
  return IGNORED_NAMES.has(name) || memberOfFile(name) !== undefined ? 'ignored' : 'foreign';
}

export function isStaged(name: string): boolean {
  return (
    name.endsWith(STAGED_SUFFIX) && ['segment', 'index'].includes(kindOfFile(name.slice(0, -STAGED_SUFFIX.length)))
  );
}

/** The file that keeps what was cut from a segment at `position`. These names sort by age. */
export function tornName(segmentNumber: number, position: number): string {
  return `${String(segmentNumber).padStart(10, '0')}-${String(position).padStart(10, '0')}.torn`;
}

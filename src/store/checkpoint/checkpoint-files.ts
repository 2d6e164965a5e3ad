import { join } from 'node:path';
import { type Corruption, corrupt } from '../../journal/format/corruption.js';
import { hasCode } from '../../model/errors.js';
import type { Disk } from '../../platform/disk.js';
import { readBytes, syncDirectory, systemCode, withFile, writeFile } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { CHECKPOINT_NAMES, CHECKPOINT_TEMP_NAME } from '../format/file-names.js';
import { type Checkpoint, decodeSections } from './checkpoint.js';

/** Replaces both copies, each atomically. They are durable when this resolves. */
export async function writeCheckpoint(disk: Disk, directory: string, bytes: Buffer): Promise<void> {
  const temporaryPath = join(directory, CHECKPOINT_TEMP_NAME);
  for (const name of CHECKPOINT_NAMES) {
    await writeFile(disk, temporaryPath, bytes);
    await disk.rename(temporaryPath, join(directory, name));
    await syncDirectory(disk, directory);
  }
}

export interface CheckpointCopies {
  /** The newest copy that is intact. */
  readonly checkpoint: Checkpoint | undefined;
  readonly bytes: number;
  /** Whether both copies are intact and the same. */
  readonly agree: boolean;
  readonly damage: Corruption[];
}

export async function readCheckpoints({ disk, clock }: Platform, directory: string): Promise<CheckpointCopies> {
  const damage: Corruption[] = [];
  let newest: { checkpoint: Checkpoint; bytes: Buffer } | undefined;
  let agree = false;
  for (const name of CHECKPOINT_NAMES) {
    const path = join(directory, name);
    try {
      const bytes = withFile(disk, path, (file) => readBytes(file, 0, file.size()));
      agree = newest?.bytes.equals(bytes) ?? false;
      if (agree) continue;
      const checkpoint = await new TimeSlice(clock).run(decodeSections(bytes, path));
      if (newest === undefined || checkpoint.sequence > newest.checkpoint.sequence) newest = { checkpoint, bytes };
    } catch (error) {
      if (systemCode(error) === 'ENOENT') damage.push(corrupt(path, 0, 'the file is missing'));
      else if (hasCode(error, 'CORRUPT')) damage.push(error as Corruption);
      else throw error;
    }
  }
  return { checkpoint: newest?.checkpoint, bytes: newest?.bytes.length ?? 0, agree, damage };
}

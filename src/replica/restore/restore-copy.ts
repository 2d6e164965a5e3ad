import { join } from 'node:path';
import { STORE_ID_BYTES, encodeSegmentHeader } from '../../journal/format/segment.js';
import { SpoolError, hasCode, ignore } from '../../model/errors.js';
import type { Progress, ReplicaOptions } from '../../model/options.js';
import { closeAfter, syncFile, toSpoolError, writeAll } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { writeCheckpoint } from '../../store/checkpoint/checkpoint-files.js';
import { decodeCheckpoint } from '../../store/checkpoint/checkpoint.js';
import { encodeCheckpointOfCopy, writeCopy } from '../../store/copy.js';
import { lockDirectory } from '../../store/directory.js';
import { REPLICA_NAME, RESTORING_NAME, isStaged } from '../../store/format/file-names.js';
import { Recovery } from '../../store/recovery/recovery.js';
import { BucketClient } from '../bucket/bucket-client.js';
import { readHead, readHeadAfter } from '../bucket/log-reader.js';
import type { LogHeader } from '../format/log-object.js';
import { Download, type DownloadedStore } from './download.js';
import { Staging } from './staging.js';

/**
 * Makes a copy of the replica in `target`, which must be new or empty. As with a backup, the copy has a new id and no
 * replica. It only reads the bucket, and the holder may go on meanwhile. Resolves with the replica's status.
 */
export async function restoreCopy(
  platform: Platform,
  replica: ReplicaOptions,
  target: string,
  onProgress?: (progress: Progress) => void,
): Promise<LogHeader['status']> {
  const client = await BucketClient.open(platform, replica);
  const staging = new Staging(platform, target);
  try {
    const head = await readHead(client);
    if (head?.contents === undefined) throw noReplica(client.url);
    await clearInterrupted(platform, target, staging);
    await writeCopy(platform, target, target, async () => {
      try {
        const { names, checkpoint } = await downloadNewest(client, new Download(client, staging, onProgress), head);
        await staging.install(names, () => giveNewId(platform, target, names, checkpoint, client.url));
      } finally {
        await staging.clear().catch(ignore);
      }
    });
    return head.status;
  } catch (error) {
    throw toSpoolError(error, `restore to ${target}`);
  } finally {
    client.stop(new SpoolError('CLOSED', 'The restore has ended.'));
  }
}

export function noReplica(url: string): SpoolError {
  return new SpoolError('NOT_FOUND', `There is no store in ${url}.`);
}

/** A store that was restoring itself is left alone. */
async function clearInterrupted({ disk, clock }: Platform, target: string, staging: Staging): Promise<void> {
  const names = await disk.list(target).catch((): string[] => []);
  if (names.includes(REPLICA_NAME)) return;
  if (!names.some((name) => name === RESTORING_NAME || isStaged(name))) return;
  const lock = await lockDirectory(disk, clock, target, 0);
  await staging.clear().finally(() => lock.release());
}

/** The holder may name a newer base meanwhile, and delete what this reader still needs. */
async function downloadNewest(client: BucketClient, download: Download, first: LogHeader): Promise<DownloadedStore> {
  for (let { number, contents } = first; contents !== undefined;) {
    try {
      return await download.run(number, contents);
    } catch (error) {
      const newer = hasCode(error, 'CORRUPT') ? await readHeadAfter(client, number) : undefined;
      if (newer === undefined || newer.contents?.base.key === contents.base.key) throw error;
      ({ number, contents } = newer);
    }
  }
  throw noReplica(client.url);
}

async function giveNewId(
  platform: Platform,
  target: string,
  names: readonly string[],
  checkpoint: Buffer,
  url: string,
): Promise<void> {
  const { disk, clock } = platform;
  const { state } = decodeCheckpoint(checkpoint, `the checkpoint in ${url}`);
  await new Recovery(platform, target, state).run(names);
  const storeId = platform.randomBytes(STORE_ID_BYTES).toString('hex');
  for (const { segment } of state.segments) {
    const path = join(target, segment.name);
    await closeAfter(await disk.open(path), async (file) => {
      await writeAll(file, encodeSegmentHeader(segment, storeId), 0);
      await syncFile(file, path);
    });
  }
  await writeCheckpoint(disk, target, await encodeCheckpointOfCopy(state, storeId, clock));
}

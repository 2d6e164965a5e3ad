import { FORMAT_VERSION } from '../journal/format/segment.js';
import { ignoreNoRoom } from '../platform/files.js';
import { CRASH_KEY } from './api/commands.js';
import { Durability, type MessageStore } from './api/message-store.js';
import { WriteBatch } from './api/write-batch.js';
import type { StoreParts } from './parts.js';
import { removeLeftoverFiles } from './recovery/leftover-files.js';

/** Makes the writes that must follow recovery, before any other. On a full disk it skips what can wait. */
export async function startUp(store: MessageStore, parts: StoreParts, needsCheckpoint: boolean): Promise<void> {
  const { platform, directory, state, journal, ballast, checkpointer, scheduler } = parts;
  if (store.isReadOnly) {
    await scheduler.stop();
    return recordCrash(store);
  }
  // This is the whole upgrade. Old segments are read as they are, and an earlier release refuses the new segment.
  if (state.open.segment.version < FORMAT_VERSION) await journal.roll();
  const cleanUp = async (): Promise<void> => {
    if (needsCheckpoint) {
      await checkpointer.writeIndexes();
      await checkpointer.checkpoint(false);
    }
    await removeLeftoverFiles(platform.disk, directory, state);
  };
  await scheduler.runExclusively(cleanUp).catch(ignoreNoRoom);
  await recordCrash(store);
  await scheduler.runExclusively(() => ballast.restore()).catch(ignoreNoRoom);
}

async function recordCrash(store: MessageStore): Promise<void> {
  if (store.recovery.clean) return;
  const batch = new WriteBatch().command({ op: 'recovered', time: store.steadyClock.now() });
  if (!store.isReadOnly) batch.command({ op: 'memo', key: CRASH_KEY, value: `${store.clock.now()}` });
  await store.commit(batch, Durability.synced);
}

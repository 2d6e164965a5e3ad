import { Segment } from '../journal/format/segment.js';
import { Deferred } from '../util/deferred.js';
import { encodeCheckpoint } from './checkpoint/checkpoint.js';
import type { StoreParts } from './parts.js';

/** The files of a store at one moment, and a checkpoint of that moment. */
export interface Snapshot {
  /** Copies, whose sizes no longer change. The last is the open segment. */
  readonly segments: readonly { readonly segment: Segment; readonly indexBytes: number }[];
  readonly checkpoint: Buffer;
}

/** Writes wait until `encode` has made the checkpoint. Requires: it runs within `scheduler.runExclusively`. */
export function freeze({ state, journal }: StoreParts, encode: () => Promise<Buffer>): Promise<Snapshot> {
  return journal.withWritesPaused(async () => ({
    // The open segment keeps growing, so its size is copied now.
    segments: state.segments.map(({ segment: { number, generation, salt, size, version }, indexBytes }) => ({
      segment: Object.assign(new Segment(number, generation, salt, size), { version }),
      indexBytes,
    })),
    checkpoint: await encode(),
  }));
}

/** Runs `task` while no file is deleted. */
export function holdFiles({ obsolete, scheduler }: StoreParts, task: () => Promise<void>): Promise<void> {
  return obsolete.hold(task).finally(() => scheduler.request('busy'));
}

/** See `ReplicatedStore.withSnapshot`. */
export async function withSnapshot(
  parts: StoreParts,
  onFreeze: () => void,
  use: (snapshot: Snapshot) => Promise<void>,
): Promise<void> {
  const used = new Deferred();
  try {
    const snapshot = await parts.scheduler.runExclusively(() => {
      // A hold that began before this turn would cut short the compaction pass ahead of it.
      void holdFiles(parts, () => used.promise);
      return freeze(parts, () => {
        onFreeze();
        // It is never clean, so whoever restores it skips offsets as after a crash.
        return encodeCheckpoint(parts.state, { sequence: 0, clean: false }, parts.platform.clock);
      });
    });
    await use(snapshot);
  } finally {
    used.resolve();
  }
}

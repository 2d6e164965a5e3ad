import { Segment } from '../journal/format/segment.js';
import type { Journal } from '../journal/journal.js';
import { Deferred } from '../util/deferred.js';
import type { ObsoleteFiles } from './checkpoint/obsolete-files.js';
import type { CompactionScheduler } from './compaction/compaction-scheduler.js';
import type { StoreState } from './state/store-state.js';

/** The files of a store at one moment, and a checkpoint of that moment. */
export interface Snapshot {
  /** Copies, whose sizes no longer change. The last is the open segment. */
  readonly segments: readonly { readonly segment: Segment; readonly indexBytes: number }[];
  readonly checkpoint: Buffer;
}

/** Takes the snapshots of an open store, for backups and for the replica. */
export class Snapshots {
  readonly #state: StoreState;
  readonly #journal: Journal;
  readonly #obsolete: ObsoleteFiles;
  readonly #scheduler: CompactionScheduler;

  constructor(state: StoreState, journal: Journal, obsolete: ObsoleteFiles, scheduler: CompactionScheduler) {
    this.#state = state;
    this.#journal = journal;
    this.#obsolete = obsolete;
    this.#scheduler = scheduler;
  }

  /** Writes wait until `encode` has made the checkpoint. No file is deleted until `use` ends. */
  async take(
    encode: (state: StoreState) => Promise<Buffer>,
    use: (snapshot: Snapshot) => Promise<void>,
  ): Promise<void> {
    const used = new Deferred();
    const freeze = async (): Promise<Snapshot> => ({
      // The open segment keeps growing, so its size is copied now.
      segments: this.#state.segments.map(({ segment: { number, generation, salt, size, version }, indexBytes }) => ({
        segment: Object.assign(new Segment(number, generation, salt, size), { version }),
        indexBytes,
      })),
      checkpoint: await encode(this.#state),
    });
    try {
      const snapshot = await this.#scheduler.runExclusively(() => {
        // A hold that began before this turn would cut short the compaction pass ahead of it.
        void this.#obsolete.hold(() => used.promise).then(() => this.#scheduler.request('busy'));
        return this.#journal.withWritesPaused(freeze);
      });
      await use(snapshot);
    } finally {
      used.resolve();
    }
  }
}

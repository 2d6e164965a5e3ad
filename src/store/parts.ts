import type { Journal } from '../journal/journal.js';
import type { BallastFile } from '../journal/write/ballast.js';
import type { Platform } from '../platform/platform.js';
import type { Checkpointer } from './checkpoint/checkpointer.js';
import type { ObsoleteFiles } from './checkpoint/obsolete-files.js';
import type { CompactionScheduler } from './compaction/compaction-scheduler.js';
import type { StoreState } from './state/store-state.js';

/** The parts of an open store that manage its files. Start-up, backups and the replica's snapshots use them. */
export interface StoreParts {
  readonly platform: Platform;
  readonly directory: string;
  readonly state: StoreState;
  readonly journal: Journal;
  readonly ballast: BallastFile;
  readonly obsolete: ObsoleteFiles;
  readonly checkpointer: Checkpointer;
  readonly scheduler: CompactionScheduler;
}

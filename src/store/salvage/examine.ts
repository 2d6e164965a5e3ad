import { SpoolError, hasCode } from '../../model/errors.js';
import type { Progress } from '../../model/options.js';
import type { Lock } from '../../platform/disk.js';
import { toSpoolError } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { explainPath } from '../directory.js';
import { StoreState } from '../state/store-state.js';
import { DamagedDirectory } from './damaged-directory.js';
import { type Finding, Findings } from './findings.js';
import { type Inventory, takeInventory } from './inventory.js';
import { type Step, walkJournal } from './journal-walk.js';
import { type RepairOutcome, concludeReplay } from './repair-outcome.js';
import { Replay } from './replay.js';

export interface SalvageOptions {
  /** Progress is counted in bytes. */
  readonly onProgress?: (progress: Progress) => void;
  readonly signal?: AbortSignal;
}

export interface RepairOptions extends SalvageOptions {
  /** Also keeps the intact messages of a transaction that is damaged, and so splits it. */
  readonly partial?: boolean;
}

export interface Report extends RepairOutcome {
  /** Absent if no intact file holds the id. */
  readonly storeId?: string;
  readonly segments: number;
  readonly bytes: number;
  readonly damage: Finding[];
  readonly notes: string[];
}

/** One reading of a directory that may be damaged. It never writes there. */
export class Examination {
  readonly directory: DamagedDirectory;
  readonly names: readonly string[];
  readonly findings: Findings = new Findings();
  readonly inventory: Inventory;
  /** The size of all segments. */
  readonly bytes: number;
  readonly #platform: Platform;
  readonly #slice: TimeSlice;

  private constructor(platform: Platform, path: string, names: readonly string[]) {
    this.#platform = platform;
    this.#slice = new TimeSlice(platform.clock);
    this.names = names;
    this.directory = new DamagedDirectory(platform.disk, path, this.findings);
    this.inventory = takeInventory(this.directory, names, this.findings);
    this.bytes = this.inventory.sources.reduce((sum, { fileBytes }) => sum + (fileBytes ?? 0), 0);
  }

  static async begin(platform: Platform, path: string): Promise<Examination> {
    try {
      return new Examination(platform, path, (await platform.disk.list(path)).sort());
    } catch (error) {
      throw toSpoolError(explainPath(error, path), `read the store in ${path}`);
    }
  }

  /** Passes each step of the journal to `visit`, which returns a promise unless it is done. */
  async walk(
    visit: (step: Step) => Promise<void> | void,
    { onProgress, signal }: SalvageOptions,
    findings: Findings = this.findings,
  ): Promise<void> {
    let done = 0;
    for (const step of walkJournal(this.directory, this.inventory, findings)) {
      const visiting = visit(step);
      if (visiting !== undefined) await visiting;
      if (step.kind === 'end') done += step.source.fileBytes ?? 0;
      if (step.kind !== 'frame' || !this.#slice.isOver()) continue;
      signal?.throwIfAborted();
      onProgress?.({ done: done + step.frame.position, total: this.bytes });
      await this.#slice.next();
    }
    onProgress?.({ done, total: this.bytes });
  }

  /** Reads the whole journal once. The resulting state is what a repair would keep, under `storeId`. */
  async replay(
    storeId: string,
    options: RepairOptions,
    observe?: (step: Step) => Promise<void> | undefined,
  ): Promise<{ state: StoreState; report: Report }> {
    const { checkpoint, sources } = this.inventory;
    const { damage, notes } = this.findings;
    const state = Object.assign(checkpoint?.state ?? new StoreState(storeId), { storeId });
    const replay = new Replay(state, this.findings, options.partial === true);
    await this.walk((step) => (replay.take(step), observe?.(step)), options);
    const outcome = concludeReplay(replay, checkpoint, this.#platform.clock.now());
    const segments = sources.filter(({ fileBytes }) => fileBytes !== undefined).length;
    const report = { storeId: this.inventory.storeId, segments, bytes: this.bytes, damage, notes, ...outcome };
    return { state, report };
  }
}

/** Runs `work` while no process can change the store. The lock needs no right to write. */
export async function whileClosed<T>(
  { disk }: Platform,
  directory: string,
  advice: string,
  { signal }: SalvageOptions,
  work: () => Promise<T>,
): Promise<T> {
  let lock: Lock | undefined;
  try {
    await disk.list(directory).catch((error: unknown) => Promise.reject(explainPath(error, directory)));
    // A rescued disk may be mounted on a file system without locks. No store can be open there, so no lock is needed.
    lock = await disk
      .tryLock(directory, 'shared')
      .catch((error: unknown) => (hasCode(error, 'UNSUPPORTED') ? NO_LOCK : Promise.reject(error)));
    if (lock === undefined)
      throw new SpoolError('LOCKED', `${directory} is open, so its files may be changing. ${advice}`);
    return await work();
  } catch (error) {
    throw signal?.aborted && error === signal.reason ? error : toSpoolError(error, `read the store in ${directory}`);
  } finally {
    lock?.release();
  }
}

const NO_LOCK: Lock = { release: () => undefined };

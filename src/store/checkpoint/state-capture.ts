import { pack } from '../../model/codec/msgpack.js';
import type { Clock } from '../../platform/clock.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { Deferred } from '../../util/deferred.js';
import { getOrCreate } from '../../util/maps.js';
import type { DestinationLog } from '../state/destination-log.js';
import { RedeliveryPage } from '../state/redelivery-page.js';
import type { StoreState } from '../state/store-state.js';
import { type Row, catalogRows, logRows } from './checkpoint-rows.js';

const ROWS_PER_SECTION = 200;
const ROWS_PER_TIME_CHECK = 16;

/** Redelivery states can be most of a checkpoint. Their pages are frozen, so they are packed only afterwards. */
export type Section = Buffer | RedeliveryPage;

/**
 * Captures the state as it is when the constructor runs, in time slices, while writes go on. A write that would change
 * a log first waits for `beforeChange`, which captures that log ahead of its turn.
 * Hints need not wait, since a later hint only errs on the safe side.
 */
export class StateCapture {
  readonly #slice: TimeSlice;
  readonly #leastEnd: number;
  readonly #catalog: Row[];
  /** The logs that are not captured yet, by id. */
  readonly #left: Map<number, DestinationLog>;
  readonly #logs: DestinationLog[];
  readonly #captures: Map<DestinationLog, Promise<(Row | RedeliveryPage)[]>> = new Map();
  readonly #done: Deferred = new Deferred();

  /** No log ends below `leastEnd`. */
  constructor(state: StoreState, clock: Clock, leastEnd: number) {
    this.#slice = new TimeSlice(clock);
    this.#leastEnd = leastEnd;
    this.#catalog = catalogRows(state);
    this.#left = new Map(state.logs);
    this.#logs = [...state.logs.values()];
  }

  /** Call it once. */
  async run(): Promise<Section[]> {
    const slice = this.#slice;
    const sections: Section[] = [];
    const waiting: Row[] = [];
    const add = async (rows: readonly (Row | RedeliveryPage)[]): Promise<void> => {
      for (const row of rows) {
        const isPage = row instanceof RedeliveryPage;
        // A schedule holds a message, which may be large.
        if (!isPage && waiting.push(row) < ROWS_PER_SECTION && row[0] !== 'schedule') continue;
        if (waiting.length > 0) sections.push(pack(waiting.splice(0)));
        if (isPage) sections.push(row);
        if (slice.isOver()) await slice.next();
      }
    };
    try {
      await add(this.#catalog.splice(0));
      for (const log of this.#logs) {
        await add(await this.#capture(log));
        this.#captures.delete(log);
        if (slice.isOver()) await slice.next();
      }
    } finally {
      this.#left.clear();
      this.#done.resolve();
    }
    return [...sections, pack(waiting)];
  }

  /** What a write must wait for, if anything, before it changes these logs. It never rejects. */
  beforeChange(logs: ReadonlySet<number> | 'all'): Promise<void> | undefined {
    if (logs === 'all') return this.#left.size > 0 ? this.#done.promise : undefined;
    const wanted = [...logs].filter((id) => this.#left.has(id));
    return wanted.length > 0 ? this.#captureEach(wanted).catch(() => this.#done.promise) : undefined;
  }

  async #captureEach(ids: readonly number[]): Promise<void> {
    for (const id of ids) {
      const log = this.#left.get(id);
      if (log !== undefined) await this.#capture(log);
      if (this.#slice.isOver()) await this.#slice.next();
    }
  }

  #capture(log: DestinationLog): Promise<(Row | RedeliveryPage)[]> {
    return getOrCreate(this.#captures, log, async () => {
      const rows: (Row | RedeliveryPage)[] = [];
      for (const row of logRows(log, this.#leastEnd)) {
        if (rows.push(row) % ROWS_PER_TIME_CHECK === 0 && this.#slice.isOver()) await this.#slice.next();
      }
      this.#left.delete(log.id);
      return rows;
    });
  }
}

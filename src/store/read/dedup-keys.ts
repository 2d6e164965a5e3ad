import { SpoolError } from '../../model/errors.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import type { AckState } from '../state/ack-state.js';
import { Column } from '../index/index-block.js';
import type { DestinationLog } from '../state/destination-log.js';
import { KeyTable } from './key-table.js';
import type { MessageReader } from './message-reader.js';

export const MAX_DEDUP_KEYS = 4_000_000;

/**
 * The `dedupId`s within their window. Each is stored as a message in an internal log, and expires when the window
 * ends. Compaction therefore keeps it, and checkpoints omit it. In memory, a hash table finds it.
 */
export class DedupKeys {
  readonly #log: DestinationLog;
  readonly #keys: AckState;
  readonly #reader: MessageReader;
  readonly #table: KeyTable = new KeyTable((_log, offset) => this.#keys.unacked.has(offset));
  /** Every key below this offset is in the table. */
  #loaded: number = 0;

  constructor(log: DestinationLog, reader: MessageReader) {
    this.#log = log;
    this.#keys = log.queue as AckState;
    this.#reader = reader;
  }

  /** Call it when keys have expired. */
  onRemoved(): void {
    this.#table.shrink(this.#keys.unacked.size);
  }

  checkRoom(more: number): void {
    if (this.#keys.unacked.size + more <= MAX_DEDUP_KEYS) return;
    const message = `At most ${MAX_DEDUP_KEYS} dedupIds are remembered at once. Wait, or shorten dedupWindow.`;
    throw new SpoolError('BUSY', message, { permanent: more > MAX_DEDUP_KEYS });
  }

  /** The id of the confirmed message that was sent with `key`, if its window is still open. */
  find(key: string, hash: number, now: number): string | undefined {
    while (this.#loadBlock());
    for (let offset = Infinity; (offset = this.#table.newest(this.#log.id, hash, offset)) !== 0;) {
      const entry = this.#reader.read(this.#log, offset, true);
      if (entry.decodeBody() === key && entry.expiration > now) return entry.id;
    }
    return undefined;
  }

  /** Builds the hash table in time slices. Otherwise the first `find` would build it all at once. */
  async load(slice: TimeSlice): Promise<void> {
    while (this.#loadBlock()) if (slice.isOver()) await slice.next();
  }

  /** False if there was nothing more to load. */
  #loadBlock(): boolean {
    const { unacked } = this.#keys;
    const first = unacked.next(this.#loaded);
    if (first >= this.#log.end) return false;
    const block = this.#reader.blockOf(this.#log, first);
    const rows = this.#reader.rows(block);
    for (let i = block.indexOf(rows, first); i < block.count; i++) {
      const offset = block.offsetAt(rows, i);
      if (unacked.has(offset)) this.#table.insert(this.#log.id, rows.value(Column.group, i), offset);
    }
    this.#loaded = block.last + 1;
    return true;
  }
}

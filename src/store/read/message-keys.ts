import { type Envelope, hashKey } from '../../model/envelope.js';
import type { TimeSlice } from '../../platform/time-slice.js';
import { OffsetSet } from '../../util/offset-set.js';
import { FIRST_USER_LOG, type ReadonlyLog } from '../api/catalog.js';
import { Reason, countedAs } from '../api/commands.js';
import type { KeyHolder, KeyIndex } from '../api/key-index.js';
import { Column, type IndexBlock } from '../index/index-block.js';
import type { DestinationLog } from '../state/destination-log.js';
import type { StoreState } from '../state/store-state.js';
import { KeyTable } from './key-table.js';
import type { MessageReader } from './message-reader.js';

/** A wide removal is noted in steps of this many offsets, and only where there are keys. */
const REMOVAL_STEP = 4096;

/** What is kept for a queue while it has keys. */
class QueueKeys {
  readonly log: ReadonlyLog;
  /** The confirmed messages that have a key. */
  readonly held: OffsetSet = new OffsetSet();
  /** What unconfirmed commits remove. */
  leaving: OffsetSet = new OffsetSet();
  /** The last unconfirmed send of each key, and the key of each unconfirmed send. */
  readonly pending: Map<string, KeyHolder> = new Map();
  readonly pendingKeys: Map<number, string> = new Map();

  constructor(log: ReadonlyLog) {
    this.log = log;
  }
}

/**
 * Finds a queue's message by its key. Only the messages themselves store keys, so checkpoints omit them and compaction
 * keeps them. At open, the table is filled from the index blocks that have a column of keys.
 */
export class MessageKeys implements KeyIndex {
  readonly #state: StoreState;
  readonly #reader: MessageReader;
  /** By the id of the log. */
  readonly #queues: Map<number, QueueKeys> = new Map();
  readonly #table: KeyTable = new KeyTable((log, offset) => this.#queues.get(log)?.held.has(offset) === true);
  /** The blocks from before the store opened whose keys are not in the table yet. */
  readonly #unloaded: IndexBlock[];
  #held: number = 0;
  #pending: number = 0;

  constructor(state: StoreState, reader: MessageReader) {
    this.#state = state;
    this.#reader = reader;
    this.#unloaded = state.segments.flatMap(({ blocks }) => blocks.filter(({ hasKeys }) => hasKeys)).reverse();
  }

  get size(): number {
    return this.#held + this.#pending;
  }

  find(log: ReadonlyLog, key: string): KeyHolder | undefined {
    return this.#queues.get(log.id)?.pending.get(key) ?? this.findConfirmed(log, key);
  }

  findConfirmed(log: ReadonlyLog, key: string): KeyHolder | undefined {
    while (this.#loadBlock());
    const hash = hashKey(key);
    // An expired message has given up its key, and may still wait for its removal. The newest is the holder.
    for (let offset = Infinity; (offset = this.#table.newest(log.id, hash, offset)) !== 0;) {
      const { headers, id, expiration } = this.#reader.read(log as DestinationLog, offset, false);
      if (headers.key === key) return { offset, id, expiration };
    }
    return undefined;
  }

  isLeaving(log: ReadonlyLog, offset: number): boolean {
    return this.#queues.get(log.id)?.leaving.has(offset) === true;
  }

  /** Builds the table in time slices. A damaged block is left for `find`, so that the store still opens. */
  async load(slice: TimeSlice): Promise<void> {
    try {
      while (this.#loadBlock()) if (slice.isOver()) await slice.next();
    } catch {
      // The next `find` meets the same error, and reports it.
    }
  }

  /** A send with a `keyHash` has been accepted. */
  notePending(log: ReadonlyLog, offset: number, { headers, id, expiration }: Envelope): void {
    if (log.id < FIRST_USER_LOG) return;
    const keys = this.#keysOf(log);
    keys.pending.set(headers.key as string, { offset, id, expiration });
    keys.pendingKeys.set(offset, headers.key as string);
    this.#pending++;
  }

  /** A removal from a queue's backlog has been accepted. */
  noteLeaving(log: number, reason: Reason, from: number, to: number): void {
    const keys = this.#queues.size === 0 ? undefined : this.#queues.get(log);
    if (keys === undefined) return;
    // Only a cancel can name a message that is not confirmed.
    if (countedAs(reason) === Reason.cancelled) return keys.leaving.addRange(from, to);
    for (let start = keys.held.next(from); start < to; start = keys.held.next(start + REMOVAL_STEP)) {
      keys.leaving.addRange(start, Math.min(start + REMOVAL_STEP, to));
    }
  }

  /** No unconfirmed commit will be written. */
  forgetPending(): void {
    this.#pending = 0;
    for (const keys of this.#queues.values()) {
      keys.pending.clear();
      keys.pendingKeys.clear();
      keys.leaving = new OffsetSet();
    }
  }

  /** A message with a key has been confirmed. */
  onAdded(log: ReadonlyLog, offset: number, hash: number): void {
    if (log.id < FIRST_USER_LOG) return;
    const { pending, pendingKeys, held } = this.#keysOf(log);
    const key = pendingKeys.get(offset);
    if (pendingKeys.delete(offset)) this.#pending--;
    if (key !== undefined && pending.get(key)?.offset === offset) pending.delete(key);
    if (held.has(offset)) return;
    held.add(offset);
    this.#held++;
    this.#table.insert(log.id, hash, offset);
  }

  /** A removal from a queue's backlog has been confirmed. */
  onRemoved(log: ReadonlyLog, from: number, to: number): void {
    const keys = this.#queues.size === 0 ? undefined : this.#queues.get(log.id);
    if (keys === undefined) return;
    keys.leaving.deleteRange(from, to);
    this.#held -= keys.held.deleteRange(from, to);
    if (keys.held.size + keys.pendingKeys.size === 0) this.#queues.delete(log.id);
    this.#table.shrink(this.#held);
  }

  /** Call it after a command that may have deleted a queue. */
  forgetDeleted(): void {
    for (const [id, { log, held, pendingKeys }] of this.#queues) {
      if (this.#state.logs.get(id) === log) continue;
      this.#queues.delete(id);
      this.#held -= held.size;
      this.#pending -= pendingKeys.size;
      this.#table.shrink(this.#held);
    }
  }

  #keysOf(log: ReadonlyLog): QueueKeys {
    let keys = this.#queues.get(log.id);
    if (keys === undefined) this.#queues.set(log.id, (keys = new QueueKeys(log)));
    return keys;
  }

  /** False if there was nothing more to load. */
  #loadBlock(): boolean {
    const wanted = this.#unloaded.at(-1);
    if (wanted === undefined) return false;
    const log = this.#state.logs.get(wanted.log);
    const unacked = log?.queue?.unacked;
    // Compaction may have replaced the block since the store opened.
    for (let from = unacked?.next(wanted.first) ?? Infinity; log && unacked && from <= wanted.last;) {
      const block = this.#reader.blockOf(log, from);
      const rows = this.#reader.rowsOnce(block);
      for (let i = block.indexOf(rows, from); i < block.count; i++) {
        const [offset, hash] = [block.offsetAt(rows, i), rows.value(Column.key, i)];
        if (hash !== 0 && unacked.has(offset)) this.onAdded(log, offset, hash);
      }
      from = unacked.next(block.last + 1);
    }
    this.#unloaded.pop();
    return true;
  }
}

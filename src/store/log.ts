import type { Destination } from '../model/destination.js';
import { Backlog, QUEUE_READER } from './backlog.js';
import { type Block, TIME_COLUMNS, type TimeColumn } from './block.js';
import { type Declaration, packDeclaration } from './records.js';

/** The store's own logs: the keys of `dedupId`, and the sends of prepared transactions. */
export const DEDUP_LOG = 0;
export const STAGING_LOG = 1;
export const FIRST_USER_LOG = 2;

/** The messages of one destination, in the order of their offsets. */
export class Log {
  readonly id: number;
  readonly destination: Destination;
  readonly temporary: boolean;
  /** Above every offset that has been confirmed. */
  end: number;
  /** By reader. */
  readonly backlogs: Map<number, Backlog> = new Map();
  /** The one backlog of all but a topic. */
  readonly queue: Backlog | undefined = undefined;
  /** Changes whenever a backlog does. */
  version: number = 0;

  /** In order, with ranges that do not overlap. */
  readonly blocks: Block[] = [];
  /** The union, and the minimum, of the same fields of its blocks. */
  priorities: number = 0;
  readonly upcoming: number[] = [Infinity, Infinity, Infinity];
  #hint: number = 0;

  /** For the writer: where it last declared the log, and the offset that it stamps next in which batch. */
  declaredAt: number = 0;
  stampedAt: number = 0;
  nextStamp: number = 0;
  /** Whether it is in the state's list of logs that have grown. */
  hasGrown: boolean = false;
  #declaration: Buffer | undefined = undefined;

  constructor({ log, destination, temporary }: Declaration, end: number) {
    this.id = log;
    this.destination = destination;
    this.temporary = temporary;
    this.end = end;
    if (destination.kind === 'queue') this.queue = this.backlog(QUEUE_READER);
  }

  get declaration(): Buffer {
    return (this.#declaration ??= packDeclaration({
      log: this.id,
      destination: this.destination,
      temporary: this.temporary,
    }));
  }

  /** Created if need be. */
  backlog(reader: number): Backlog {
    let backlog = this.backlogs.get(reader);
    if (backlog === undefined) this.backlogs.set(reader, (backlog = new Backlog(this, reader)));
    return backlog;
  }

  isLive(offset: number): boolean {
    if (this.queue !== undefined) return this.queue.waiting.has(offset);
    for (const backlog of this.backlogs.values()) if (backlog.waiting.has(offset)) return true;
    return false;
  }

  /** The first block that reaches `offset` or beyond. */
  blockFrom(offset: number): Block | undefined {
    return this.blocks[this.#seek(offset)];
  }

  attach(block: Block): void {
    const i = this.#seek(block.first);
    if (i < this.blocks.length && this.blocks[i].first <= block.last) throw new RangeError('offsets are out of order');
    this.blocks.splice(i, 0, block);
    this.absorb(block);
  }

  detach(block: Block): void {
    const i = this.#seek(block.first);
    if (this.blocks[i] === block) this.blocks.splice(i, 1);
  }

  /** Takes in the summary of a block that has changed. */
  absorb(block: Block): void {
    this.priorities |= block.priorities;
    for (const column of TIME_COLUMNS) this.upcoming[column] = Math.min(this.upcoming[column], block.upcoming[column]);
  }

  /** Makes sure that `block` is looked at again at `time`. */
  remind(block: Block, column: TimeColumn, time: number): void {
    if (time < block.upcoming[column]) block.upcoming = block.upcoming.with(column, time);
    if (time < this.upcoming[column]) this.upcoming[column] = time;
  }

  #seek(offset: number): number {
    const { blocks } = this;
    if (this.#hint < blocks.length && blocks[this.#hint].first <= offset && offset <= blocks[this.#hint].last) {
      return this.#hint;
    }
    let low = 0;
    for (let high = blocks.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (blocks[middle].last < offset) low = middle + 1;
      else high = middle;
    }
    return (this.#hint = low);
  }
}

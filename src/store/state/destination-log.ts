import type { Destination } from '../../model/destination.js';
import { QUEUE_ID, type ReadonlyLog } from '../api/catalog.js';
import { AckState } from './ack-state.js';
import { AckStates } from './ack-states.js';
import type { QueueHistory } from './queue-history.js';
import type { IndexBlock } from '../index/index-block.js';
import type { Declaration } from '../format/records.js';

/** The messages of one destination, in the order of their offsets. */
export class DestinationLog implements ReadonlyLog {
  readonly id: number;
  readonly destination: Destination;
  readonly temporary: boolean;
  isDeleted: boolean = false;
  /** Above every offset that has been confirmed. */
  end: number;
  /** By subscription id. */
  readonly ackStates: AckStates = new AckStates();
  /** The backlog of a queue. Undefined for a topic, which has one for each subscription. */
  readonly queue: AckState | undefined = undefined;
  lastOffset: number = 0;
  droppedThrough: number = 0;
  history: QueueHistory | undefined = undefined;
  /** Changes whenever a backlog does. */
  version: number = 0;

  /** In order, with ranges that do not overlap. */
  blocks: IndexBlock[] = [];
  /** The union of the same field of its blocks. */
  priorities: number = 0;
  hasExpirations: boolean = false;
  #hint: number = 0;

  constructor({ log, destination, temporary }: Declaration, end: number) {
    this.id = log;
    this.destination = destination;
    this.temporary = temporary;
    this.end = end;
    if (destination.kind === 'queue') this.queue = this.ackState(QUEUE_ID);
  }

  /** Created if need be. */
  ackState(subscriptionId: number): AckState {
    let ackState = this.ackStates.get(subscriptionId);
    if (ackState === undefined) this.ackStates.add((ackState = new AckState(this, subscriptionId)));
    return ackState;
  }

  isLive(offset: number): boolean {
    if (this.queue !== undefined)
      return this.queue.unacked.has(offset) || (this.history?.retained.unacked.has(offset) ?? false);
    for (const ackState of this.ackStates.values()) if (ackState.unacked.has(offset)) return true;
    return false;
  }

  /** The first block that reaches `offset` or beyond. */
  blockFrom(offset: number): IndexBlock | undefined {
    return this.blocks[this.#seek(offset)];
  }

  attach(block: IndexBlock): void {
    this.summarize(block);
    // Most logs have one block, and growing an empty array makes room for 17.
    if (this.blocks.length === 0) return void (this.blocks = [block]);
    const i = this.#seek(block.first);
    if (i < this.blocks.length && this.blocks[i].first <= block.last) throw new RangeError('offsets are out of order');
    this.blocks.splice(i, 0, block);
  }

  /** Call it when one of the log's blocks has grown. */
  summarize(block: IndexBlock): void {
    this.priorities |= block.priorities;
    if (block.earliest.expiration !== Infinity) this.hasExpirations = true;
  }

  detach(block: IndexBlock): void {
    if (this.blocks.at(-1) === block) return void this.blocks.pop();
    const i = this.#seek(block.first);
    if (this.blocks[i] === block) this.blocks.splice(i, 1);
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

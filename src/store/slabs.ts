import { markAsUntransferable } from 'node:worker_threads';
import type { Frame } from '../journal/frame.js';

const MIN_SLAB_BYTES = 64;
/** A body that the application keeps pins its whole slab. */
const MAX_SLAB_BYTES = 32 * 1024;
/** What lies between one body and the next, unless that has optional parts. */
const RECORD_OVERHEAD_BYTES = 40;

/** The constructor behind `Buffer.from(memory, start, length)`, which takes half the time without that one's checks. */
const View = (
  Buffer as unknown as Record<symbol, new (memory: ArrayBufferLike, start: number, length: number) => Buffer>
)[Symbol.species];

export interface Copier {
  copy(buffer: Buffer, start: number, end: number): Buffer;
}

export const ONE_BY_ONE: Copier = { copy: copyOut };

/**
 * Copies bodies out of frames. While they are read in order, one copy serves many, at half the cost of a copy
 * each. No byte of a slab is given out twice, so the application may change what it gets.
 */
export class Slabs implements Copier {
  #frame!: Frame;
  #memory: ArrayBufferLike = new ArrayBuffer(0);
  /** What to add to a place in the frame's buffer to get its place in the slab. */
  #shift: number = 0;
  /** The part of the frame's buffer that the slab holds and has not given out. */
  #next: number = 0;
  #end: number = 0;
  /** The size of the slab, less twice what was given out. */
  #waste: number = 0;
  #size: number = MIN_SLAB_BYTES;

  /** Names the frame that the next copies come from. */
  within(frame: Frame): this {
    if (frame !== this.#frame) this.#end = 0;
    this.#frame = frame;
    return this;
  }

  copy(buffer: Buffer, start: number, end: number): Buffer {
    if (start < this.#next || end > this.#end) {
      const size = this.#waste <= 0 ? 2 * this.#size : this.#size / 4;
      this.#size = Math.min(Math.max(size, MIN_SLAB_BYTES), MAX_SLAB_BYTES);
      this.#end = Math.min(start + this.#size, this.#frame.end);
      if (this.#end - end < end - start) {
        this.#end = this.#waste = 0;
        return copyOut(buffer, start, end);
      }
      const slab = copyOut(buffer, start, this.#end);
      this.#memory = slab.buffer;
      // As Node does for its own pool: sending one body's buffer to a worker would empty its neighbours.
      if (slab.length === this.#memory.byteLength) markAsUntransferable(this.#memory);
      this.#shift = slab.byteOffset - start;
      this.#waste = slab.length;
    }
    this.#next = end;
    this.#waste -= 2 * (end - start + RECORD_OVERHEAD_BYTES);
    return new View(this.#memory, start + this.#shift, end - start);
  }
}

function copyOut(buffer: Buffer, start: number, end: number): Buffer {
  const copy = Buffer.allocUnsafe(end - start);
  buffer.copy(copy, 0, start, end);
  return copy;
}

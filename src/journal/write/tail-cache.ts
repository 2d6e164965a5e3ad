import { type Frame, positionAfter } from '../format/frame.js';
import type { Segment } from '../format/segment.js';

const KEPT_BATCHES = 4;
const MAX_KEPT_BYTES = 8 * 2 ** 20;

interface Written {
  readonly segment: Segment;
  readonly frames: readonly Frame[];
  readonly end: number;
}

/** The buffers of the last few batches. They serve a consumer that keeps up, and the oldest takes the next batch. */
export class TailCache {
  /** The oldest first. */
  readonly #kept: Written[] = [];
  #hint: number = 0;

  /** Requires: the frames are confirmed, and nothing else uses their buffer from now on. */
  keep(segment: Segment, frames: readonly Frame[]): void {
    if (frames.length === 0 || frames[0].buffer.length > MAX_KEPT_BYTES) return;
    if (this.#kept.length === KEPT_BATCHES) this.#kept.shift();
    this.#kept.push({ segment, frames, end: positionAfter(frames[frames.length - 1]) });
  }

  takeBuffer(): Buffer | undefined {
    return this.#kept.length < KEPT_BATCHES ? undefined : this.#kept.shift()?.frames[0].buffer;
  }

  /** The frame is good until the next transaction begins. */
  find(segment: Segment, position: number): Frame | undefined {
    for (let i = this.#kept.length - 1; i >= 0; i--) {
      const { segment: other, frames, end } = this.#kept[i];
      if (other !== segment || position >= end) return undefined;
      if (position < frames[0].position) continue;
      if (this.#hint >= frames.length || frames[this.#hint].position !== position) {
        this.#hint = frames.findIndex((frame) => frame.position >= position) >>> 0;
      }
      return frames[this.#hint]?.position === position ? frames[this.#hint] : undefined;
    }
    return undefined;
  }
}

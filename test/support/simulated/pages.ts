export const PAGE_BYTES = 4096;
export const SECTOR_BYTES = 512;

/** Never changed once stored, so that versions, images and clones share pages freely. */
export type Page = Uint8Array;

/** An ArrayBuffer for each page would cost several times as much as filling it. */
const SLAB_BYTES = 32 * PAGE_BYTES;
let slab = new ArrayBuffer(0);
let slabUsed = 0;

/** A copy of `page`, or zeros for a hole. */
export function copyPage(page: Page | undefined): Page {
  if (slabUsed === slab.byteLength) {
    slab = new ArrayBuffer(SLAB_BYTES);
    slabUsed = 0;
  }
  const copy = new Uint8Array(slab, slabUsed, PAGE_BYTES);
  slabUsed += PAGE_BYTES;
  if (page) copy.set(page);
  return copy;
}

/** A file's contents in one place: in the page cache, or on the medium. */
export class Image {
  size: number;
  /** By index. A hole has no entry. */
  readonly pages: Map<number, Page>;

  constructor(original?: Image) {
    this.size = original?.size ?? 0;
    this.pages = new Map(original?.pages);
  }

  read(target: Uint8Array, position: number): number {
    const length = Math.max(0, Math.min(target.length, this.size - position));
    for (let done = 0; done < length;) {
      const from = (position + done) % PAGE_BYTES;
      const count = Math.min(PAGE_BYTES - from, length - done);
      const page = this.pages.get(Math.floor((position + done) / PAGE_BYTES));
      if (!page) target.fill(0, done, done + count);
      else target.set(count === PAGE_BYTES ? page : page.subarray(from, from + count), done);
      done += count;
    }
    return length;
  }

  /** Sets the size and discards all beyond it, so that a later extension shows zeros. */
  cut(size: number): void {
    this.size = size;
    for (const index of this.pages.keys()) if (index * PAGE_BYTES >= size) this.pages.delete(index);
    const lastIndex = Math.floor(size / PAGE_BYTES);
    const last = this.pages.get(lastIndex);
    if (last) this.pages.set(lastIndex, copyPage(last).fill(0, size % PAGE_BYTES));
  }
}

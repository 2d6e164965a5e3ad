import { copyPage, Image, PAGE_BYTES, SECTOR_BYTES, type Page } from './pages.js';
import type { Random } from './random.js';

/** The odds of one power cut. */
export interface Odds {
  readonly random: Random;
  readonly keep: number;
  readonly tear: number;
}

/** A whole page as one write left it. The write changed the bytes in [from, to). */
interface PageVersion {
  readonly kind: 'page';
  readonly sequence: number;
  readonly index: number;
  readonly page: Page;
  readonly from: number;
  readonly to: number;
}

type Change = PageVersion | { readonly kind: 'grow' | 'cut'; readonly sequence: number; readonly size: number };

/** A file: what reads show, what is on the medium, and the unsynced changes between them. */
export class FileNode {
  /** Its latest name, for hooks and messages. */
  path = '';
  linked = true;
  descriptors = 0;
  #cached = new Image();
  #durable = new Image();
  /** In order. Each write holds a page of memory per page it touched, until it is synced. */
  #unsynced: Change[] = [];
  #sequence = 0;
  #droppedPages = false;

  get size(): number {
    return this.#cached.size;
  }

  get blocks(): number {
    return this.#cached.pages.size;
  }

  /** Stands for all changes made so far. A sync takes it as it begins. */
  get mark(): number {
    return this.#sequence;
  }

  read(target: Uint8Array, position: number): number {
    return this.#cached.read(target, position);
  }

  /** How many of `length` bytes at `position` can be written with `freeBlocks` more blocks. */
  fitting(position: number, length: number, freeBlocks: number): number {
    for (let index = Math.floor(position / PAGE_BYTES); index * PAGE_BYTES < position + length; index++) {
      if (!this.#cached.pages.has(index) && --freeBlocks < 0) return Math.max(0, index * PAGE_BYTES - position);
    }
    return length;
  }

  write(source: Uint8Array, position: number, length: number): void {
    if (length === 0) return;
    if (position + length > this.size) this.resize(position + length);
    const sequence = ++this.#sequence;
    for (let done = 0; done < length;) {
      const index = Math.floor((position + done) / PAGE_BYTES);
      const from = (position + done) % PAGE_BYTES;
      const count = Math.min(PAGE_BYTES - from, length - done);
      const page = copyPage(this.#cached.pages.get(index));
      page.set(count === source.length ? source : source.subarray(done, done + count), from);
      this.#cached.pages.set(index, page);
      this.#unsynced.push({ kind: 'page', sequence, index, page, from, to: from + count });
      done += count;
    }
  }

  resize(size: number): void {
    if (size === this.size) return;
    const change: Change = { kind: size > this.size ? 'grow' : 'cut', sequence: ++this.#sequence, size };
    apply(change, this.#cached);
    this.#unsynced.push(change);
  }

  sync(mark: number): void {
    let count = 0;
    for (const change of this.#unsynced) {
      if (change.sequence > mark) break;
      apply(change, this.#durable);
      count++;
    }
    this.#unsynced.splice(0, count);
  }

  /** As on Linux, pages that could not be written are marked clean: they stay readable, and no sync tries again. */
  failSync(mark: number, drop: 'all' | 'some', random: Random): void {
    const covered = (change: Change): change is PageVersion => change.kind === 'page' && change.sequence <= mark;
    const indexes = [...new Set(this.#unsynced.filter(covered).map(({ index }) => index))];
    if (indexes.length === 0) return;
    const dropped = new Set(
      drop === 'all' ? indexes : random.shuffle(indexes).slice(0, random.between(1, Math.max(1, indexes.length - 1))),
    );
    this.#unsynced = this.#unsynced.filter((change) => !(covered(change) && dropped.has(change.index)));
    this.#droppedPages = true;
  }

  /** Makes the file durable just as it reads. */
  settle(): void {
    this.#durable = new Image(this.#cached);
    this.#unsynced = [];
    this.#droppedPages = false;
  }

  cutPower(odds: Odds): void {
    if (this.#unsynced.length === 0 && !this.#droppedPages) return;
    const image = this.#durable;
    const landed = chooseVersions(this.#unsynced, odds);
    for (const change of this.#unsynced) {
      if (change.kind !== 'page') {
        if (odds.random.chance(odds.keep)) apply(change, image);
      } else if (landed.get(change) === 'whole') {
        apply(change, image);
      } else if (landed.get(change) === 'torn') {
        image.pages.set(change.index, tear(change, image.pages.get(change.index), odds.random));
      }
    }
    // Pages may have landed where the extension that covers them did not.
    image.cut(image.size);
    this.#cached = image;
    this.settle();
  }

  clone(): FileNode {
    const copy = new FileNode();
    copy.linked = this.linked;
    copy.#cached = new Image(this.#cached);
    copy.#durable = new Image(this.#durable);
    copy.#unsynced = [...this.#unsynced];
    copy.#sequence = this.#sequence;
    copy.#droppedPages = this.#droppedPages;
    return copy;
  }
}

function apply(change: Change, image: Image): void {
  if (change.kind === 'page') image.pages.set(change.index, change.page);
  else if (change.kind === 'cut') image.cut(change.size);
  else image.size = Math.max(image.size, change.size);
}

/** Decides page by page, not write by write, or a page that was written often would hardly ever be lost. */
function chooseVersions(changes: readonly Change[], { random, keep, tear }: Odds): Map<Change, 'whole' | 'torn'> {
  const versionsByPage = new Map<number, PageVersion[]>();
  for (const change of changes) {
    if (change.kind !== 'page') continue;
    const versions = versionsByPage.get(change.index);
    if (versions) versions.push(change);
    else versionsByPage.set(change.index, [change]);
  }
  const landed = new Map<Change, 'whole' | 'torn'>();
  for (const versions of versionsByPage.values()) {
    if (!random.chance(keep)) continue;
    const chosen = random.chance(keep) ? versions.length - 1 : random.int(versions.length);
    const torn = random.chance(tear);
    landed.set(versions[chosen], torn ? 'torn' : 'whole');
    const beneath = torn ? random.between(-1, chosen - 1) : -1;
    if (beneath >= 0) landed.set(versions[beneath], 'whole');
  }
  return landed;
}

/** Each byte comes from one page or the other, so bytes that no write changed are safe. */
function tear({ page, from, to }: PageVersion, old: Page | undefined, random: Random): Page {
  const result = copyPage(old);
  const take = (start: number, end: number): void => result.set(page.subarray(start, end), start);
  const shape = random.pick(['sectors', 'sectors', 'head', 'tail']);
  if (shape === 'sectors') {
    for (let at = 0; at < PAGE_BYTES; at += SECTOR_BYTES) if (random.chance(0.5)) take(at, at + SECTOR_BYTES);
  } else if (shape === 'head') {
    take(0, random.between(from, to - 1));
  } else {
    take(random.between(from + 1, to), PAGE_BYTES);
  }
  return result;
}

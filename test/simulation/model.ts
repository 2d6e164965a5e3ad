import { isDeepStrictEqual } from 'node:util';
import type { Message } from '../../src/index.js';
import type { FsyncPolicy } from '../../src/model/options.js';
import { DEDUP_WINDOW_MS, MAX_DELIVERIES, type Place, destinationOf } from './layout.js';
import { Item, Ledger, type Transaction, Violation, isConfirmed } from './ledger.js';
import { Copy, type Draft, Letter, keyOf, tagOf } from './letters.js';

/** Each open sets the store's steady clock from two readings, and loses the time between them. */
const CLOCK_LAG_MS = 50;

/** A prepared transaction, with what its commit does. */
export class Branch extends Item {
  constructor(
    readonly xid: string,
    readonly letters: readonly Letter[],
    readonly acks: readonly Copy[],
  ) {
    super(`xid ${xid}`);
  }
}

/** A durable subscription that comes and goes. Only its existence is followed. */
export class Passer extends Item {
  constructor(readonly name: string) {
    super(`subscription ${name}`);
  }
}

export function check(holds: boolean, describe: () => string): void {
  if (!holds) throw new Violation(describe());
}

/** All that the application has been told, over every life of one store. */
export class Model {
  readonly ledger = new Ledger();
  fsync: FsyncPolicy = 'always';
  /** Receives that acknowledge first, and whose message, if any, the application never got. */
  unheardReceives = 0;
  /** How many purges of the attic are under way. */
  purges = 0;
  /** The last backup that was confirmed, and the ledger's serial when it was asked for. */
  backup: { directory: string; serial: number } | undefined;
  readonly #letters: Letter[] = [];
  readonly #tagsById = new Map<string, number>();
  /** By destination: the tag that each offset has stood for, and the highest offset. */
  readonly #logs = new Map<string, { tags: Map<number, number>; highest: number }>();
  /** By `dedupId`: the sends that stored a message, and the time by which each had. */
  readonly #originals = new Map<string, Map<Letter, number>>();
  #names = 0;

  constructor(readonly now: () => number) {}

  get copies(): Copy[] {
    return this.itemsOf(Copy);
  }

  itemsOf<T extends Item>(kind: new (...parts: any[]) => T): T[] {
    return [...this.ledger.items.values()].filter((item) => item instanceof kind) as T[];
  }

  newName(prefix: string): string {
    return `${prefix}${++this.#names}`;
  }

  write(draft: Draft): Letter {
    const letter = new Letter(this.#letters.length, draft, this.now(), this.#log(destinationOf(draft.to).name).highest);
    this.#letters.push(letter);
    return letter;
  }

  copiesOf(letters: readonly Letter[]): Copy[] {
    const copies = letters.flatMap((letter) => letter.copies(this.now));
    for (const copy of copies) copy.excused = this.purges > 0 && copy.home === 'attic';
    return copies;
  }

  /** A transaction of nothing but non-persistent messages need not wait for a sync. */
  confirm(transaction: Transaction, syncs: boolean = this.fsync === 'always'): void {
    const isLasting = (item: Item): boolean => !(item instanceof Copy) || item.letter.draft.persistent !== false;
    const { adds, removes } = transaction;
    this.ledger.confirm(transaction, this.now(), syncs && (adds.some(isLasting) || removes.some(isLasting)));
  }

  /** Undefined if the id is new. */
  letterWithId(id: string): Letter | undefined {
    return this.#letters[this.#tagsById.get(id) ?? -1];
  }

  name(letter: Letter, id: string): void {
    const owner = this.letterWithId(id) ?? letter;
    check(owner === letter, () => `The id ${id} was given to both #${owner.tag} and #${letter.tag}.`);
    check((letter.id ??= id) === id, () => `#${letter.tag} changed its id from ${letter.id} to ${id}.`);
    this.#tagsById.set(id, letter.tag);
  }

  /** `letter` has a `dedupId`, and its message is stored. Requires: a key is sent by one caller at a time. */
  noteOriginal(letter: Letter): void {
    const key = letter.draft.dedupId!;
    const originals = this.#originals.get(key) ?? new Map<Letter, number>();
    this.#originals.set(key, originals);
    if (originals.has(letter)) return;
    for (const earlier of originals.keys()) {
      const isApart = earlier.tag > letter.tag || this.now() - earlier.sentAt >= DEDUP_WINDOW_MS;
      check(isApart, () => `#${earlier.tag} and #${letter.tag} were both stored within the window of '${key}'.`);
    }
    originals.set(letter, this.now());
  }

  /** The send of `repeat` resolved with the id of `original`. */
  noteRepeat(repeat: Letter, original: Letter): void {
    const key = repeat.draft.dedupId!;
    check(original.draft.dedupId === key, () => `#${repeat.tag} resolved with the id of #${original.tag}.`);
    const storedBy = this.#originals.get(key)?.get(original) ?? Infinity;
    check(
      repeat.sentAt <= storedBy + DEDUP_WINDOW_MS + CLOCK_LAG_MS,
      () => `'${key}' was remembered beyond its window.`,
    );
  }

  /** Checks what can be said of a message by itself, be it from the store or from a backup. */
  identify(place: Place, message: Message): Copy {
    const copy = this.ledger.find(keyOf(place.home, tagOf(message.body))) as Copy;
    const { letter, key } = copy;
    check(isDeepStrictEqual(message.body, letter.body), () => `${key} has the wrong body.`);
    check(message.priority === (letter.draft.priority ?? 4), () => `${key} has the wrong priority.`);
    check(message.key === letter.key, () => `${key} has the wrong key.`);
    const { red, tag } = message.properties;
    check(red === letter.properties.red && tag === letter.properties.tag, () => `${key} has the wrong properties.`);
    this.name(letter, message.id);
    if (place.kind === 'dead') check(mayHaveDied(copy), () => `${key} was dead-lettered too soon.`);
    if (place.kind === 'expired') check(this.now() >= letter.expiresAt, () => `${key} expired too soon.`);
    return copy;
  }

  /** A browser or a consumer has been shown `message`, so its send could have resolved. */
  sight(place: Place, message: Message): Copy {
    const copy = this.identify(place, message);
    const { letter, key } = copy;
    const { offset, destination } = message;
    const log = this.#log(destination.name);
    const owner = log.tags.get(offset) ?? letter.tag;
    check(owner === letter.tag, () => `Offset ${offset} of ${destination.name} went to #${owner} and to ${key}.`);
    log.tags.set(offset, letter.tag);
    log.highest = Math.max(log.highest, offset);
    if (place.kind === 'home') {
      check(offset > letter.floor, () => `${key} has offset ${offset}, though ${letter.floor} was seen before it.`);
      // A redrive gives a new offset.
      if (!mayHaveDied(copy)) check((letter.offset ??= offset) === offset, () => `${key} changed its offset.`);
    }
    if (letter.draft.persistent !== false) this.confirm(copy.adder);
    return copy;
  }

  /** A consumer that asked at `askedAt` has been handed `message`. */
  deliver(place: Place, message: Message, askedAt: number): Copy {
    const copy = this.sight(place, message);
    const { letter, key, branch } = copy;
    check(!copy.isHeld, () => `${key} was handed to two consumers at once.`);
    for (const remover of copy.removers) {
      check(!isConfirmed(remover), () => `${key} was delivered after ${remover.label} had removed it.`);
      this.ledger.refuse(remover);
    }
    if (branch !== undefined && branch.removers.every(({ fate }) => fate === 'refused')) {
      check(!isConfirmed(branch.adder), () => `${key} was delivered while ${branch.key} held it.`);
      this.ledger.refuse(branch.adder);
    }
    if (place.kind === 'home') {
      check(this.now() >= letter.sentAt + (letter.draft.delay ?? 0), () => `${key} was delivered before it was due.`);
      check(askedAt <= (message.expiration ?? Infinity), () => `${key} was delivered after it had expired.`);
    }
    const at = `${place.name}@${message.offset}`;
    check(copy.seenAt !== at || message.redelivered, () => `${key} came again, and was not flagged as redelivered.`);
    Object.assign(copy, { seenAt: at, isHeld: true, branch: undefined, deliveries: copy.deliveries + 1 });
    return copy;
  }

  /** The store has stopped without being closed. `mayForget` if it may have lost what it had confirmed. */
  noteCrash(mayForget: boolean): void {
    for (const copy of this.copies) {
      copy.crashes++;
      if (mayForget) copy.seenAt = undefined;
    }
  }

  /** Starts afresh from what a recovered store holds. */
  adopt(present: ReadonlySet<string>, applied: ReadonlySet<Transaction>): void {
    for (const { letter, adder } of this.copies) {
      if (letter.draft.dedupId === undefined) continue;
      if (applied.has(adder)) this.noteOriginal(letter);
      else this.#originals.get(letter.draft.dedupId)?.delete(letter);
    }
    this.ledger.adopt(present, applied);
    for (const copy of this.copies) {
      copy.isHeld = false;
      copy.branch = undefined;
    }
    for (const branch of this.itemsOf(Branch)) for (const copy of branch.acks) copy.branch = branch;
    this.unheardReceives = this.purges = 0;
  }

  #log(name: string): { tags: Map<number, number>; highest: number } {
    if (!this.#logs.has(name)) this.#logs.set(name, { tags: new Map(), highest: 0 });
    return this.#logs.get(name)!;
  }
}

/** A crash may count as a delivery that the application never saw. */
function mayHaveDied({ deliveries, crashes }: Copy): boolean {
  return deliveries + crashes >= MAX_DELIVERIES;
}

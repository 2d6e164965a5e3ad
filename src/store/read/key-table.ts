/** Many small tables, so that growing one never holds the event loop. */
const SHARDS = 256;
const MIN_SLOTS = 16;
/** A slot takes 16 bytes. A shard is rebuilt at this load, with this many slots for each live key. */
const MAX_LOAD = 0.8;
const SLOTS_PER_KEY = 1.8;
/** Past this many slots for each live key, the shards are rebuilt in turn. */
const SPARSE_SLOTS_PER_KEY = 2.5;

/**
 * Open addressing. A slot has a tag, a log and an offset. An offset of 0 marks a free slot. Both arrays
 * view one buffer, so that a probe reads one cache line. Separate arrays made a send with a `dedupId` 4% slower.
 */
class Shard {
  readonly slots: number;
  used: number = 0;
  readonly #ids: Uint32Array;
  readonly #offsets: Float64Array;

  constructor(slots: number) {
    this.slots = slots;
    this.#offsets = new Float64Array(2 * slots);
    this.#ids = new Uint32Array(this.#offsets.buffer);
  }

  tag(slot: number): number {
    return this.#ids[4 * slot];
  }
  log(slot: number): number {
    return this.#ids[4 * slot + 1];
  }
  offset(slot: number): number {
    return this.#offsets[2 * slot + 1];
  }
  after(slot: number): number {
    return slot + 1 === this.slots ? 0 : slot + 1;
  }
  set(slot: number, tag: number, log: number, offset: number): void {
    if (this.offset(slot) === 0) this.used++;
    this.#ids[4 * slot] = tag;
    this.#ids[4 * slot + 1] = log;
    this.#offsets[2 * slot + 1] = offset;
  }
}

/** From the hash of a key to the messages that may hold it. Entries that are no longer live go when a shard is rebuilt. */
export class KeyTable {
  readonly #isLive: (log: number, offset: number) => boolean;
  #shards: (Shard | undefined)[] = [];
  #slots: number = 0;
  #nextToShrink: number = 0;

  constructor(isLive: (log: number, offset: number) => boolean) {
    this.#isLive = isLive;
  }

  /** Requires: the message is live. */
  insert(log: number, hash: number, offset: number): void {
    const number = shardOf(log, hash);
    let shard = this.#shards[number];
    if (shard === undefined || shard.used >= MAX_LOAD * shard.slots) shard = this.#rebuild(number);
    const tag = tagOf(log, hash);
    let slot = tag % shard.slots;
    // A key that is used again and again takes over its own dead entry. Otherwise its entries would form one long run.
    for (; shard.offset(slot) !== 0; slot = shard.after(slot)) {
      if (shard.tag(slot) === tag && shard.log(slot) === log && !this.#isLive(log, shard.offset(slot))) break;
    }
    shard.set(slot, tag, log, offset);
  }

  /** The highest live offset of `log` below `below` whose hash may be `hash`, or 0. */
  newest(log: number, hash: number, below: number): number {
    const shard = this.#shards[shardOf(log, hash)];
    if (shard === undefined) return 0;
    const tag = tagOf(log, hash);
    let newest = 0;
    for (let slot = tag % shard.slots; shard.offset(slot) !== 0; slot = shard.after(slot)) {
      if (shard.tag(slot) !== tag || shard.log(slot) !== log) continue;
      const offset = shard.offset(slot);
      if (offset > newest && offset < below && this.#isLive(log, offset)) newest = offset;
    }
    return newest;
  }

  /** Call it when keys have gone, and `live` remain. */
  shrink(live: number): void {
    if (live === 0) [this.#shards, this.#slots] = [[], 0];
    else if (this.#slots > SPARSE_SLOTS_PER_KEY * live + 2 * SHARDS * MIN_SLOTS) {
      this.#rebuild(this.#nextToShrink++ % SHARDS);
    }
  }

  #rebuild(number: number): Shard {
    const old = this.#shards[number];
    const live: number[] = [];
    for (let slot = 0; old !== undefined && slot < old.slots; slot++) {
      if (old.offset(slot) !== 0 && this.#isLive(old.log(slot), old.offset(slot))) live.push(slot);
    }
    const shard = new Shard(Math.max(MIN_SLOTS, Math.ceil(SLOTS_PER_KEY * live.length)));
    if (old !== undefined)
      for (const from of live) {
        let slot = old.tag(from) % shard.slots;
        while (shard.offset(slot) !== 0) slot = shard.after(slot);
        shard.set(slot, old.tag(from), old.log(from), old.offset(from));
      }
    this.#slots += shard.slots - (old?.slots ?? 0);
    return (this.#shards[number] = shard);
  }
}

// Both mix in the log, because many queues may use one key.

function shardOf(log: number, hash: number): number {
  return (Math.floor(hash / 2 ** 32) + log) % SHARDS;
}

function tagOf(log: number, hash: number): number {
  return (hash ^ Math.imul(log, 0x9e3779b1)) >>> 0;
}

/** Whoever polls. */
export interface Taker {
  /** Whether it may hold several messages of one group. */
  readonly sequential: boolean;
  /** Groups that it holds, whose further messages a cursor has set aside for the sake of another taker. */
  readonly contested: Set<number>;
}

export interface GroupWaiter {
  /** The messages of `group` that it set aside may be available now. */
  resume(group: number): void;
}

interface Hold {
  owner: Taker | undefined;
  /** Messages in the owner's hands, and messages that hold the group against everyone. */
  taken: number;
  parked: number;
  waiters: Set<GroupWaiter> | undefined;
}

/** The groups of one queue or subscription that are held, by hash. Two groups with one hash merely take turns. */
export class Groups {
  readonly #holds: Map<number, Hold> = new Map();

  /** Whether `taker` must leave the group alone. If so, `waiter` hears when that may have changed. */
  blocks(group: number, taker: Taker, waiter: GroupWaiter): boolean {
    const hold = this.#holds.get(group);
    if (hold === undefined || (hold.parked === 0 && hold.owner === taker && taker.sequential)) return false;
    (hold.waiters ??= new Set()).add(waiter);
    if (hold.owner !== taker && hold.owner?.sequential) hold.owner.contested.add(group);
    return true;
  }

  /** Without a `taker`, the message is parked. */
  hold(group: number, taker: Taker | undefined): void {
    let hold = this.#holds.get(group);
    if (hold === undefined) this.#holds.set(group, (hold = { owner: taker, taken: 0, parked: 0, waiters: undefined }));
    if (taker === undefined) {
      hold.parked++;
    } else {
      hold.taken++;
      hold.owner = taker;
    }
  }

  release(group: number, wasParked: boolean): void {
    const hold = this.#holds.get(group) as Hold;
    if (wasParked) hold.parked--;
    else if (--hold.taken === 0) {
      hold.owner?.contested.delete(group);
      hold.owner = undefined;
    }
    if (hold.parked > 0 || (hold.taken > 0 && !wasParked)) return;
    if (hold.taken === 0) this.#holds.delete(group);
    resume(group, hold);
  }

  /** Lets the cursors look again at what they set aside for others, now that its owner asks. */
  reclaim(taker: Taker): void {
    for (const group of taker.contested) resume(group, this.#holds.get(group));
    taker.contested.clear();
  }
}

function resume(group: number, hold: Hold | undefined): void {
  if (hold?.waiters === undefined) return;
  for (const waiter of hold.waiters) waiter.resume(group);
  hold.waiters = undefined;
}

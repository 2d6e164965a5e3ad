import type { Destination } from '../../model/destination.js';
import type { Settings } from '../../model/policy.js';
import type { ReadonlyOffsetSet } from '../../util/offset-set.js';
import type { PreparedAcks, StoredSchedule, SubscriptionSpec } from './commands.js';
import type { MemberRecord } from './handover.js';
import type { IndexSummary } from './index-iterator.js';

// The state of the store, as its records have built it. It is read-only: only a commit changes it.

/** The store's own logs: the keys of `dedupId`, and the sends of prepared transactions. */
export const DEDUP_LOG = 0;
export const STAGING_LOG = 1;
export const FIRST_USER_LOG = 2;

/** The subscription ids of a queue's backlog and of what a destination retains. Real subscriptions come after. */
export const QUEUE_ID = 0;
export const RETENTION_ID = 1;
export const FIRST_SUBSCRIPTION = 2;

/** A lease is a set of pages of this many offsets. */
export const LEASE_PAGE = 128;

/** How strongly a message is suspected of crashing its consumer. */
export const CrashState = {
  none: 0,
  /** In flight, having perhaps been in flight at a crash. */
  suspected: 1,
  /** Was certainly in flight at a crash, and must next run alone. */
  quarantined: 2,
  /** The only message in flight in the store. */
  probing: 3,
  /** Was alone at a crash. */
  poison: 4,
} as const;
export type CrashState = (typeof CrashState)[keyof typeof CrashState];

/** What is known of a message that has been handed out before. */
export interface RedeliveryState {
  readonly deliveries: number;
  readonly crashState: CrashState;
  /** When its back-off ends on the steady clock, or 0. */
  readonly due: number;
  /** The hash of the group that waits for its redelivery, or 0. */
  readonly group: number;
}

/** The redelivery states of one backlog, by offset. Ranges are half-open, and a visitor must not change the states. */
export interface ReadonlyRedeliveries {
  readonly size: number;
  has(offset: number): boolean;
  get(offset: number): RedeliveryState | undefined;
  /** The least offset with a state that is at least `from`, or Infinity. */
  next(from: number): number;
  /** Visits the messages that are due from `since` to `now`, both included. Returns the next time due, or Infinity. */
  findDue(from: number, to: number, since: number, now: number, visit: (offset: number) => void): number;
  /** Visits each run of consecutive offsets that are due later than `now`. Returns the earliest such time, or Infinity. */
  forEachRunDueAfter(from: number, to: number, now: number, visit: (from: number, to: number) => void): number;
  /** Visits the messages that hold up a group. */
  forEachInGroup(from: number, to: number, visit: (offset: number, group: number) => void): void;
}

/** How many numbers a 'mark' hint has for each message. */
export const REDELIVERY_FIELDS = 5;

export interface SubscriptionState {
  readonly spec: SubscriptionSpec;
  /** Whether its first backlog is still being chosen from what was retained. */
  isSeeding: boolean;
}

export interface Prepared {
  readonly xid: string;
  readonly time: number;
  /** Its sends: a half-open range of the staging log. */
  readonly staged: readonly [number, number];
  readonly holdings: readonly PreparedAcks[];
}

/** What a queue or one subscription has yet to acknowledge in one log. */
export interface ReadonlyAckState {
  readonly log: ReadonlyLog;
  readonly subscriptionId: number;
  readonly unacked: ReadonlyOffsetSet;
  readonly redeliveries: ReadonlyRedeliveries;
  /** The pages whose messages may be in flight. */
  readonly lease: readonly number[];
  /** Messages that were under lease at a crash, and have not been handed out since. */
  readonly leasedAtCrash: ReadonlyOffsetSet;
  /** How many messages were removed, by `Reason`. */
  readonly removed: readonly number[];
  /** Everything up to and including this offset is acknowledged, or was never here. */
  readonly committedOffset: number;
}

export interface ReadonlyAckStates {
  readonly size: number;
  get(subscriptionId: number): ReadonlyAckState | undefined;
  has(subscriptionId: number): boolean;
  /** In the order of their subscription ids. */
  values(): IterableIterator<ReadonlyAckState>;
}

/** When the messages that a queue retains have left it. Times are on the steady clock. */
export interface ReadonlyQueueHistory {
  /** Whether messages have left since the last 'age' command. */
  readonly hasUndated: boolean;
  /** The date of the oldest dated messages, or Infinity. */
  readonly oldestTime: number;
  /** The dated messages, oldest first. Some may have been dropped since. */
  readonly generations: readonly { readonly time: number; readonly offsets: ReadonlyOffsetSet }[];
}

/** The messages of one destination, in the order of their offsets. */
export interface ReadonlyLog {
  readonly id: number;
  readonly destination: Destination;
  readonly temporary: boolean;
  /** Set as soon as its deletion is accepted. */
  readonly isDeleted: boolean;
  /** Above every offset that has been confirmed. */
  readonly end: number;
  /** A bit for each priority that has occurred. */
  readonly priorities: number;
  /** Whether any of its messages has had an expiration. */
  readonly hasExpirations: boolean;
  /** Topics: the offset of the newest message, or 0. A crash moves `end`, and not this. */
  readonly lastOffset: number;
  /** Topics: the highest offset that was never retained, or was dropped for any reason but its own expiry. Or 0. */
  readonly droppedThrough: number;
  /** Set while a queue retains messages. */
  readonly history: ReadonlyQueueHistory | undefined;
  /** By subscription id. */
  readonly ackStates: ReadonlyAckStates;
  /** The one backlog of all but a topic. */
  readonly queue: ReadonlyAckState | undefined;
  /** The first index block that reaches `offset` or beyond. The last one grows, and compaction replaces others. */
  blockFrom(offset: number): IndexSummary | undefined;
}

export interface ReadonlyBridgedOffsets {
  /** The source has durably settled every offset up to and including this one. `has` may have forgotten them. */
  readonly settled: number;
  has(offset: number): boolean;
}

export interface Catalog {
  readonly storeId: string;
  readonly settings: Readonly<Settings>;
  /** Where a new log begins. */
  readonly firstOffset: number;
  /** Above the id of every subscription that the store has had. */
  readonly nextSubscription: number;
  readonly logs: ReadonlyMap<number, ReadonlyLog>;
  readonly queues: ReadonlyMap<string, ReadonlyLog>;
  readonly topics: ReadonlyMap<string, ReadonlyLog>;
  readonly dedup: ReadonlyLog;
  readonly staging: ReadonlyLog;
  readonly subscriptions: ReadonlyMap<number, Readonly<SubscriptionState>>;
  readonly prepared: ReadonlyMap<string, Prepared>;
  /** The offsets that bridges have brought, by source and target. */
  readonly bridgeOffsets: ReadonlyMap<string, ReadonlyBridgedOffsets>;
  /** Small values that the store was asked to remember. */
  readonly metadata: ReadonlyMap<string, string>;
  /** The `pauseKey` of all that is paused. */
  readonly paused: ReadonlySet<string>;
  readonly schedules: ReadonlyMap<string, StoredSchedule>;
  /** What the last holder has handed over. */
  readonly handover: readonly MemberRecord[];
  /** Changes whenever compaction moves messages. */
  readonly compactions: number;
  findLog(destination: Destination): ReadonlyLog | undefined;
  findAckState(log: number, subscriptionId: number): ReadonlyAckState | undefined;
  /** The topics in which a subscription can have a backlog. */
  topicsFor(subscription: SubscriptionSpec): Iterable<ReadonlyLog>;
  backlogsOf(subscription: SubscriptionSpec): ReadonlyAckState[];
}

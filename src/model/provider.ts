import type { Destination } from './destination.js';
import type { Envelope } from './envelope.js';
import type { SpoolError } from './errors.js';
import type { MessageRef, Place } from './headers.js';
import type { IdPrefix } from './ids.js';
import type { ConsumerOptions, FsyncPolicy, MoveOptions, PauseOptions, Selection, Wait } from './options.js';
import type { RemovalOptions, ReplayRequest, SeekOptions } from './options.js';
import type { Change, Plan } from './admin/plan.js';
import type { Policy, SettingsChange, StoredPolicies } from './policy.js';
import type { ScheduleSpec } from './schedule/spec.js';
import type { Stats } from './stats.js';

/** The features that a broker supports. Using a missing feature fails with `UNSUPPORTED`. */
export type Capabilities = {
  /** Batches, and transactions that send, are atomic. */
  atomicTransactions: boolean;
  /** Two-phase commit, and `spoolmq/xa`. */
  prepare: boolean;
  /** `selector` and `where` on a queue. */
  queueSelectors: boolean;
  /** `Session.browse`. */
  browse: boolean;
  /** All ten priorities are kept apart. If false, `priority` is accepted but is only approximate. */
  strictPriority: boolean;
  /** The send option `group`. */
  groups: boolean;
  /** The send option `dedupId`. */
  dedup: boolean;
  /** `key`, `onDuplicate`, `get` and `cancel`. */
  keys: boolean;
  /** `startAt`, `Admin.replay` and `Admin.seek`. */
  replay: boolean;
  /** The listen option `ordered`. */
  ordered: boolean;
  /** The policy fields `rateLimit` and `maxInFlight`. */
  deliveryLimits: boolean;
  /** `pause`, `move`, `deleteDestination` and `setPolicy`. */
  queueControl: boolean;
  /** `Connection.schedule`. */
  schedules: boolean;
};

/** The most that one transaction may send, counting `MESSAGE_OVERHEAD_BYTES` for each message. */
export const MAX_TRANSACTION_BYTES = 512 * 2 ** 20;
export const MESSAGE_OVERHEAD_BYTES = 64;

/**
 * One connection's way to a broker. Arguments arrive checked. A method that returns a promise reports
 * failure through it, and has copied what it needs from envelopes by the time it returns.
 */
export interface Provider
  extends MessagingProvider, ScheduleProvider, XaProvider, AdminProvider, BridgeProvider, CoordinationProvider {
  readonly storeId: string;
  readonly capabilities: Capabilities;
  /** The prefix of the ids of all that this connection sends. */
  readonly idPrefix: IdPrefix;
  /** Sets who hears of trouble. Warnings from before this call are passed on during it. */
  watch(watcher: Watcher): void;
  /** Another connection to the same broker, as a server makes for each of its clients. */
  sibling(identity: Identity): Promise<Provider>;
  /**
   * For a member, when the holder closes: `held`, and all else that it has, is kept for it by the next holder.
   * Its feeds and the provider are then closed as usual.
   */
  suspend?(held: readonly (TaggedDelivery & { readonly isSeen: boolean })[]): void;
  /**
   * For a member that has connected again, and has asked again for its feeds and claims. Resolves with what stands for
   * each of `held` now, or undefined if the broker has taken it back. All else that was kept is released.
   */
  resume?(held: readonly ResumedDelivery[]): Promise<(Delivery | undefined)[]>;
  /** Says that `close` will follow. Rejects if a replica cannot take the last writes within `wait`, and never resolves. */
  limitClose?(wait: Wait): Promise<never> | undefined;
  /** Waits for what is under way. Requires: its feeds are closed, and their deliveries committed or released. */
  close(): Promise<void>;
}

export interface MessagingProvider {
  /**
   * Applies all of `sends` and `acks`, or none, in the order of the calls. After a failure the caller still
   * holds the deliveries, and releases them. With `lazy`, it need not wait for a sync.
   */
  commit(sends: readonly Envelope[], acks: readonly Delivery[], lazy?: boolean): Promise<void>;
  /**
   * `commit` for a transacted session. A `commit` with `acks` is a transaction too. A transaction drops its sends to
   * temporary queues that have gone, and a provider without `atomicTransactions` may refuse one that sends.
   */
  commitTransaction(sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void>;
  /** Hands deliveries back. A later poll finds them, even before this resolves. */
  release(deliveries: readonly Delivery[], release: Release): Promise<void>;
  /** Hands back, uncounted, what its feeds have fetched ahead. Never rejects. */
  releasePrefetched?(): Promise<void>;

  /** The policy that applies to `from` now. */
  policyOf(from: Destination): Promise<Policy>;
  subscribe(from: Destination, options: FeedOptions): Promise<Feed>;
  unsubscribe(subscription: string): Promise<void>;
  browse(from: Destination, selection: Selection): AsyncIterable<Delivery>;
  /** Requires: `from` is a queue. A transaction cancels through an envelope among its sends that `isCancel`. */
  get(from: Destination, ref: MessageRef): Promise<Delivery | undefined>;
  cancel(from: Destination, ref: MessageRef): Promise<boolean>;
  /** It lasts as long as this provider. A secret `key` gives the same name again, for a client that has reconnected. */
  createTemporaryQueue(key?: string): Promise<Destination>;
}

export interface XaProvider {
  /** As `commit`, but nothing takes effect until `settle`. The deliveries pass to the prepared transaction. */
  prepare(xid: string, sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void>;
  /** After a rollback, what the transaction received is released as `release` says. The default is 'rolled-back'. */
  settle(xid: string, outcome: 'commit' | 'rollback', release?: Release): Promise<void>;
  listPrepared(): Promise<string[]>;
}

/** What transaction managers and bridges use to agree with each other. */
export interface CoordinationProvider {
  /** Stores `value` durably unless `key` has one, and resolves with the stored one. */
  remember(key: string, value: string): Promise<string>;
  forget(key: string): Promise<void>;
  /**
   * Takes a name that one provider of a store may hold at a time, until `unclaim` or `close`.
   * With `again`, after a reconnect, it is also refused if another has held the name in between.
   */
  claim(name: string, again?: boolean): Promise<void>;
  unclaim(name: string): Promise<void>;
}

/** What a bridge between two stores uses to keep the target's record of origins small. */
export interface BridgeProvider {
  /** Resolves with an offset up to which a queue or durable subscription has durably settled every message. */
  settledOffset(from: Destination, subscription: string | null): Promise<number>;
  /** Takes what `settledOffset` gave at the source. From now on, a `firstHand` send up to that offset is a repeat. */
  settleOrigin(to: Destination, settled: Place): Promise<void>;
}

export interface AdminProvider {
  /** Where there is a store: keeps the settings that are given, and resolves with its fsync policy unless `fsync` is stronger. */
  configure?(settings: SettingsChange, fsync: FsyncPolicy | undefined): Promise<FsyncPolicy>;
  /** Resolves once the broker has answered, and rejects if its store has stopped or has met damage. It waits for no write. */
  ping(): Promise<void>;
  stats(): Promise<Stats>;
  compact(): Promise<void>;
  backup(directory: string): Promise<void>;
  purge(from: Destination, selection: RemovalOptions): Promise<number>;
  redrive(from: Destination, selection: RemovalOptions): Promise<number>;
  replay(from: Destination, request: ReplayRequest): Promise<number>;
  seek(from: Destination, options: SeekOptions): Promise<void>;
  move(from: Destination, to: Destination, selection: MoveOptions): Promise<number>;
  setPaused(from: Destination, options: PauseOptions, isPaused: boolean): Promise<void>;
  deleteDestination(destination: Destination, force: boolean): Promise<void>;
  policies(): Promise<StoredPolicies>;
  /** Counts the messages that a change would take, and remembers them for `applyPlan`. */
  plan(change: Change): Promise<Plan>;
  /** Makes the change to the counted messages only, and resolves with the number that it took. */
  applyPlan(change: Change, ticket: string): Promise<number>;
}

/** With `allowed`, a call is UNAUTHORIZED if the stored schedule sends to a destination outside those patterns. */
export interface ScheduleProvider {
  schedule(name: string, spec: ScheduleSpec, allowed?: readonly Destination[]): Promise<void>;
  unschedule(name: string, allowed?: readonly Destination[]): Promise<boolean>;
  schedules(): Promise<{ name: string; spec: ScheduleSpec; next: number }[]>;
}

export interface Identity {
  readonly clientId?: string | undefined;
  /** Random by default. */
  readonly idPrefix?: IdPrefix | undefined;
  /** A client's secret, which stays the same when it connects again. */
  readonly resumeKey?: string | undefined;
  /** Set for a process that shares the store: the name by which each holder knows this connection. */
  readonly member?: string | undefined;
}

export interface Watcher {
  warning(warning: Error): void;
  /** The way to the broker was lost, and with it every delivery. The provider is making a new one. */
  interrupted?(error: SpoolError): void;
  /** The provider is unusable from now on. */
  error(error: SpoolError): void;
}

export interface FeedOptions extends ConsumerOptions {
  /** Names a member's feed from one holder to the next. */
  readonly id?: number | undefined;
  /** Whether the deliveries go to one handler in turn, so that it may hold several of one group. */
  readonly sequential: boolean;
  /** Whether messages come in offset order, to one such feed at a time, and wait for a failed one. */
  readonly ordered?: boolean | undefined;
  /** Whether a group stays with this feed until it closes, and not only while it holds a message of it. */
  readonly pinsGroups?: boolean;
  /** Whether it polls while it holds messages only to fetch ahead. A delivery limit then gives it one at a time. */
  readonly pushesAhead?: boolean | undefined;
  /** For a topic subscription without a name, where the broker has a store. */
  readonly backlogLimit?: BacklogLimit;
  /** Called when a seek has taken back all that the feed has given out. */
  readonly onSeek?: (() => void) | undefined;
  /** Called when a poll that came up short is worth repeating. It may poll at once. */
  readonly wake: () => void;
}

export const DEFAULT_BACKLOG_BYTES: number = 64 * 2 ** 20;

/** Keeps a subscriber that has stopped from filling the store. */
export interface BacklogLimit {
  /** A quarter of the store's room applies instead, if that is less. */
  readonly bytes: number;
  /** Called once. It must close the feed. */
  readonly onExceeded: (error: SpoolError) => void;
}

/** How the messages of a poll will be used. */
export type PollMode =
  | 'normal'
  /** As 'normal', and they begin a batch. The groups that the feed holds already count as another consumer's. */
  | 'batch'
  /** They are acknowledged, durably, before the application sees them. */
  | 'ack-first'
  /** The session asks while it holds others, so it must not be made to wait for those. */
  | 'holding'
  /** They are fetched ahead, and may never be seen. The poll ends before a message that was delivered before. */
  | 'ahead';

export interface Feed {
  /** Takes up to `max` of the messages that are available, without waiting for more. One poll at a time. */
  poll(max: number, mode: PollMode): Delivery[] | Promise<Delivery[]>;
  /**
   * For a batch that has waited: `rateLimit` counts its messages from when it starts, and no longer from their polls.
   * Resolves with the milliseconds until it may start. Requires: no poll is under way.
   */
  bookBatch?(): Promise<number> | undefined;
  /** Deliveries stay valid. Requires: no poll is under way. */
  close(): Promise<void>;
}

/** A message in a consumer's hands. It is committed or released once, through the provider that made it. */
export interface Delivery {
  readonly envelope: Envelope;
  readonly deliveryCount: number;
  readonly redelivered: boolean;
  /** Only from `get` and `browse`. */
  readonly state?: MessageState | undefined;
}

export const MESSAGE_STATES = ['ready', 'delayed', 'retrying', 'in-flight', 'prepared'] as const;
/**
 * The state of a message in its queue.
 * - `'ready'`: can be delivered now.
 * - `'delayed'`: waits for its `delay`.
 * - `'retrying'`: waits for the back-off after a failure.
 * - `'in-flight'`: a consumer has it.
 * - `'prepared'`: was received by a transaction that is now prepared.
 *
 * @useDeclaredType
 */
export type MessageState = (typeof MESSAGE_STATES)[number];

/** A delivery to another process, and the number by which that process knows it. */
export interface TaggedDelivery {
  readonly tag: number;
  readonly delivery: Delivery;
}

export interface ResumedDelivery extends Partial<TaggedDelivery> {
  readonly tag: number;
  /** The new feed of its consumer. A provider that is not the broker itself needs this and `delivery`. */
  readonly feed?: Feed;
}

/** For all the messages that a consumer had when its process died, or its connection was lost. */
export const CONSUMER_LOST: Release = {
  outcome: 'rolled-back',
  reason: 'The connection of its consumer was lost',
  isCrash: true,
};

export interface Release {
  readonly outcome:
    | /** The application never saw it. */ 'unseen'
    | /** It was seen, but refused for lack of room: the delivery is not counted. */ 'refused'
    | /** An orderly close: counted, but no failure. */ 'closed'
    | /** A failure, to be redelivered at once. */ 'rolled-back'
    | /** A failure, to be redelivered after the policy's back-off, or after `delay`. */ 'failed'
    | /** To be redelivered after `delay`. The delivery is not counted. */ 'postponed'
    | /** To be dead-lettered now. A message that is a dead letter already has failed instead. */ 'rejected';
  readonly delay?: number;
  /** Any one of the messages may have killed its consumer. A broker that can single it out spares the others. */
  readonly isCrash?: boolean | undefined;
  /** The handler ran past its listener's `timeout`. Only the stats use it. */
  readonly isTimeout?: boolean | undefined;
  /** For `deadLetterReason`. */
  readonly reason?: string;
  /** For `deadLetterError`. */
  readonly error?: string;
}

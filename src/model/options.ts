import type { Destination, Target } from './destination.js';
import type { DeadLetterSource, OnDuplicate, Origin, Properties } from './headers.js';
import type { PolicyChange } from './policy.js';

/** The options of `connect`. An unknown option, here or in any other call, is `INVALID_ARGUMENT`. */
export interface ConnectOptions {
  /** When a send, acknowledgement or commit resolves. Default `'always'`. */
  fsync?: FsyncPolicy;
  /** Lets syncs run on the main thread while they are very fast. Default true. */
  blockingSync?: boolean;
  /** Called repeatedly during recovery, and during a restore from the replica. */
  onProgress?: (progress: Progress) => void;
  /** The size at which the journal starts a new file. Default 32 MiB. Saved in the store. */
  segmentBytes?: number;
  /**
   * The store's size limit, above which sends fail with `STORE_FULL`. Default: none. Saved in the store. `Infinity`
   * removes the limit.
   */
  maxBytes?: number;
  /** The largest message that this connection may send. Default 64 MiB. */
  maxMessageBytes?: number;
  /**
   * How many milliseconds to wait for another process or machine to release the store, before failing with `LOCKED`.
   * Default 0.
   */
  lockTimeout?: number;
  /** Lets several processes on this machine use the store at once. Each must set it. Default false. */
  share?: boolean;
  /** A namespace for durable subscription names. Only one connection at a time may use a `clientId`. */
  clientId?: string;
  /**
   * The default policy for all destinations. Saved in the store. Only the given fields change, and `null` removes a
   * field.
   */
  policy?: PolicyChange;
  /**
   * Policies by queue name or `'topic:name'`, with the wildcards of topics. Matching entries are merged by field, and
   * the most specific wins. Saved in the store. Only the given fields change, and `null` removes a field or an entry.
   */
  policies?: Record<string, PolicyChange | null>;
  /** Whether to create a missing store. Default true. With false, a missing store is `NOT_FOUND`. */
  create?: boolean;
  /** Creates OpenTelemetry spans for sends and handlers, and passes their context in properties. Default false. */
  tracing?: boolean;
  /**
   * Keeps a copy of the store in an S3 bucket, such as `'s3://bucket/prefix'`. A sync then completes only when the
   * bucket has the data too. An empty directory is restored from the bucket. Saved in the store. `null` removes the
   * option and retires the replica.
   */
  replica?: string | ReplicaOptions | null;
}

/** The long form of `ConnectOptions.replica`. */
export interface ReplicaOptions {
  /**
   * `'s3://bucket/prefix'`. The AWS SDK finds the credentials, the region and `AWS_ENDPOINT_URL` in its usual places.
   */
  url: string;
  /** The URL of a service other than AWS. With this option or `AWS_ENDPOINT_URL`, requests use path-style addresses. */
  endpoint?: string;
  /** How many milliseconds the machine that has the store may be silent before another takes over. Default 15,000. */
  lease?: number;
}

/**
 * When a write is confirmed.
 * - `'always'`: once it is on stable storage. It survives a power cut.
 * - `{ interval }`: once the OS has it. The store syncs every `interval` milliseconds. A confirmed write survives a
 *   crash of the process, but a power cut can lose it.
 * - `'never'`: like `{ interval }`, without the periodic sync.
 */
export type FsyncPolicy = 'always' | 'never' | { interval: number };

/** The argument of `ConnectOptions.onProgress`. */
export interface Progress {
  /** Bytes processed so far. */
  done: number;
  /** Bytes to process in total. */
  total: number;
}

/** The options of a send. */
export interface SendOptions {
  /** Values that selectors can filter on. Each name must be a valid selector identifier. */
  properties?: Properties;
  /** Treats `properties` as STOMP headers: any name is allowed, and selectors convert their text. Default false. */
  untyped?: boolean;
  /** 0 to 9. A higher priority is delivered first. Default 4. */
  priority?: number;
  /** Milliseconds from the send until the message expires. Default 0: it never expires. */
  ttl?: number;
  /** Milliseconds from the send until the message can be delivered. Default 0. */
  delay?: number;
  /** With false, the send does not wait for the disk, and a crash may lose the message. Default true. */
  persistent?: boolean;
  /** A label for the application's own use. */
  type?: string;
  /** Matches a reply to its request. */
  correlationId?: string;
  /** Where the receiver should send a reply. */
  replyTo?: Target;
  /** Messages of one group are delivered in order, and never to two handlers at once. */
  group?: string;
  /**
   * Makes the send safe to repeat. A send with the same `dedupId` to the same destination within the policy's
   * `dedupWindow` stores nothing, and resolves with the first message's id.
   */
  dedupId?: string;
  /**
   * A unique name for the message in its queue, for `get`, `cancel` and `onDuplicate`. Queues only. At most 1,024
   * bytes. The key is free again once the message is acknowledged, cancelled, expired or dead-lettered. A transaction
   * applies its acknowledgements and cancels before its sends, so a handler can reuse its message's key.
   */
  key?: string;
  /** What to do if the `dedupId` was seen or the `key` is in use. `dedupId` is checked first. Default `'ignore'`. */
  onDuplicate?: OnDuplicate;
  /**
   * For bridges. A store drops a second message with the same origin and destination, however late it comes. The send
   * always syncs.
   */
  origin?: Origin;
  /** To copy a dead letter, pass its `deadLetter`. `redrive` then returns the copy to the same place. */
  deadLetter?: DeadLetterSource;
}

/** One message of `sendBatch`: its `body`, and its send options. */
export type BatchEntry<Body = unknown> = SendOptions & { body: Body };

/** Limits how long a call waits. */
export interface Wait {
  /** Milliseconds. Default: no limit. */
  timeout?: number;
  /** Ends the wait. The call rejects with `signal.reason`. */
  signal?: AbortSignal;
}

/** Selects messages. By default, all messages are selected. */
export interface Selection {
  /** A JMS message selector, such as `"region = 'EU' AND total > 100"`. */
  selector?: string;
  /** Selects messages whose properties equal these values. Combined with `selector` by AND. */
  where?: Properties;
  /**
   * For a topic: the durable subscription whose backlog is meant. Without it, `browse` and `purge` act on the topic's
   * retained messages.
   */
  subscription?: string;
  /** The subscription's `clientId`, or null if it has none. Default: this connection's `clientId`. */
  clientId?: string | null;
  /** Selects only the message at this offset. Unlike an id, an offset is always unique in its destination. */
  offset?: number;
  /** Selects the range from `offset` to this offset, inclusive. */
  lastOffset?: number;
}

/** The options of `Admin.purge`. */
export interface RemovalOptions extends Selection {
  /** Only counts the messages. It rejects with `QUEUE_FULL` or `CONFLICT` if the real call would. */
  dryRun?: boolean;
}

/** The options of `Admin.replay`. */
export interface ReplayOptions extends Pick<RemovalOptions, 'selector' | 'where' | 'dryRun'> {
  /** Selects messages that were first sent at or after this time, in epoch milliseconds. */
  since: number;
  /** Selects messages that were first sent at or before this time, in epoch milliseconds. Default: no limit. */
  until?: number;
  /** The queue to send the messages to. Default: their original queue. */
  to?: Target;
}

export type ReplayRequest = ReplayOptions & { to?: Destination };

/** The options of `Admin.seek`. */
export interface SeekOptions extends Pick<Selection, 'clientId'> {
  /** The name of the durable subscription. */
  subscription: string;
  /** The subscription's new position. */
  to: StartAt;
}

/** The options of `Admin.move`. */
export interface MoveOptions extends RemovalOptions {
  /** Selects only the message with this id. If the source has two, the older message is moved. */
  id?: string;
}

/** The options of `Admin.pause` and `Admin.resume`. For a topic, `subscription` is required. */
export type PauseOptions = Pick<Selection, 'subscription' | 'clientId'>;

/**
 * Where a subscription starts among a topic's retained messages.
 * - `'new'`: only messages that are sent from now on.
 * - `'earliest'`: the oldest retained message.
 * - `{ offset }`: this offset, inclusive. The topic must have no wildcard.
 * - `{ time }`: this time in epoch milliseconds, inclusive.
 */
export type StartAt = 'new' | 'earliest' | { offset: number } | { time: number };

/** The options of a consumer or listener. */
export interface ConsumerOptions {
  /**
   * A JMS message selector. On a queue, messages that do not match stay for other consumers. On a topic, the
   * subscription does not get them.
   */
  selector?: string;
  /** Selects messages whose properties equal these values. Combined with `selector` by AND. */
  where?: Properties;
  /**
   * For a topic: the name of a durable subscription, which collects messages while no consumer is open. Consumers with
   * the same name share its messages.
   */
  subscription?: string;
  /** For a topic: where a new subscription starts. Default `'new'`. */
  startAt?: StartAt;
  /** Skips messages sent by this connection or, for a durable subscription, by its `clientId`. Default false. */
  noLocal?: boolean;
  /** How many messages may be fetched ahead from a remote broker. An embedded store does not prefetch. */
  prefetch?: number;
}

/**
 * How a session's messages are acknowledged.
 * - `'transacted'`: by `session.commit()`, together with the session's sends.
 * - `'individual'`: `message.ack()` acknowledges that message.
 * - `'client'`: `message.ack()` acknowledges every message that the session has received.
 * - `'auto'`: before `receive` resolves, or after a listener or a `for await` body completes.
 * - `'dups-ok'`: like `'auto'`, without waiting for the disk.
 */
export type AckMode = 'transacted' | 'individual' | 'client' | 'auto' | 'dups-ok';

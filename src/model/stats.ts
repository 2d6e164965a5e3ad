export interface BacklogStats {
  /** All that is not yet acknowledged, in flight and delayed included. */
  depth: number;
  inFlight: number;
  consumers: number;
  /** Messages that left unconsumed, over the life of the store. */
  expired: number;
  dropped: number;
  deadLettered: number;
  purged: number;
}

export interface QueueStats extends BacklogStats {
  name: string;
}

export interface SubscriptionStats extends BacklogStats {
  name: string;
  clientId?: string;
  topic: string;
  /** Everything up to and including this offset is acknowledged, or was not for this subscription. */
  committedOffset: number;
}

/** Something that keeps messages on disk. A message that several hold counts for each. */
export interface SpaceHolder {
  kind: 'queue' | 'subscription' | 'retention' | 'prepared' | 'dedup';
  /** The queue or the topic. */
  name?: string;
  subscription?: string;
  messages: number;
  /** Estimated from the average size of neighbouring messages. */
  bytes: number;
}

export interface DiskStats {
  segments: number;
  journalBytes: number;
  indexBytes: number;
  /** Checkpoints, and torn tails that were kept aside. */
  otherBytes: number;
  /** Held back for a full disk. */
  reserveBytes: number;
  /** The messages that something still needs. The rest of `journalBytes` is compaction's to reclaim. */
  liveBytes: number;
  maxBytes?: number;
  /** Largest first. */
  holders: SpaceHolder[];
}

/** What opening the store did. */
export interface RecoveryStats {
  /** Whether the store had been closed in good order. */
  clean: boolean;
  duration: number;
  replayedBytes: number;
  /** A torn tail: its length, and the file that keeps it. */
  cutBytes: number;
  cutFile?: string;
  rebuiltIndexes: number;
}

export interface Stats {
  diskBytes: number;
  queues: QueueStats[];
  /** One row per durable subscription and concrete topic. */
  subscriptions: SubscriptionStats[];
  /** Transactions that are prepared and undecided. `age` is in milliseconds. */
  prepared: { xid: string; age: number; sends: number; acks: number }[];
  disk: DiskStats;
  recovery: RecoveryStats;
}

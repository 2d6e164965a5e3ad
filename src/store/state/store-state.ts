import type { Destination } from '../../model/destination.js';
import type { Settings } from '../../model/policy.js';
import type { SpaceHolder } from '../../model/stats.js';
import {
  type Catalog,
  DEDUP_LOG,
  FIRST_SUBSCRIPTION,
  FIRST_USER_LOG,
  type Prepared,
  RETENTION_ID,
  STAGING_LOG,
  type SubscriptionState,
} from '../api/catalog.js';
import { type StoredSchedule, type SubscriptionSpec, pauseKey } from '../api/commands.js';
import { HANDOVER_KEY, type MemberRecord } from '../api/handover.js';
import { parseHandover } from '../format/handover-record.js';
import type { Declaration } from '../format/records.js';
import type { IndexBlock } from '../index/index-block.js';
import type { IndexedSegment } from '../index/indexed-segment.js';
import type { AckState } from './ack-state.js';
import type { BridgedOffsets } from './bridged-offsets.js';
import { DestinationLog } from './destination-log.js';

/** The state that results from applying every confirmed record. */
export class StoreState implements Catalog {
  readonly storeId: string;
  settings: Settings = {};
  /** Where a new log begins: above every offset of a deleted log, so that deleted names need not be remembered. */
  firstOffset: number = 1;
  nextLog: number = FIRST_USER_LOG;
  nextSubscription: number = FIRST_SUBSCRIPTION;
  readonly logs: Map<number, DestinationLog> = new Map();
  readonly queues: Map<string, DestinationLog> = new Map();
  readonly topics: Map<string, DestinationLog> = new Map();
  readonly subscriptions: Map<number, SubscriptionState> = new Map();
  readonly prepared: Map<string, Prepared> = new Map();
  /** The source offsets that bridges have already delivered here, by source and target. */
  readonly bridgeOffsets: Map<string, BridgedOffsets> = new Map();
  /** What transaction managers have asked the store to remember. */
  readonly metadata: Map<string, string> = new Map();
  readonly paused: Set<string> = new Set();
  readonly schedules: Map<string, StoredSchedule> = new Map();
  /** In the order of their records. The last is the open one. */
  segments: IndexedSegment[] = [];
  /** How many times compaction has removed or rewritten segments since the store was opened. */
  compactions: number = 0;
  readonly dedup: DestinationLog;
  readonly staging: DestinationLog;

  constructor(storeId: string) {
    this.storeId = storeId;
    const internal = (log: number, name: string): DestinationLog =>
      new DestinationLog({ log, destination: { kind: 'queue', name }, temporary: false }, this.firstOffset);
    this.logs.set(DEDUP_LOG, (this.dedup = internal(DEDUP_LOG, '(dedup keys)')));
    this.logs.set(STAGING_LOG, (this.staging = internal(STAGING_LOG, '(prepared sends)')));
  }

  get open(): IndexedSegment {
    return this.segments[this.segments.length - 1];
  }

  findLog({ kind, name }: Destination): DestinationLog | undefined {
    return (kind === 'queue' ? this.queues : this.topics).get(name);
  }

  findAckState(log: number, subscriptionId: number): AckState | undefined {
    return this.logs.get(log)?.ackStates.get(subscriptionId);
  }

  addLog(declaration: Declaration): DestinationLog {
    const log = new DestinationLog(declaration, this.firstOffset);
    this.logs.set(log.id, log);
    this.claimName(log);
    this.nextLog = Math.max(this.nextLog, log.id + 1);
    return log;
  }

  dropLog(log: DestinationLog): void {
    this.logs.delete(log.id);
    if (log.temporary) this.paused.delete(pauseKey(log.destination.name));
    this.releaseName(log, log.end);
  }

  /** Of two logs with one name, the older was deleted. The record of that may be pending, or lost to damage. */
  claimName(log: DestinationLog): void {
    const other = this.findLog(log.destination);
    log.isDeleted = other !== undefined && other.id > log.id;
    if (log.isDeleted) return;
    if (other !== undefined) other.isDeleted = true;
    this.#namesOf(log).set(log.destination.name, log);
  }

  /** `end` lies above every offset that the log has given out. */
  releaseName(log: DestinationLog, end: number): void {
    log.isDeleted = true;
    if (this.findLog(log.destination) === log) this.#namesOf(log).delete(log.destination.name);
    if (!log.temporary) this.firstOffset = Math.max(this.firstOffset, end);
  }

  #namesOf({ destination }: DestinationLog): Map<string, DestinationLog> {
    return destination.kind === 'queue' ? this.queues : this.topics;
  }

  /** The topics in which a subscription can have a backlog. Only a wildcard needs a scan of all topics. */
  topicsFor({ topic }: SubscriptionSpec): Iterable<DestinationLog> {
    if (/[*>]/.test(topic)) return this.topics.values();
    const log = this.topics.get(topic);
    return log === undefined ? [] : [log];
  }

  backlogsOf(spec: SubscriptionSpec): AckState[] {
    return Array.from(this.topicsFor(spec), (log) => log.ackStates.get(spec.id)).filter((found) => found !== undefined);
  }

  dropSubscription(id: number): void {
    const spec = this.subscriptions.get(id)?.spec;
    this.subscriptions.delete(id);
    if (spec?.name !== undefined) this.paused.delete(pauseKey(spec));
    const logs = spec === undefined ? this.topics.values() : this.topicsFor(spec);
    for (const log of logs) if (log.ackStates.delete(id)) log.version++;
  }

  *ackStates(): Generator<AckState, void> {
    for (const log of this.logs.values()) yield* log.ackStates.values();
  }

  /** Whose unacknowledged messages `ackState` tracks. `subscription` is the name of a durable one. */
  ownerOf({ log, subscriptionId }: AckState): Pick<SpaceHolder, 'kind' | 'subscription'> {
    if (log === this.dedup) return { kind: 'dedup' };
    if (log === this.staging) return { kind: 'prepared' };
    if (subscriptionId === RETENTION_ID) return { kind: 'retention' };
    if (log.queue !== undefined) return { kind: 'queue' };
    const subscription = this.subscriptions.get(subscriptionId)?.spec.name;
    return { kind: 'subscription', ...(subscription !== undefined && { subscription }) };
  }

  /** Whether the state holds nothing that is valid only while the store is open, such as a lease. */
  get isAtRest(): boolean {
    const { subscriptions, logs } = this.orphans();
    for (const { lease } of this.ackStates()) if (lease.length > 0) return false;
    return subscriptions.length + logs.length === 0;
  }

  get handover(): readonly MemberRecord[] {
    return parseHandover(this.metadata.get(HANDOVER_KEY));
  }

  /** The subscriptions and temporary queues that end with their connection, and were not handed over; and deleted logs. */
  orphans(): { subscriptions: number[]; logs: DestinationLog[] } {
    const { handover } = this;
    const keptIds = new Set(handover.flatMap(({ consumers }) => consumers.map(({ subscription }) => subscription)));
    const keptLogs = new Set(handover.flatMap(({ temporaryQueues }) => temporaryQueues));
    return {
      subscriptions: [...this.subscriptions]
        .filter(([id, state]) => !isLasting(state) && !keptIds.has(id))
        .map(([id]) => id),
      logs: [...this.logs.values()].filter(
        ({ id, temporary, isDeleted }) => isDeleted || (temporary && !keptLogs.has(id)),
      ),
    };
  }

  /** Makes the messages of `block` findable, unless their log was dropped. */
  attach(block: IndexBlock): void {
    const log = this.logs.get(block.log);
    if (log !== undefined && block.last >= log.end) throw new RangeError('a message lies beyond the end of its log');
    log?.attach(block);
  }

  /** Puts `rewrite`, if there is one, in the place of some neighbouring segments. */
  replace(old: readonly IndexedSegment[], rewrite: IndexedSegment | undefined): void {
    for (const { blocks } of old) for (const block of blocks) this.logs.get(block.log)?.detach(block);
    this.segments.splice(this.segments.indexOf(old[0]), old.length, ...(rewrite ? [rewrite] : []));
    for (const block of rewrite?.blocks ?? []) this.attach(block);
    this.compactions++;
  }
}

/** Whether the subscription outlives a restart. */
function isLasting({ spec, isSeeding }: SubscriptionState): boolean {
  return spec.name !== undefined && !isSeeding;
}

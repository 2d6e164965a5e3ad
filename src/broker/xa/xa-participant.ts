import type { Destination } from '../../model/destination.js';
import { type Envelope, hashKey } from '../../model/envelope.js';
import { SpoolError, ignore, show } from '../../model/errors.js';
import type { Headers } from '../../model/headers.js';
import type { Release } from '../../model/provider.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { CrashState, type Prepared, type ReadonlyAckState } from '../../store/api/catalog.js';
import { type PreparedAcks, Reason } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import { getOrCreate } from '../../util/maps.js';
import { type Committer, permanentIfTooLarge } from '../commit/committer.js';
import type { PreparedSend } from '../commit/prepared-keys.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import type { LocalDelivery } from '../delivery/local-delivery.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { Redelivery, ReleasedMessage } from '../lifecycle/redelivery.js';
import type { Router } from '../routing/router.js';

const MAX_PREPARED = 100_000;
/**
 * A serial caller counts as at most this many transactions. More means concurrent XA work, so sync off the main thread:
 * a blocking sync would delay the replies of the other participants.
 */
const MAX_SERIAL_TRANSACTIONS = 3;

/** The store as a participant in two-phase commit. Prepared sends wait in the staging log, and are routed at commit. */
export class XaParticipant {
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #consumerGroups: ConsumerGroups;
  readonly #committer: Committer;
  readonly #redelivery: Redelivery;
  readonly #errors: ErrorReporter;
  /** The xids whose prepare or outcome is being written. An entry is removed before any other waiter resumes. */
  readonly #busy: Map<string, Promise<unknown>> = new Map();

  constructor(
    store: MessageStore,
    router: Router,
    consumerGroups: ConsumerGroups,
    committer: Committer,
    redelivery: Redelivery,
    errors: ErrorReporter,
  ) {
    this.#store = store;
    this.#router = router;
    this.#consumerGroups = consumerGroups;
    this.#committer = committer;
    this.#redelivery = redelivery;
    this.#errors = errors;
    this.blockPrepared();
    for (const prepared of store.catalog.prepared.values()) {
      committer.preparedKeys.add(prepared.xid, this.#readHolders(prepared));
    }
  }

  /** Keeps the messages of the stored transactions from consumers. A message that is blocked already stays blocked. */
  blockPrepared(): void {
    for (const prepared of this.#store.catalog.prepared.values()) {
      this.#forEachAck(prepared, (tracker, offset) => tracker.block(offset, groupOf(tracker, offset)));
    }
  }

  async prepare(
    xid: string,
    given: readonly Envelope[],
    acks: readonly LocalDelivery[],
    clientId?: string,
  ): Promise<void> {
    const store = this.#store;
    const { prepared, staging } = store.catalog;
    if (prepared.has(xid) || this.#busy.has(xid)) {
      throw new SpoolError(
        'CONFLICT',
        `A transaction is already prepared as ${show(xid)}. Commit it or roll it back, or use another xid.`,
      );
    }
    if (prepared.size + this.#busy.size >= MAX_PREPARED) {
      throw new SpoolError(
        'BUSY',
        `The limit of ${MAX_PREPARED} prepared transactions is reached. Commit or roll back some first.`,
      );
    }
    const sends = this.#router.withoutDeleted(given);
    // A prepared transaction must be able to commit, so make the checks of a commit now.
    const { isRefusable } = this.#committer.build(sends, acks, clientId);
    const batch = new WriteBatch();
    batch.isRefusable = isRefusable;
    const holders: PreparedSend[] = [];
    for (const envelope of sends) {
      const { destination: to, dedupId, onDuplicate } = envelope;
      const staged = { to, dedupId, clientId, ...(onDuplicate !== 'ignore' && { onDuplicate }) };
      const copy = envelope.forward(staging.destination, { ...envelope.headers, staged });
      batch.append(staging, copy);
      const held = (envelope.holdsKey ? envelope.headers.key : undefined) ?? dedupId;
      if (held === undefined || envelope.duplicateOf !== undefined) continue;
      copy.keyHash = hashKey(held);
      holders.push(holderOf(envelope, to, dedupId));
    }
    if (acks.length > 0) batch.kind = 'move';
    for (const { tracker, envelope, deliveryCount } of acks) {
      // Write the count before the prepare, so that a rollback after a crash knows it. No state means a first delivery.
      const isFirst = deliveryCount === 1 && !tracker.ackState.redeliveries.has(envelope.offset);
      if (!isFirst) recordDeliveries(tracker, envelope.offset, deliveryCount, envelope.groupHash);
    }
    batch.command({ op: 'prepare', xid, time: store.clock.now(), staged: sends.length, holdings: byBacklog(acks) });
    const { preparedKeys } = this.#committer;
    try {
      preparedKeys.add(xid, holders);
      await this.#markBusy(xid, store.commit(batch, Durability.synced));
      // A full disk frees the keys of all pending writes, and this one may then have used the ballast.
      preparedKeys.add(xid, holders);
    } catch (error) {
      preparedKeys.delete(xid);
      throw permanentIfTooLarge(store, error, sends, acks);
    } finally {
      this.#busy.delete(xid);
    }
    for (const { tracker, envelope } of acks) {
      // A message that was replaced in flight is no longer in the backlog.
      if (tracker.ackState.unacked.has(envelope.offset)) tracker.block(envelope.offset, envelope.groupHash);
      else tracker.free(envelope.offset);
    }
  }

  async settle(
    xid: string,
    outcome: 'commit' | 'rollback',
    release: Release = { outcome: 'rolled-back' },
  ): Promise<void> {
    while (this.#busy.has(xid)) await this.#busy.get(xid)?.catch(ignore);
    const prepared = this.#store.catalog.prepared.get(xid);
    if (prepared === undefined) {
      throw new SpoolError(
        'NOT_FOUND',
        `No transaction is prepared as ${show(xid)}. It may already be committed or rolled back.`,
      );
    }
    try {
      await this.#markBusy(xid, outcome === 'commit' ? this.#commit(prepared) : this.#rollBack(prepared, release));
    } finally {
      this.#busy.delete(xid);
    }
  }

  async list(): Promise<string[]> {
    // If another machine has taken over, a transaction manager would roll back that machine's branches by this list.
    if (this.#store.replica !== undefined) await this.#store.replica.renewLease();
    await Promise.allSettled(this.#busy.values());
    // A prepare that has just failed may be stored all the same.
    if (this.#store.failure !== undefined) throw this.#store.failure;
    return [...this.#store.catalog.prepared.keys()];
  }

  #markBusy(xid: string, work: Promise<void>): Promise<void> {
    this.#busy.set(xid, work);
    if (this.#busy.size + this.#store.catalog.prepared.size > MAX_SERIAL_TRANSACTIONS) this.#store.keepLoopFree();
    return work;
  }

  async #commit(prepared: Prepared): Promise<void> {
    const store = this.#store;
    const { staging } = store.catalog;
    const slice = new TimeSlice(store.clock, store);
    const sends: Envelope[] = [];
    let clientId: string | undefined;
    for (const offset of (staging.queue as ReadonlyAckState).unacked.values(...prepared.staged)) {
      const stored = store.read(staging, offset);
      const { staged, ...headers } = stored.headers as Required<Headers>;
      const envelope = stored.forward(staged.to, headers);
      envelope.dedupId = staged.dedupId;
      envelope.onDuplicate = staged.onDuplicate ?? 'ignore';
      clientId = staged.clientId;
      sends.push(envelope);
      if (slice.isOver()) await slice.next();
    }
    const builder = this.#committer.begin();
    builder.kind = 'settle';
    this.#forEachAck(prepared, ({ ackState }, offset) => builder.remove(ackState, Reason.acknowledged, offset));
    builder.sendAll(this.#router.withoutDeleted(sends), clientId);
    builder.command({ op: 'settle', xid: prepared.xid });
    await builder.write(Durability.synced);
    this.#committer.preparedKeys.delete(prepared.xid);
  }

  async #rollBack(prepared: Prepared, release: Release): Promise<void> {
    // Write the counts before the rollback, so that after a crash these messages still count as delivered.
    this.#forEachAck(prepared, (tracker, offset) => {
      if (!tracker.ackState.redeliveries.has(offset))
        recordDeliveries(tracker, offset, 1, tracker.groupLockedBy(offset));
    });
    await this.#store.commit(new WriteBatch().command({ op: 'settle', xid: prepared.xid }), Durability.synced);
    this.#committer.preparedKeys.delete(prepared.xid);
    const messages: ReleasedMessage[] = [];
    this.#forEachAck(prepared, (tracker, offset) => {
      const { log, redeliveries } = tracker.ackState;
      const deliveryCount = redeliveries.get(offset)?.deliveries ?? 1;
      try {
        messages.push({
          tracker,
          envelope: this.#store.read(log, offset, false),
          deliveryCount,
          priorRedelivery: undefined,
        });
      } catch (error) {
        this.#errors.report(error);
        tracker.free(offset);
      }
    });
    await this.#redelivery.release(messages, release);
  }

  /** The sends that hold a key or a `dedupId`. The index marks them with a key's hash. */
  #readHolders({ staged: [from, to] }: Prepared): PreparedSend[] {
    const store = this.#store;
    const { staging } = store.catalog;
    const { unacked } = staging.queue as ReadonlyAckState;
    const holders: PreparedSend[] = [];
    try {
      const rows = store.scan(staging);
      for (let found = rows.seek(unacked.next(from), to); found; found = rows.next()) {
        if (rows.key === 0 || !unacked.has(rows.offset)) continue;
        const stored = store.read(staging, rows.offset, false);
        const { staged } = stored.headers as Required<Headers>;
        holders.push(holderOf(stored, staged.to, staged.dedupId));
      }
    } catch (error) {
      // The store must still open, so that the transaction can be rolled back.
      this.#errors.report(error);
    }
    return holders;
  }

  /** Leaves out the messages of subscriptions and temporary queues that have been deleted. */
  #forEachAck({ holdings }: Prepared, visit: (tracker: DeliveryTracker, offset: number) => void): void {
    for (const { log, reader, offsets } of holdings) {
      const ackState = this.#store.catalog.findAckState(log, reader);
      const tracker = ackState && this.#consumerGroups.trackerOf(ackState);
      for (const offset of offsets) if (tracker?.ackState.unacked.has(offset)) visit(tracker, offset);
    }
  }
}

function holderOf(envelope: Envelope, to: Destination, dedupId: string | undefined): PreparedSend {
  return { to, id: envelope.id, key: envelope.holdsKey ? envelope.headers.key : undefined, dedupId };
}

function byBacklog(acks: readonly LocalDelivery[]): PreparedAcks[] {
  const offsets = new Map<ReadonlyAckState, number[]>();
  for (const { tracker, envelope } of acks) getOrCreate(offsets, tracker.ackState, () => []).push(envelope.offset);
  return Array.from(offsets, ([{ log, subscriptionId }, offsets]) => ({
    log: log.id,
    reader: subscriptionId,
    offsets,
  }));
}

function recordDeliveries(tracker: DeliveryTracker, offset: number, deliveries: number, group: number): void {
  const state = { deliveries, crashState: CrashState.none, due: 0, group };
  tracker.recordRedeliveries([[offset, state]], Durability.written).catch(ignore);
}

/** The hash of a message's group, or 0 if it has none or its index row cannot be read. */
function groupOf({ store, ackState }: DeliveryTracker, offset: number): number {
  try {
    const row = store.scan(ackState.log);
    return row.seek(offset, offset + 1) ? row.group : 0;
  } catch {
    return 0;
  }
}

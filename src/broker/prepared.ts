import type { Envelope, Headers } from '../model/envelope.js';
import { SpoolError, ignore, show } from '../model/errors.js';
import { type Backlog, type Mark, Phase } from '../store/backlog.js';
import { type Holding, Reason } from '../store/records.js';
import type { Prepared } from '../store/state.js';
import { Durability } from '../store/store.js';
import type { Broker } from './broker.js';
import type { LocalDelivery } from './delivery.js';
import type { Dispatcher } from './dispatcher.js';
import { Draft } from './draft.js';
import { type Held, release } from './release.js';
import { Pace } from './walk.js';

export const MAX_PREPARED = 100_000;
/** Sends up to this size in all are also kept in memory, so that a commit which follows soon need not read them. */
const MAX_KEPT_BYTES = 2 ** 20;

interface Send {
  readonly envelope: Envelope;
  readonly clientId: string | undefined;
}

/** The store as a participant in two-phase commit. Sends wait in a log of their own, and are routed at commit. */
export class PreparedTransactions {
  readonly #broker: Broker;
  /** The xids whose prepare or outcome is being written. */
  readonly #busy: Map<string, Promise<unknown>> = new Map();
  readonly #kept: Map<string, { readonly sends: Send[]; readonly bytes: number }> = new Map();
  #keptBytes: number = 0;

  constructor(broker: Broker) {
    this.#broker = broker;
  }

  /** Keeps what the transactions of an earlier run hold from consumers. */
  restore(): void {
    const { state, reader } = this.#broker.store;
    for (const prepared of state.prepared.values()) {
      for (const [dispatcher, offset] of this.#holdings(prepared)) {
        dispatcher.park(offset, reader.groupOf(dispatcher.backlog.log, offset));
      }
    }
  }

  async prepare(
    xid: string,
    sends: readonly Envelope[],
    acks: readonly LocalDelivery[],
    clientId?: string,
  ): Promise<void> {
    const { store } = this.#broker;
    const { state } = store;
    if (state.prepared.has(xid) || this.#busy.has(xid)) {
      throw new SpoolError(
        'CONFLICT',
        `A transaction is already prepared as ${show(xid)}. Settle it, or use another xid.`,
      );
    }
    if (state.prepared.size + this.#busy.size >= MAX_PREPARED) {
      throw new SpoolError('BUSY', `${MAX_PREPARED} transactions are prepared. Settle some first.`);
    }
    this.#rehearse(sends, acks, clientId);
    const draft = new Draft(this.#broker);
    for (const envelope of sends) {
      const s = { to: envelope.destination, dedupId: envelope.dedupId, clientId };
      draft.place(state.staging, envelope.forward(state.staging.destination, { ...envelope.headers, s }));
    }
    const holdings = new Map<Dispatcher, Holding>();
    for (const { dispatcher, envelope, deliveryCount } of acks) {
      const { log, reader, marks } = dispatcher.backlog;
      if (!holdings.has(dispatcher)) holdings.set(dispatcher, { log: log.id, reader, offsets: [] });
      holdings.get(dispatcher)?.offsets.push(envelope.offset);
      // It goes first, so that a rollback after any crash knows the count. No mark means a first delivery.
      if (deliveryCount > 1 || marks.has(envelope.offset)) markSeen(dispatcher, envelope.offset, deliveryCount);
    }
    draft.command({
      op: 'prepare',
      xid,
      time: store.clock.now(),
      staged: sends.length,
      holdings: [...holdings.values()],
    });
    const write = draft.write(acks.length > 0 ? 'move' : 'send', Durability.synced);
    this.#keep(xid, sends, clientId, draft.bytes);
    const parked = write.then(
      () => acks.forEach(({ dispatcher, envelope }) => dispatcher.park(envelope.offset, envelope.groupHash)),
      (error: unknown) => {
        this.#takeKept(xid);
        throw error;
      },
    );
    await this.#exclusively(xid, parked);
  }

  async settle(xid: string, outcome: 'commit' | 'rollback', reason: string | undefined): Promise<void> {
    while (this.#busy.has(xid)) await this.#busy.get(xid);
    const prepared = this.#broker.store.state.prepared.get(xid);
    if (prepared === undefined) {
      throw new SpoolError(
        'NOT_FOUND',
        `No transaction is prepared as ${show(xid)}. It may have been settled already.`,
      );
    }
    await this.#exclusively(xid, outcome === 'commit' ? this.#commit(prepared) : this.#rollBack(prepared, reason));
  }

  async list(): Promise<string[]> {
    await Promise.all(this.#busy.values());
    return [...this.#broker.store.state.prepared.keys()];
  }

  /** Meets now the refusals that a commit would, since after a prepare it must not be refused. */
  #rehearse(sends: readonly Envelope[], acks: readonly LocalDelivery[], clientId: string | undefined): void {
    const rehearsal = new Draft(this.#broker);
    for (const envelope of sends) rehearsal.send(envelope, clientId);
    for (const { dispatcher, envelope } of acks)
      rehearsal.remove(dispatcher.backlog, Reason.acknowledged, envelope.offset);
    rehearsal.checkCaps();
  }

  #keep(xid: string, sends: readonly Envelope[], clientId: string | undefined, bytes: number): void {
    if (sends.length === 0 || this.#keptBytes + bytes > MAX_KEPT_BYTES) return;
    this.#keptBytes += bytes;
    this.#kept.set(xid, { sends: sends.map((envelope) => ({ envelope: envelope.copy(), clientId })), bytes });
  }

  #takeKept(xid: string): Send[] | undefined {
    const kept = this.#kept.get(xid);
    this.#kept.delete(xid);
    this.#keptBytes -= kept?.bytes ?? 0;
    return kept?.sends;
  }

  async #readStaged(prepared: Prepared): Promise<Send[]> {
    const { store } = this.#broker;
    const { staging } = store.state;
    const pace = new Pace(store);
    const sends: Send[] = [];
    for (const offset of (staging.queue as Backlog).waiting.values(...prepared.staged)) {
      const stored = store.reader.read(staging, offset);
      const { s, ...headers } = stored.headers as Headers & Required<Pick<Headers, 's'>>;
      const envelope = stored.forward(s.to, headers);
      envelope.dedupId = s.dedupId;
      sends.push({ envelope, clientId: s.clientId });
      if (pace.isDue()) await pace.pause();
    }
    return sends;
  }

  async #commit(prepared: Prepared): Promise<void> {
    const sends = this.#takeKept(prepared.xid) ?? (await this.#readStaged(prepared));
    const draft = new Draft(this.#broker);
    for (const { envelope, clientId } of sends) {
      if (!this.#broker.queues.isGone(envelope.destination)) draft.send(envelope, clientId);
    }
    for (const [{ backlog }, offset] of this.#holdings(prepared)) draft.remove(backlog, Reason.acknowledged, offset);
    draft.command({ op: 'settle', xid: prepared.xid });
    await draft.write('settle', Durability.synced);
  }

  async #rollBack(prepared: Prepared, reason: string | undefined): Promise<void> {
    const { store } = this.#broker;
    this.#takeKept(prepared.xid);
    // They go first, so that no crash can make these messages pass for unseen.
    for (const [dispatcher, offset] of this.#holdings(prepared)) {
      if (!dispatcher.backlog.marks.has(offset)) markSeen(dispatcher, offset, 1);
    }
    await store.command({ op: 'settle', xid: prepared.xid }, Durability.synced);
    const held: Held[] = [];
    for (const [dispatcher, offset] of this.#holdings(prepared)) {
      const { log, marks } = dispatcher.backlog;
      try {
        const envelope = store.reader.read(log, offset, false);
        held.push({ dispatcher, envelope, deliveryCount: marks.get(offset)?.deliveries ?? 1 });
      } catch (error) {
        this.#broker.report(error);
        dispatcher.free(offset);
      }
    }
    await release(
      this.#broker,
      held,
      reason === undefined ? { outcome: 'rolled-back' } : { outcome: 'failed', reason },
    );
  }

  /** Those of a subscription or temporary queue that has gone are left out. */
  *#holdings({ holdings }: Prepared): Generator<[Dispatcher, number], void> {
    for (const holding of holdings) {
      const backlog = this.#broker.store.state.findBacklog(holding);
      const dispatcher = backlog === undefined ? undefined : this.#broker.dispatcherOf(backlog);
      for (const offset of holding.offsets) if (dispatcher?.backlog.waiting.has(offset)) yield [dispatcher, offset];
    }
  }

  #exclusively(xid: string, work: Promise<void>): Promise<void> {
    const leave = (): unknown => this.#busy.delete(xid);
    this.#busy.set(xid, work.then(leave, leave));
    return work;
  }
}

function markSeen(dispatcher: Dispatcher, offset: number, deliveries: number): void {
  const mark: Mark = { deliveries, phase: Phase.idle, due: 0, group: 0 };
  dispatcher.mark([[offset, mark]], Durability.written).catch(ignore);
}

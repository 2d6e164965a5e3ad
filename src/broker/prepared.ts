import type { Envelope, Headers } from '../model/envelope.js';
import { SpoolError, show } from '../model/errors.js';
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

/** The store as a participant in two-phase commit. Sends wait in a log of their own, and are routed at commit. */
export class PreparedTransactions {
  readonly #broker: Broker;
  /** The xids whose prepare or outcome is being written. */
  readonly #busy: Map<string, Promise<unknown>> = new Map();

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
    const marks = new Map<Dispatcher, [number, Mark][]>();
    for (const { dispatcher, envelope, deliveryCount: deliveries } of acks) {
      const list = marks.get(dispatcher) ?? [];
      marks.set(dispatcher, list);
      list.push([envelope.offset, { deliveries, phase: Phase.idle, due: 0, group: 0 }]);
    }
    const holdings = [...marks].map(([{ backlog }, list]): Holding => ({
      log: backlog.log.id,
      reader: backlog.reader,
      offsets: list.map(([offset]) => offset),
    }));
    draft.command({ op: 'prepare', xid, time: store.clock.now(), staged: sends.length, holdings });
    // They go first, so that a rollback after any crash knows that the messages were seen.
    for (const [dispatcher, list] of marks) dispatcher.mark(list, Durability.written).catch(() => undefined);
    const parked = draft.write(acks.length > 0 ? 'move' : 'send', Durability.synced).then(() => {
      for (const { dispatcher, envelope } of acks) dispatcher.park(envelope.offset, envelope.groupHash);
    });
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

  async #commit(prepared: Prepared): Promise<void> {
    const { store, queues } = this.#broker;
    const { staging } = store.state;
    const pace = new Pace(store);
    const staged: Envelope[] = [];
    for (const offset of (staging.queue as Backlog).waiting.values(...prepared.staged)) {
      staged.push(store.reader.read(staging, offset));
      if (pace.isDue()) await pace.pause();
    }
    const draft = new Draft(this.#broker);
    for (const stored of staged) {
      const { s, ...headers } = stored.headers as Headers & Required<Pick<Headers, 's'>>;
      const envelope = stored.forward(s.to, headers);
      envelope.dedupId = s.dedupId;
      if (!queues.isGone(s.to)) draft.send(envelope, s.clientId);
    }
    for (const [{ backlog }, offset] of this.#holdings(prepared)) draft.remove(backlog, Reason.acknowledged, offset);
    draft.command({ op: 'settle', xid: prepared.xid });
    await draft.write('settle', Durability.synced);
  }

  async #rollBack(prepared: Prepared, reason: string | undefined): Promise<void> {
    const { store } = this.#broker;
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
    const done = work.finally(() => this.#busy.delete(xid));
    this.#busy.set(xid, Promise.allSettled([done]));
    return done;
  }
}

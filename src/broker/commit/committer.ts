import type { Destination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, hasCode, isRefusal } from '../../model/errors.js';
import type { MessageRef } from '../../model/headers.js';
import { type Delivery, MESSAGE_OVERHEAD_BYTES } from '../../model/provider.js';
import { yieldTurn } from '../../platform/clock.js';
import { Reason } from '../../store/api/commands.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import { DONE } from '../../util/deferred.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { LocalDelivery } from '../delivery/local-delivery.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { Router } from '../routing/router.js';
import { InFlightKeys } from './duplicate-detector.js';
import { PreparedKeys } from './prepared-keys.js';
import { type KeyServices, TransactionBuilder } from './transaction-builder.js';

/** While more than this waits for the disk, a non-persistent send waits for its write too. */
const MAX_UNAWAITED_BYTES = 2 ** 20;
/** An empty commit resolves at once, so a loop of them would starve the event loop. One in this many yields. */
const EMPTY_COMMITS_PER_TURN = 1024;
/** A refusal rejects at once, and only the event loop can make room. One in this many yields. */
const REFUSALS_PER_TURN = 16;

/** Builds and commits transactions. */
export class Committer implements KeyServices {
  readonly inFlightKeys: InFlightKeys = new InFlightKeys();
  readonly preparedKeys: PreparedKeys = new PreparedKeys();
  readonly consumerGroups: ConsumerGroups;
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #errors: ErrorReporter;
  #emptyCommits: number = 0;
  #refusals: number = 0;
  #lastUnawaited: Promise<void> | undefined = undefined;

  constructor(store: MessageStore, router: Router, consumerGroups: ConsumerGroups, errors: ErrorReporter) {
    this.#store = store;
    this.#router = router;
    this.consumerGroups = consumerGroups;
    this.#errors = errors;
  }

  begin(): TransactionBuilder {
    return new TransactionBuilder(this.#store, this.#router, this);
  }

  /** Routes an application's transaction, and writes nothing. Throws QUEUE_FULL or CONFLICT. */
  build(sends: readonly Envelope[], acks: readonly LocalDelivery[], clientId: string | undefined): TransactionBuilder {
    for (let i = 0; i < acks.length; i++) if (acks[i].tracker.isRevoked) throw revoked();
    const builder = this.begin();
    for (let i = 0; i < acks.length; i++)
      builder.remove(acks[i].tracker.ackState, Reason.acknowledged, acks[i].envelope.offset);
    builder.sendAll(sends, clientId);
    builder.checkCaps();
    return builder;
  }

  /** Applies an application's sends and acknowledgements as one transaction. With `lazy`, it waits for no sync. */
  commit(sends: readonly Envelope[], acks: readonly LocalDelivery[], clientId?: string, lazy?: boolean): Promise<void> {
    let isPersistent = acks.length > 0;
    for (let i = 0; i < sends.length; i++) isPersistent ||= sends[i].persistent || sends[i].isBridged;
    try {
      const write = this.build(sends, acks, clientId).write(
        isPersistent && !lazy ? Durability.policy : Durability.written,
      );
      if (write !== DONE) return isPersistent ? write : this.#withoutWaiting(sends, write);
      if (this.#store.replica?.isLeased === false) return this.#store.commit(new WriteBatch(), Durability.written);
      return ++this.#emptyCommits % EMPTY_COMMITS_PER_TURN === 0 ? yieldTurn(this.#store.clock) : DONE;
    } catch (thrown) {
      return this.#reject(this.#errors.toClientError(permanentIfTooLarge(this.#store, thrown, sends, acks)));
    }
  }

  /** Durably removes a waiting message. False if it is absent, in flight or prepared. */
  async cancel(from: Destination, ref: MessageRef): Promise<boolean> {
    const builder = this.begin();
    const isCancelled = builder.cancel(from, ref);
    await builder.write(Durability.policy);
    if (!isCancelled) await this.#store.replica?.whenLeased();
    return isCancelled;
  }

  /** A full disk has refused the pending writes, so the keys of their sends are free. */
  onRefused(): void {
    this.inFlightKeys.clear();
    for (const xid of this.preparedKeys.xids) if (!this.#store.catalog.prepared.has(xid)) this.preparedKeys.delete(xid);
  }

  #reject(error: SpoolError): Promise<never> {
    if (!isRefusal(error) || ++this.#refusals % REFUSALS_PER_TURN !== 0) return Promise.reject(error);
    return yieldTurn(this.#store.clock).then(() => Promise.reject(error));
  }

  /** A non-persistent send resolves before its write. Polls wait for the write instead, so that they find the message. */
  #withoutWaiting(sends: readonly Envelope[], write: Promise<void>): Promise<void> {
    if (this.#store.pendingBytes > MAX_UNAWAITED_BYTES || this.#store.replica?.isLeased === false) return write;
    for (const { destination } of sends) {
      const { log, matcher } = this.#router.to(destination);
      if (log?.queue !== undefined) this.consumerGroups.of(log).setBarrier(write);
      for (const { spec } of matcher.subscriptions) this.consumerGroups.of(spec).setBarrier(write);
    }
    if (write !== this.#lastUnawaited) write.catch((cause: unknown) => this.#errors.reportDropped(cause));
    this.#lastUnawaited = write;
    return DONE;
  }
}

function revoked(): SpoolError {
  const message = 'A seek has moved the subscription since this message was received, so nothing was committed.';
  return new SpoolError('ROLLED_BACK', message);
}

/** Makes a STORE_FULL permanent if the transaction would not fit even an empty store. Returns other errors unchanged. */
export function permanentIfTooLarge(
  store: MessageStore,
  error: unknown,
  sends: readonly Envelope[],
  acks: readonly Delivery[],
): unknown {
  if (!hasCode(error, 'STORE_FULL')) return error;
  // The acknowledged messages take room until the transaction has committed.
  const stored = [...sends.filter(({ duplicateOf }) => duplicateOf === undefined), ...acks.map((ack) => ack.envelope)];
  const bytes = stored.reduce((sum, message) => sum + message.bytes + MESSAGE_OVERHEAD_BYTES, 0);
  if (!store.neverAdmits(bytes, acks.length > 0 ? 'move' : 'send')) return error;
  const message = `The store's maxBytes of ${store.catalog.settings.maxBytes} is too small for a transaction that needs ${bytes} bytes.`;
  return new SpoolError('STORE_FULL', `${message} Send less at once, or raise maxBytes.`, { permanent: true });
}

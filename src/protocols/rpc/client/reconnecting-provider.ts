import { type Destination, queue } from '../../../model/destination.js';
import type { Envelope } from '../../../model/envelope.js';
import { SpoolError, hasCode, ignore } from '../../../model/errors.js';
import type { MessageRef } from '../../../model/headers.js';
import { ID_PREFIX_BYTES, IdPrefix } from '../../../model/ids.js';
import type { Selection, Wait } from '../../../model/options.js';
import { MESSAGE_OVERHEAD_BYTES } from '../../../model/provider.js';
import type * as model from '../../../model/provider.js';
import { DONE } from '../../../util/deferred.js';
import { TaskGroup } from '../../../util/task-group.js';
import type { ForwardedName } from '../calls.js';
import { browseAcross } from './browse-across.js';
import { CallForwarder } from './call-forwarder.js';
import { FailoverTransport, type RetrySettings } from './failover-transport.js';
import { HeldDeliveries } from './held-deliveries.js';
import { type ClientIdentity, type Transport, checkNotStale, isStale } from './remote-provider.js';
import { Interruption } from './rpc-connection.js';

/** While this many bytes wait for the broker's confirmation, sends are refused. */
const MAX_PENDING_BYTES = 256 * 2 ** 20;
/** A poll waits through a short break, so that a takeover does not look like an empty queue. */
const POLL_TIMEOUT_MS = 2000;

/** Shows a broker that this connection still exists, even while it is not connected. */
export interface LifeSign {
  acquire(): Promise<void>;
  release(): Promise<void>;
}

/** How to reach one broker, again and again. */
export interface Connector extends RetrySettings {
  connect(identity: ClientIdentity, signal?: AbortSignal): Promise<Transport>;
  /** The path by which the broker knows a directory, if that differs. */
  locate?(directory: string): string;
  /** Only where a broker that closes hands over all that its clients hold to the next. */
  lifeSignOf?(identity: ClientIdentity): LifeSign;
}

interface OpenFeed {
  readonly from: Destination;
  readonly options: model.FeedOptions;
  /** The feed on the current transport. */
  inner: model.Feed;
}

export function newIdentity(platform: Connector['platform'], { clientId, idPrefix }: model.Identity): ClientIdentity {
  return {
    clientId,
    idPrefix: idPrefix ?? new IdPrefix(platform.randomBytes(ID_PREFIX_BYTES)),
    resumeKey: newSecret(platform),
  };
}

function newSecret(platform: Connector['platform']): string {
  return platform.randomBytes(16).toString('hex');
}

/** A provider that outlives its connections. Feeds, temporary queues and claims carry over. So do deliveries, but only through a handover. */
export class ReconnectingProvider extends CallForwarder implements model.Provider {
  readonly storeId: string;
  readonly capabilities: model.Capabilities;
  readonly idPrefix: IdPrefix;
  readonly #connector: Connector;
  readonly #failover: FailoverTransport;
  readonly #feeds: Set<OpenFeed> = new Set();
  readonly #temporaryKeys: string[] = [];
  readonly #claims: Set<string> = new Set();
  readonly #calls: TaskGroup = new TaskGroup();
  readonly #lifeSign: LifeSign | undefined;
  /** It stays empty without a life sign. */
  readonly #held: HeldDeliveries = new HeldDeliveries();
  #watcher: model.Watcher | undefined = undefined;
  readonly #earlyWarnings: Error[] = [];
  #lastLoss: Interruption | undefined = undefined;
  #lastFeedId: number = 0;
  #pendingBytes: number = 0;
  #closed: Promise<void> | undefined = undefined;

  static async open(connector: Connector, given: model.Identity): Promise<ReconnectingProvider> {
    const identity = newIdentity(connector.platform, given);
    return ReconnectingProvider.over(connector, identity, await connector.connect(identity));
  }

  static async over(connector: Connector, identity: ClientIdentity, first: Transport): Promise<ReconnectingProvider> {
    const provider = new ReconnectingProvider(connector, identity, first);
    await provider.#showLife();
    provider.#failover.use(first);
    return provider;
  }

  private constructor(connector: Connector, identity: ClientIdentity, first: Transport) {
    super();
    this.storeId = first.storeId;
    this.capabilities = first.capabilities;
    this.idPrefix = identity.idPrefix;
    this.#connector = connector;
    this.#lifeSign = connector.lifeSignOf?.(identity);
    this.#failover = new FailoverTransport({
      ...connector,
      connect: (signal) => connector.connect(identity, signal),
      restore: (transport) => this.#restore(transport),
      lost: (reason) => {
        this.#lastLoss = reason;
        // After a handover the deliveries are still good, and only the next broker knows whether there was one.
        if (this.#lifeSign === undefined) this.#watcher?.interrupted?.(reason);
      },
      failed: () => void this.#lifeSign?.release(),
      restored: () => this.#feeds.forEach(({ options }) => options.wake()),
    });
  }

  watch(watcher: model.Watcher): void {
    this.#watcher = watcher;
    for (const warning of this.#earlyWarnings.splice(0)) watcher.warning(warning);
    this.#failover.watch(watcher);
  }

  sibling(identity: model.Identity): Promise<model.Provider> {
    return ReconnectingProvider.open(this.#connector, identity);
  }

  forward(name: ForwardedName, args: unknown[]): Promise<unknown> {
    return this.#run((transport) => (transport[name] as (...given: unknown[]) => Promise<unknown>)(...args));
  }

  commit(sends: readonly Envelope[], acks: readonly model.Delivery[], lazy?: boolean): Promise<void> {
    return this.#transact(sends, acks, (transport, current) => transport.commit(sends, current, lazy));
  }

  commitTransaction(sends: readonly Envelope[], acks: readonly model.Delivery[]): Promise<void> {
    return this.#transact(sends, acks, (transport, current) => transport.commitTransaction(sends, current));
  }

  prepare(xid: string, sends: readonly Envelope[], acks: readonly model.Delivery[]): Promise<void> {
    return this.#transact(sends, acks, (transport, current) => transport.prepare(xid, sends, current));
  }

  release(deliveries: readonly model.Delivery[], release: model.Release): Promise<void> {
    const write = (transport: Transport): Promise<void> => {
      const live = this.#held.toSettle(deliveries).filter((delivery) => !isStale(delivery));
      return live.length === 0 ? DONE : transport.release(live, release);
    };
    if (this.#lifeSign === undefined) return this.#giveUp(write);
    return this.#run(write).finally(() => this.#held.delete(deliveries));
  }

  releasePrefetched(): Promise<void> {
    return this.#failover.transport?.releasePrefetched?.() ?? DONE;
  }

  async subscribe(from: Destination, given: model.FeedOptions): Promise<model.Feed> {
    const options = { ...given, id: ++this.#lastFeedId };
    const feed: OpenFeed = { from, options, inner: await this.#run((transport) => transport.subscribe(from, options)) };
    this.#feeds.add(feed);
    return {
      poll: (max, mode) => this.#poll(feed, max, mode),
      bookBatch: () => feed.inner.bookBatch?.(),
      close: () => (this.#feeds.delete(feed) ? this.#closeFeed(feed) : DONE),
    };
  }

  get(from: Destination, ref: MessageRef): Promise<model.Delivery | undefined> {
    return this.#run((transport) => transport.get(from, ref));
  }

  browse(from: Destination, selection: Selection): AsyncIterable<model.Delivery> {
    const open = (): Promise<AsyncIterable<model.Delivery>> =>
      this.#run(async (transport) => transport.browse(from, selection));
    return browseAcross(open, this.#lifeSign !== undefined);
  }

  override readonly createTemporaryQueue = async (
    key: string = newSecret(this.#connector.platform),
  ): Promise<Destination> => {
    const { name } = await this.#run((transport) => transport.createTemporaryQueue(key));
    this.#temporaryKeys.push(key);
    return queue(name);
  };

  override readonly claim = async (name: string): Promise<void> => {
    await this.#run((transport) => transport.claim(name));
    this.#claims.add(name);
  };

  override readonly unclaim = (name: string): Promise<void> =>
    this.#claims.delete(name) ? this.#giveUp((transport) => transport.unclaim(name)) : DONE;

  override readonly backup = (directory: string): Promise<void> => {
    const target = this.#connector.locate?.(directory) ?? directory;
    return this.#run((transport) => transport.backup(target));
  };

  /** It has an effect after a takeover, when this process holds the store. */
  limitClose(wait: Wait): Promise<never> | undefined {
    return this.#failover.transport?.limitClose?.(wait);
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#calls
      .idle()
      .then(() => this.#failover.close())
      .finally(() => this.#lifeSign?.release()));
  }

  /** Runs `work` on the current transport, or on the next. `close` waits for it. */
  #run<T>(work: (transport: Transport) => Promise<T>): Promise<T> {
    return this.#calls.add(this.#failover.run(work));
  }

  /**
   * For a call that releases something. The loss of the connection releases it too, or else the next `restore` does.
   * Through a handover it waits a while for that, so that other processes find the thing free.
   */
  async #giveUp(work: (transport: Transport) => Promise<void>): Promise<void> {
    const failover = this.#failover;
    try {
      if (this.#lifeSign !== undefined) await failover.run(work, POLL_TIMEOUT_MS);
      else if (failover.transport !== undefined) await work(failover.transport);
    } catch (error) {
      if (!hasCode(error, 'DISCONNECTED')) throw error;
    }
  }

  #closeFeed(feed: OpenFeed): Promise<void> {
    const current = this.#failover.transport;
    return this.#giveUp((transport) => (transport === current ? feed.inner.close() : DONE));
  }

  async #showLife(): Promise<void> {
    await this.#lifeSign?.acquire().catch((warning: Error) => {
      if (this.#watcher === undefined) this.#earlyWarnings.push(warning);
      else this.#watcher.warning(warning);
    });
  }

  async #transact(
    sends: readonly Envelope[],
    acks: readonly model.Delivery[],
    write: (transport: Transport, acks: readonly model.Delivery[]) => Promise<void>,
  ): Promise<void> {
    const mayHandOver = this.#lifeSign !== undefined;
    if (!mayHandOver) checkNotStale(acks);
    if (sends.length > 0 && this.#pendingBytes >= MAX_PENDING_BYTES) {
      const problem = `Over ${MAX_PENDING_BYTES} bytes are waiting for the broker`;
      throw new SpoolError('BUSY', `${problem}. Await earlier sends before making more.`);
    }
    let bytes = 0;
    for (const envelope of sends) {
      // The caller may reuse its buffer, and the send may have to wait for another connection.
      envelope.content = envelope.content.detach();
      bytes += envelope.bytes + MESSAGE_OVERHEAD_BYTES;
    }
    this.#pendingBytes += bytes;
    const attempt = (transport: Transport): Promise<void> => {
      const current = this.#held.toSettle(acks);
      checkNotStale(current);
      return write(transport, current).catch((error: unknown) => {
        if (error instanceof Interruption && !mayHandOver) checkNotStale(acks);
        throw error;
      });
    };
    try {
      await this.#run(attempt);
      this.#held.delete(acks);
    } finally {
      this.#pendingBytes -= bytes;
    }
  }

  /** Without a connection it finds nothing, and the feed is woken once there is one. */
  #poll(feed: OpenFeed, max: number, mode: model.PollMode): Promise<model.Delivery[]> {
    const failover = this.#failover;
    const { clock } = this.#connector.platform;
    const timeoutMs = POLL_TIMEOUT_MS - (failover.transport === undefined ? clock.monotonic() - failover.lostAt : 0);
    const poll = async (): Promise<model.Delivery[]> => {
      const found = await feed.inner.poll(max, mode);
      if (this.#lifeSign !== undefined) this.#held.add(found, feed);
      return found;
    };
    return failover
      .run(poll, Math.max(timeoutMs, 1))
      .catch((error: unknown) => (hasCode(error, 'DISCONNECTED') ? [] : Promise.reject(error)));
  }

  /** Sets up a new transport. Feeds and claims that the application closes meanwhile are closed on it afterwards. */
  async #restore(transport: Transport): Promise<void> {
    if (transport.storeId !== this.storeId) {
      throw new SpoolError(
        'CONFLICT',
        'After the reconnect, the broker serves a different store. Make a new connection to it.',
      );
    }
    await this.#showLife();
    for (const key of this.#temporaryKeys) await transport.createTemporaryQueue(key);
    const [claims, feeds] = [[...this.#claims], [...this.#feeds]];
    for (const name of claims) await transport.claim(name, true);
    // To start at the same place again would repeat what a subscription without a name has had.
    for (const feed of feeds)
      feed.inner = await transport.subscribe(feed.from, { ...feed.options, startAt: undefined });
    if (this.#lifeSign !== undefined && !(await this.#held.resumeOn(transport))) {
      this.#watcher?.interrupted?.(this.#lastLoss as Interruption);
    }
    for (const name of claims) if (!this.#claims.has(name)) transport.unclaim(name).catch(ignore);
    for (const feed of feeds) if (!this.#feeds.has(feed)) feed.inner.close().catch(ignore);
  }
}

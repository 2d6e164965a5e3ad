import type { Socket } from 'node:net';
import type { Destination } from '../../../model/destination.js';
import type { Envelope } from '../../../model/envelope.js';
import { SpoolError, ignore } from '../../../model/errors.js';
import type { MessageRef } from '../../../model/headers.js';
import type { IdPrefix } from '../../../model/ids.js';
import type { Selection } from '../../../model/options.js';
import type {
  Capabilities,
  Delivery,
  Feed,
  FeedOptions,
  Provider,
  Release,
  ResumedDelivery,
  Watcher,
} from '../../../model/provider.js';
import type { Clock } from '../../../platform/clock.js';
import type { Frame, HeaderList } from '../../stomp/frame.js';
import type { ArgsOf, ForwardedCalls, ForwardedName } from '../calls.js';
import { Header } from '../headers.js';
import type { AnswerFile } from '../last-answers.js';
import { readDeliveries, writeSends } from '../wire.js';
import { CallForwarder } from './call-forwarder.js';
import { type RemoteDelivery, RemoteFeed, tagsOf } from './remote-feed.js';
import { RpcConnection } from './rpc-connection.js';

/** It stays the same from one connection to the next. */
export interface ClientIdentity {
  readonly clientId: string | undefined;
  readonly idPrefix: IdPrefix;
  /** A secret, by which the broker recognises an earlier connection that it has not yet found broken. */
  readonly resumeKey: string;
}

export interface Endpoint {
  readonly socket: Socket;
  /** Names the broker in error messages. It holds no password. */
  readonly name: string;
  readonly headers: HeaderList;
  /** How long to wait for CONNECTED. */
  readonly timeout: number;
  readonly clock: Clock;
  /** Unless the broker has the same clock, it is told this one's time with the sends. */
  readonly sharesClock?: boolean;
  /** Only where the broker is the holder of a shared store. */
  readonly answerFile?: AnswerFile;
}

/** A provider that lasts for one connection to a broker. `ReconnectingProvider` uses a series of them. */
export type Transport = Omit<Provider, 'sibling' | 'configure'> & Pick<ForwardedCalls, 'configure'>;

/** A provider over one socket. It reports the loss of the socket as an `Interruption`. */
export class RemoteProvider extends CallForwarder implements Transport {
  readonly storeId: string;
  readonly capabilities: Capabilities;
  readonly idPrefix: IdPrefix;
  readonly #connection: RpcConnection;
  readonly #clock: Clock | undefined;
  readonly #feeds: Map<number, RemoteFeed> = new Map();
  #lastId: number = 0;

  static async open(endpoint: Endpoint, identity: ClientIdentity, signal?: AbortSignal): Promise<RemoteProvider> {
    const connection = new RpcConnection(endpoint.socket, endpoint.name, endpoint.clock, endpoint.answerFile);
    const headers = {
      ...endpoint.headers,
      [Header.prefix]: identity.idPrefix.hex,
      [Header.resumeKey]: identity.resumeKey,
      [Header.clientId]: identity.clientId && encodeURIComponent(identity.clientId),
    };
    const connected = await connection.open(headers, endpoint.timeout, signal);
    const clock = endpoint.sharesClock ? undefined : endpoint.clock;
    return new RemoteProvider(connection, identity.idPrefix, connected, clock);
  }

  private constructor(connection: RpcConnection, idPrefix: IdPrefix, connected: Frame['headers'], clock?: Clock) {
    super();
    this.storeId = connected.get(Header.store) as string;
    this.capabilities = Object.freeze(JSON.parse(connected.get(Header.capabilities) as string) as Capabilities);
    this.idPrefix = idPrefix;
    this.#connection = connection;
    this.#clock = clock;
    connection.onWake = (id) => this.#feeds.get(id)?.options.wake();
    connection.onSeek = (id) => {
      const feed = this.#feeds.get(id);
      void feed?.releasePrefetched();
      feed?.options.onSeek?.();
    };
  }

  forward(name: ForwardedName, args: unknown[]): Promise<unknown> {
    return this.#connection.call(name, ...(args as ArgsOf<ForwardedName>));
  }

  /** Callers pass all their connect options, which may hold functions. */
  override readonly configure: ForwardedCalls['configure'] = ({ policy, policies, maxBytes, segmentBytes }, fsync) =>
    this.#connection.call('configure', { policy, policies, maxBytes, segmentBytes }, fsync);

  watch(watcher: Watcher): void {
    this.#connection.onLost = (reason) => watcher.error(reason);
    if (this.#connection.lost !== undefined) watcher.error(this.#connection.lost);
  }

  async commit(sends: readonly Envelope[], acks: readonly Delivery[], lazy: boolean = false): Promise<void> {
    markDuplicates(sends, await this.#connection.call('commit', this.#encode(sends), tagsOf(acks), lazy));
  }

  async commitTransaction(sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void> {
    markDuplicates(sends, await this.#connection.call('commitTransaction', this.#encode(sends), tagsOf(acks)));
  }

  async prepare(xid: string, sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void> {
    const prepared = this.#connection.call('prepare', this.#encode(sends), tagsOf(acks), xid);
    // A prepared transaction blocks its groups, and a sequential feed may have fetched later messages of them.
    for (const { envelope, feed } of acks as RemoteDelivery[]) {
      if (envelope.groupHash !== 0 && feed?.options.sequential) void feed.releasePrefetched();
    }
    await prepared;
  }

  release(deliveries: readonly Delivery[], release: Release): Promise<void> {
    const released = this.#connection.call('release', tagsOf(deliveries), release);
    // Messages that were fetched ahead must not overtake these.
    for (const feed of new Set(deliveries.map(feedOf))) void feed?.releasePrefetched();
    return released;
  }

  async resume(held: readonly ResumedDelivery[]): Promise<(RemoteDelivery | undefined)[]> {
    const connection = this.#connection;
    const tags = held.map(({ tag }) => tag);
    const kept = await connection.call('resume', tags);
    return held.map(({ delivery, feed }, i) => {
      const isCurrent = feed instanceof RemoteFeed && feed.connection === connection;
      return kept[i] ? { ...(delivery as RemoteDelivery), connection, feed: isCurrent ? feed : undefined } : undefined;
    });
  }

  async releasePrefetched(): Promise<void> {
    await Promise.all([...this.#feeds.values()].map((feed) => feed.releasePrefetched()));
  }

  async subscribe(from: Destination, options: FeedOptions): Promise<Feed> {
    const id = ++this.#lastId;
    const sent = { ...options, wake: undefined, onSeek: undefined, backlogLimit: undefined };
    await this.#connection.call('subscribe', id, from, sent as Omit<FeedOptions, 'wake'>);
    const feed = new RemoteFeed(this.#connection, id, options, () => this.#feeds.delete(id));
    this.#feeds.set(id, feed);
    return feed;
  }

  async get(from: Destination, ref: MessageRef): Promise<Delivery | undefined> {
    return readDeliveries(await this.#connection.call('get', from, ref)).deliveries.at(0);
  }

  async *browse(from: Destination, selection: Selection): AsyncIterable<Delivery> {
    const connection = this.#connection;
    const id = ++this.#lastId;
    try {
      let page = readDeliveries(await connection.call('browse', id, from, selection)).deliveries;
      for (; page.length > 0; page = readDeliveries(await connection.call('page', id)).deliveries) yield* page;
    } finally {
      await connection.call('closeBrowser', id).catch(ignore);
    }
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  #encode(sends: readonly Envelope[]): Buffer {
    return writeSends(sends, this.idPrefix, this.#clock?.now());
  }
}

function markDuplicates(sends: readonly Envelope[], firstIds: (string | undefined)[] | undefined): void {
  firstIds?.forEach((id, i) => (sends[i].duplicateOf = id));
}

/** Undefined after a takeover, for a delivery from the store in this process. */
function feedOf(delivery: Delivery): RemoteFeed | undefined {
  return (delivery as Partial<RemoteDelivery>).feed;
}

/** Whether the delivery went back to the broker when its connection was lost. */
export function isStale(delivery: Delivery): boolean {
  return (delivery as Partial<RemoteDelivery>).connection?.lost !== undefined;
}

export function checkNotStale(deliveries: readonly Delivery[]): void {
  const cause = (deliveries.find(isStale) as RemoteDelivery | undefined)?.connection.lost;
  if (cause === undefined) return;
  const message = `${cause.message} Messages that were received before then are delivered again, and nothing was committed.`;
  throw new SpoolError('ROLLED_BACK', message, { cause });
}

import { randomBytes } from 'node:crypto';
import { DONE } from '../util/deferred.js';
import { TaskGroup } from '../util/task-group.js';
import { type Destination, queue, parseDestination } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { SpoolError, ignore } from '../model/errors.js';
import { ID_PREFIX_BYTES, IdPrefix } from '../model/ids.js';
import type { ConnectOptions } from '../model/options.js';
import { Policies } from '../model/policies.js';
import { type Policy, type Settings, changeSettings } from '../model/policy.js';
import type { Capabilities, Delivery, Feed, FeedOptions, Identity, Provider } from '../model/provider.js';
import type { Release, Watcher } from '../model/provider.js';
import type { Clock } from '../platform/clock.js';
import { within } from '../platform/deadline.js';
import { type Address, parseAddress } from './connection/address.js';
import type { RabbitDelivery } from './consume/delivery.js';
import { ClusterConnector } from './connection/cluster-connector.js';
import { toSpoolError, unsupported } from './connection/errors.js';
import { type FeedHost, RabbitFeed } from './consume/feed.js';
import { SUBSCRIBER_PREFIX, TEMPORARY_PREFIX, digest, isTemporary } from './topology/names.js';
import { exclusiveQueue } from './topology/declarations.js';
import { PublicationEncoder } from './send/publication-encoder.js';
import { retry, throwNoAnswer } from './connection/retry.js';
import { Publisher } from './send/publisher.js';
import { Settlement } from './consume/settlement.js';
import { deleteSubscription, queueSource, stillInUse, topicSource } from './consume/source-queue.js';
import { DeliveryCounter } from './consume/delivery-counter.js';
import { AmqpConnection } from './connection/amqp-connection.js';

const CAPABILITIES: Capabilities = Object.freeze({
  atomicTransactions: false,
  prepare: false,
  queueSelectors: false,
  browse: false,
  strictPriority: false,
  groups: false,
  dedup: false,
  keys: false,
  replay: false,
  ordered: false,
  deliveryLimits: false,
  queueControl: false,
  schedules: false,
});
const OWN_TOOLS = "Use RabbitMQ's own tools.";

/** What the connections that are made from one call of `connect` have in common. */
interface Setup {
  readonly address: Address;
  readonly options: ConnectOptions;
  readonly connector: ClusterConnector;
  readonly clock: Clock;
}

export async function openRabbitMq(url: string, options: ConnectOptions, clock: Clock): Promise<Provider> {
  const address = parseAddress(url);
  refuseLimits(changeSettings({}, options));
  return RabbitProvider.open({ address, options, connector: await ClusterConnector.create(address), clock }, options);
}

/** Options that tune a store's files are ignored. These limits are guarantees that RabbitMQ would not keep. */
function refuseLimits({ policy = {}, policies = {}, maxBytes = Infinity }: Settings): void {
  if (maxBytes !== Infinity) throw unsupported('maxBytes', 'Set max-length-bytes in a RabbitMQ policy.');
  for (const [key, { retention }] of Object.entries(policies)) {
    if (retention && parseDestination(key).kind === 'queue')
      throw unsupported('the policy retention on a queue (replay)');
  }
  for (const { maxMessages = Infinity, expiry, rateLimit, maxInFlight } of [policy, ...Object.values(policies)]) {
    if (maxMessages !== Infinity) throw unsupported('the policy maxMessages', 'Set max-length in a RabbitMQ policy.');
    if (rateLimit !== undefined || maxInFlight !== undefined) {
      throw unsupported('the policies rateLimit and maxInFlight', 'Bridge the queue to a store, and listen there.');
    }
    if (expiry !== undefined) throw unsupported('the policy expiry', 'Leave it out. Expired messages are dropped.');
  }
}

/** One connection to a RabbitMQ cluster. It has two sockets, since a broker under strain stops reading from senders. */
class RabbitProvider implements Provider {
  storeId: string = '';
  readonly capabilities: Capabilities = CAPABILITIES;
  readonly idPrefix: IdPrefix;
  readonly clientId: string | undefined;
  readonly #setup: Setup;
  readonly #sending: AmqpConnection;
  readonly #receiving: FeedHost;
  readonly #encoder: PublicationEncoder;
  readonly #publisher: Publisher;
  readonly #policies: Policies;
  readonly #settlement: Settlement;
  readonly #temporaries: Set<string> = new Set();
  /** What `close` waits for. */
  #calls: TaskGroup = new TaskGroup();
  #watcher: Watcher | undefined = undefined;
  #closed: Promise<void> | undefined = undefined;

  private constructor(setup: Setup, { clientId, idPrefix }: Identity) {
    const { address, options, connector, clock } = setup;
    const { timeoutMs } = address;
    const warn = (warning: Error): void => this.#watcher?.warning(warning);
    this.idPrefix = idPrefix ?? new IdPrefix(randomBytes(ID_PREFIX_BYTES));
    this.clientId = clientId;
    this.#setup = setup;
    this.#sending = new AmqpConnection(connector, clock, warn);
    this.#receiving = {
      connection: new AmqpConnection(connector, clock, warn),
      clock,
      counter: new DeliveryCounter(),
      timeoutMs,
      feeds: new Set(),
      postpone: (delivery, wait) => void this.#calls.add(this.#settlement.postpone(delivery, wait)).catch(warn),
    };
    this.#encoder = new PublicationEncoder(clock, clientId, options.maxMessageBytes);
    this.#publisher = new Publisher(this.#sending, clock, timeoutMs);
    this.#policies = new Policies(changeSettings({}, options));
    this.#settlement = new Settlement(this.#publisher, this.#policies, clock, timeoutMs);
  }

  static async open(setup: Setup, identity: Identity): Promise<Provider> {
    const provider = new RabbitProvider(setup, identity);
    const { connection } = await provider.#sending.connect();
    provider.storeId = `rabbitmq-${digest(JSON.stringify([connection.serverProperties.cluster_name, setup.address.vhost]))}`;
    return provider;
  }

  watch(watcher: Watcher): void {
    this.#watcher = watcher;
  }

  sibling(identity: Identity): Promise<Provider> {
    return RabbitProvider.open(this.#setup, identity);
  }

  commit(sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void> {
    return this.#commit(sends, acks as readonly RabbitDelivery[], acks.length > 0);
  }

  commitTransaction(sends: readonly Envelope[], acks: readonly Delivery[]): Promise<void> {
    return this.#commit(sends, acks as readonly RabbitDelivery[], true);
  }

  release(deliveries: readonly Delivery[], release: Release): Promise<void> {
    return this.#calls.add(this.#settlement.release(deliveries as readonly RabbitDelivery[], release));
  }

  async policyOf(from: Destination): Promise<Policy> {
    return this.#policies.of(from);
  }

  async subscribe(from: Destination, options: FeedOptions): Promise<Feed> {
    if (options.ordered) throw unsupported('ordered', 'Bridge the queue to a store, and listen there.');
    if (from.kind === 'queue' && isTemporary(from.name) && !this.#temporaries.has(from.name)) {
      const message = `Only the connection that made the temporary queue ${from.name} may consume it.`;
      throw new SpoolError('ILLEGAL_STATE', message);
    }
    const source =
      from.kind === 'queue' ? queueSource(from, options) : topicSource(from, options, this, unique(SUBSCRIBER_PREFIX));
    const feed = new RabbitFeed(this.#receiving, source, options);
    await this.#retry(() => feed.open()).catch(async (error: unknown) => {
      await feed.close();
      throw error;
    });
    return feed;
  }

  async unsubscribe(name: string): Promise<void> {
    // Wait for earlier acks that the caller did not await. Later calls join a new group, so they cannot delay this.
    const earlier = this.#calls;
    this.#calls = new TaskGroup();
    await this.#calls.add(earlier.idle());
    if ([...this.#receiving.feeds].some(({ source }) => source.subscription?.name === name)) throw stillInUse(name);
    await this.#retry(() => deleteSubscription(this.#receiving.connection, this.clientId, name));
  }

  async createTemporaryQueue(): Promise<Destination> {
    const name = unique(TEMPORARY_PREFIX);
    this.#temporaries.add(name);
    await this.#retry(() => exclusiveQueue(name).make(this.#receiving.connection));
    return queue(name);
  }

  /** It opens a channel on the socket that a broker under strain still reads from. */
  async ping(): Promise<void> {
    const { connection, clock, timeoutMs } = this.#receiving;
    const answer = connection.withChannel(() => DONE).catch((error: unknown) => Promise.reject(toSpoolError(error)));
    await within(clock, timeoutMs, answer, () => throwNoAnswer(timeoutMs));
  }

  browse(): never {
    throw unsupported('browse');
  }

  readonly get = refusal('get (keys)');
  readonly cancel = refusal('cancel (keys)');
  readonly prepare = refusal('prepare');
  readonly settle = refusal('prepared transactions (prepare)');
  readonly listPrepared = this.settle;
  readonly remember = this.settle;
  readonly forget = this.settle;
  readonly claim = refusal('claim, which a transaction manager needs');
  readonly unclaim = this.claim;
  readonly settledOffset = refusal('offsets');
  readonly settleOrigin = this.settledOffset;
  readonly stats = refusal('stats', OWN_TOOLS);
  readonly compact = refusal('compact', 'It reclaims space by itself.');
  readonly backup = refusal('backup', OWN_TOOLS);
  readonly purge = refusal('purge', OWN_TOOLS);
  readonly plan = refusal('admin actions', OWN_TOOLS);
  readonly applyPlan = this.plan;
  readonly replay = refusal('replay', 'It keeps no message that has left a queue.');
  readonly seek = refusal('seek (replay)', 'It keeps no history of a topic.');
  readonly move = refusal('move', 'Bridge one queue to the other.');
  readonly setPaused = refusal('pause and resume', 'Stop the connection, or close its listeners.');
  readonly deleteDestination = refusal('deleteDestination', OWN_TOOLS);
  readonly policies = refusal('stored policies');
  readonly schedule = refusal('schedules', 'Keep them in a store, and bridge its queue.');
  readonly unschedule = this.schedule;
  readonly schedules = this.schedule;
  readonly redrive = refusal('redrive', 'Bridge the dead-letter queue back to its source.');

  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  async #close(): Promise<void> {
    const { connection, clock, timeoutMs } = this.#receiving;
    await this.#publisher.close();
    while (this.#calls.size > 0) await this.#calls.idle();
    // The broker would delete them too, but only some time after the connection has closed.
    const deletions = [...this.#temporaries].map((name) =>
      connection.withChannel((channel) => channel.deleteQueue(name)),
    );
    await within<unknown>(clock, timeoutMs, Promise.allSettled(deletions), ignore);
    await Promise.all([this.#sending.close(), connection.close()]);
  }

  /** The sends are confirmed before the acks go, so a failure in between repeats work and loses none. */
  #commit(sends: readonly Envelope[], acks: readonly RabbitDelivery[], isTransaction: boolean): Promise<void> {
    try {
      if (sends.length > (isTransaction ? 0 : 1) && !this.#setup.address.atLeastOnce) {
        throw unsupported(
          'atomicTransactions, which a batch or a transaction that sends needs',
          'Add ?transactions=at-least-once to the URL to accept that a failure may leave some of the sends stored.',
        );
      }
      this.#settlement.checkLive(acks);
      if (sends.length === 0) return acks.length === 0 ? DONE : this.#calls.add(this.#settlement.acknowledge(acks));
      const publications = sends.map((envelope) => {
        const publication = this.#encoder.publicationOf(envelope);
        const mayDrop =
          isTransaction && envelope.destination.kind === 'queue' && isTemporary(envelope.destination.name);
        return mayDrop ? { ...publication, route: { ...publication.route, mandatory: false } } : publication;
      });
      const sent = this.#publisher.publish(publications);
      return acks.length === 0 ? sent : this.#calls.add(sent.then(() => this.#settlement.acknowledge(acks)));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #retry<T>(work: () => Promise<T>): Promise<T> {
    return this.#calls.add(retry(this.#setup.clock, this.#setup.address.timeoutMs, work));
  }
}

function refusal(what: string, remedy?: string): () => Promise<never> {
  return () => Promise.reject(unsupported(what, remedy));
}

function unique(prefix: string): string {
  return prefix + randomBytes(12).toString('hex');
}

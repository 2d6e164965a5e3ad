import {
  deadLetterQueue,
  endsInDeadLetter,
  isFailure,
  rolledBackReason,
  toDeadLetter,
} from '../../model/dead-letter.js';
import { DONE } from '../../util/deferred.js';
import { getOrCreate } from '../../util/maps.js';
import { SpoolError, ignore } from '../../model/errors.js';
import { type Policies, backOff } from '../../model/policies.js';
import type { Release } from '../../model/provider.js';
import { type Clock, sleep } from '../../platform/clock.js';
import { within } from '../../platform/deadline.js';
import { delayed } from '../topology/delay.js';
import type { RabbitDelivery } from './delivery.js';
import type { Publication, Publisher } from '../send/publisher.js';
import { type Route, routeTo } from '../topology/route.js';
import type { ConsumerChannel } from './consumer-channel.js';
import { quorumQueue } from '../topology/declarations.js';
import { Header, encodeProperties, republishOptions } from '../codec/properties.js';

/** How long a message is kept after its copy could not be published, before it is delivered again. */
const RETRY_MS = 1000;

/** Acknowledges deliveries and hands them back. To move one, it has a copy confirmed and only then acknowledges. */
export class Settlement {
  readonly #publisher: Publisher;
  readonly #policies: Policies;
  readonly #clock: Clock;
  readonly #timeoutMs: number;
  /** The latest write of acks, and the promise that its callers get. */
  #write: Promise<void> = DONE;
  #outcome: Promise<void> = DONE;

  constructor(publisher: Publisher, policies: Policies, clock: Clock, timeoutMs: number) {
    this.#publisher = publisher;
    this.#policies = policies;
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
  }

  /** Throws ROLLED_BACK if one's channel is gone. */
  checkLive(deliveries: readonly RabbitDelivery[]): void {
    if (deliveries.every(({ inbound }) => inbound.channel.isOpen)) return;
    throw new SpoolError(
      'ROLLED_BACK',
      'The connection to RabbitMQ was lost after a message was received. The message will be delivered again.',
    );
  }

  /** Acks that go to the broker together share a promise. */
  acknowledge(deliveries: readonly RabbitDelivery[]): Promise<void> {
    const outcome = deliveries.length === 1 ? this.#ack(deliveries[0]) : this.#ackAll(deliveries);
    // The ack may have arrived, and then to withhold the message from the application would lose it.
    return deliveries[0].acksFirst ? outcome.catch(ignore) : outcome;
  }

  async release(deliveries: readonly RabbitDelivery[], release: Release): Promise<void> {
    const returning = new Map<ConsumerChannel, RabbitDelivery[]>();
    const moves: Promise<void>[] = [];
    for (const delivery of deliveries) {
      const { feed, channel, message } = delivery.inbound;
      if (!channel.holds(message)) continue;
      const copy = this.#copyOf(delivery, release);
      if (copy !== undefined) moves.push(this.#move(delivery, copy, () => feed.takeBack(channel, [delivery], release)));
      else getOrCreate(returning, channel, () => []).push(delivery);
    }
    const returns = [...returning].map(([channel, list]) => list[0].inbound.feed.takeBack(channel, list, release));
    await Promise.all([...returns, ...moves]);
  }

  /** Sends a message that came `wait` too early through the delay queues again. That is no delivery. */
  postpone(delivery: RabbitDelivery, wait: number): Promise<void> {
    const copy = this.#waitingCopy(delivery, wait, delivery.history.deliveries);
    return this.#move(delivery, copy, () => delivery.inbound.feed.requeue(delivery));
  }

  async #ackAll(deliveries: readonly RabbitDelivery[]): Promise<void> {
    await Promise.all(new Set(deliveries.map((delivery) => this.#ack(delivery))));
  }

  #ack({ inbound: { feed, channel, message } }: RabbitDelivery): Promise<void> {
    const write = channel.ack(message);
    if (write === this.#write) return this.#outcome;
    const answer = channel.awaitsBroker ? within(this.#clock, this.#timeoutMs, write, this.#late) : write;
    this.#write = write;
    return (this.#outcome = answer.then(() => feed.closeIfSettled(), inDoubt));
  }

  readonly #late = (): never => {
    throw new Error(`No answer came within ${this.#timeoutMs} ms.`);
  };

  /** What takes the delivery's place: a dead letter, or a copy that comes after the back-off. */
  #copyOf(delivery: RabbitDelivery, { outcome, delay, reason, error }: Release): Publication | undefined {
    const { envelope, deliveryCount: deliveries, inbound } = delivery;
    const { source } = inbound.feed;
    const { content } = inbound.message;
    const now = this.#clock.now();
    if (envelope.isExpired(now)) return undefined;
    if (outcome === 'postponed' && delay) return this.#waitingCopy(delivery, delay, deliveries - 1);
    if (!isFailure(outcome)) return undefined;
    const from = envelope.destination;
    const policy = this.#policies.of(from);

    if (endsInDeadLetter(outcome, policy, envelope, deliveries)) {
      const { subscription } = source;
      const to = deadLetterQueue(policy, subscription?.name ?? from.name);
      reason ??= rolledBackReason(deliveries);
      const letter = toDeadLetter(envelope, to, { from, subscription, reason, error, deliveries, time: now });
      const options = republishOptions(inbound.message);
      delete options.headers[Header.expiration];
      delete options.headers[Header.due];
      Object.assign(options.headers, encodeProperties(letter, now).headers);
      return { route: routeTo(to), content, options };
    }

    const wait = outcome === 'rolled-back' ? 0 : (delay ?? backOff(policy, deliveries));
    return wait === 0 ? undefined : this.#waitingCopy(delivery, wait, deliveries);
  }

  /** A copy that comes back to the same queue or subscription after `wait`. */
  #waitingCopy({ envelope, inbound }: RabbitDelivery, wait: number, deliveries: number): Publication {
    const { source } = inbound.feed;
    const from = envelope.destination;
    const now = this.#clock.now();
    const needs = source.isExclusive ? [] : [quorumQueue(source.queue)];
    const back: Route = { label: routeTo(from).label, exchange: '', key: source.queue, mandatory: true, needs };
    const route = delayed(back, wait);
    const options = republishOptions(inbound.message);
    Object.assign(options.headers, route.headers, {
      [Header.deliveries]: deliveries,
      [Header.waitStart]: now,
      [Header.waitEnd]: now + wait,
    });
    if (from.kind === 'topic') options.headers[Header.topic] = from.name;
    return { route, content: inbound.message.content, options };
  }

  async #move(delivery: RabbitDelivery, copy: Publication, giveBack: () => Promise<void>): Promise<void> {
    try {
      await this.#publisher.publish([copy]);
    } catch (error) {
      await sleep(this.#clock, RETRY_MS);
      await giveBack();
      throw error;
    }
    await this.acknowledge([delivery]).catch(ignore);
  }
}

function inDoubt(cause: unknown): never {
  throw new SpoolError('IN_DOUBT', 'An ack to RabbitMQ was interrupted. The message may be delivered again.', {
    cause,
  });
}

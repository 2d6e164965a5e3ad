import type { Message } from 'amqplib';
import type { Destination } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import type { Delivery, Release } from '../model/provider.js';
import type { RabbitFeed } from './feed.js';
import type { Past } from './tally.js';
import type { Tap } from './tap.js';
import { Header, decode } from './wire.js';

/** A message as it came over a channel. It is ours until it is settled there, or the channel closes. */
export interface Arrival {
  readonly feed: RabbitFeed;
  readonly tap: Tap;
  readonly message: Message;
  readonly time: number;
  /** How often the broker has had it back. */
  readonly returns: number;
}

export class RabbitDelivery implements Delivery {
  readonly envelope: Envelope;
  readonly deliveryCount: number;
  readonly redelivered: boolean;
  readonly arrival: Arrival;
  readonly past: Past;
  /** Whether it is acknowledged before the application sees it. */
  acksFirst: boolean = false;

  constructor(arrival: Arrival, past: Past) {
    this.envelope = decode(arrival.message, destinationOf(arrival), arrival.time);
    this.deliveryCount = past.deliveries + 1;
    this.redelivered = past.wasSeen;
    this.arrival = arrival;
    this.past = past;
  }

  /** Its next delivery. That is decoded afresh, since the application may have changed the bytes that it was given. */
  after({ outcome }: Release): RabbitDelivery {
    if (outcome === 'unseen') return this;
    const deliveries = outcome === 'refused' ? this.past.deliveries : this.deliveryCount;
    return new RabbitDelivery(this.arrival, { deliveries, wasSeen: true });
  }
}

function destinationOf({ feed, message }: Arrival): Destination {
  const { from } = feed.source;
  if (from.kind === 'queue') return from;
  const carried: unknown = message.properties.headers?.[Header.topic];
  const name = typeof carried === 'string' ? carried : message.fields.routingKey;
  return name === from.name ? from : { kind: 'topic', name };
}

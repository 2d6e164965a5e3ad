import type { Destination } from '../../src/model/destination.js';
import type { ConnectOptions } from '../../src/model/options.js';

// The destinations that a simulated application uses, and where a message sent to each may turn up.

export const MAX_DELIVERIES = 3;
export const DEDUP_WINDOW_MS = 1500;
export const MAX_TTL_MS = 3000;
export const MAX_DELAY_MS = 2000;

export const POLICIES: Pick<ConnectOptions, 'policy' | 'policies'> = {
  policy: { maxDeliveries: MAX_DELIVERIES, redelivery: { delay: 2 }, dedupWindow: DEDUP_WINDOW_MS },
  policies: { work: { expiry: 'work.expired' }, 'topic:news.b': { retention: 1000 } },
};

/**
 * 'work' has an expiry queue, 'fleeting' takes what may be dropped, 'attic' is seldom read and so keeps segments
 * sparse, and 'once' takes sends with a `dedupId`.
 */
export const QUEUES = ['work', 'fleeting', 'attic', 'once'] as const;
export type Route = (typeof QUEUES)[number] | 'news.a' | 'news.b';

export function destinationOf(route: Route): Destination {
  return { kind: route.startsWith('news.') ? 'topic' : 'queue', name: route };
}

/** The backlogs that get a copy of a message. */
export function homesOf(route: Route, isRed: boolean): string[] {
  if (destinationOf(route).kind === 'queue') return [route];
  return route === 'news.a' && isRed ? ['all', 'red'] : ['all'];
}

/** A copy is always in exactly one of the places of its home. */
export interface Place {
  readonly name: string;
  readonly home: string;
  readonly kind: 'home' | 'dead' | 'expired';
  readonly from: Destination;
  readonly options: { subscription?: string; selector?: string };
}

function queuePlace(name: string, home: string, kind: Place['kind']): Place {
  return { name, home, kind, from: { kind: 'queue', name }, options: {} };
}

function subscriptionPlace(name: string, topic: string, selector?: string): Place {
  const options = { subscription: name, ...(selector && { selector }) };
  return { name, home: name, kind: 'home', from: { kind: 'topic', name: topic }, options };
}

export const SUBSCRIPTIONS = [subscriptionPlace('all', 'news.>'), subscriptionPlace('red', 'news.a', 'red = TRUE')];
const HOMES = [...QUEUES.map((name) => queuePlace(name, name, 'home')), ...SUBSCRIPTIONS];

export const PLACES: readonly Place[] = [
  ...HOMES,
  ...HOMES.map(({ name }) => queuePlace(`DLQ.${name}`, name, 'dead')),
  queuePlace('work.expired', 'work', 'expired'),
];

export function place(name: string): Place {
  return PLACES.find((candidate) => candidate.name === name)!;
}

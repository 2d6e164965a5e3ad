import { checkName, invalid } from './checks.js';

export interface Destination {
  readonly kind: 'queue' | 'topic';
  readonly name: string;
}

/** A bare string names a queue. */
export type Target = Destination | string;

export function queue(name: string): Destination {
  checkName('A queue name', name);
  return Object.freeze({ kind: 'queue', name });
}

/** In a subscription, `*` stands for one dot-separated word and a final `>` for one or more. */
export function topic(name: string): Destination {
  checkName('A topic name', name);
  return Object.freeze({ kind: 'topic', name });
}

// Senders tend to repeat a destination, and checking its name costs as much as storing a message.
let latest: Destination = queue('-');

export function toDestination(target: Target): Destination {
  if (typeof target === 'string') {
    return latest.name === target && latest.kind === 'queue' ? latest : (latest = queue(target));
  }
  const kind: unknown = (target as Destination | undefined)?.kind;
  if (kind !== 'queue' && kind !== 'topic')
    throw invalid('A destination', 'a name, queue(name) or topic(name)', target);
  if (latest.name === target.name && latest.kind === kind) return latest;
  return (latest = kind === 'queue' ? queue(target.name) : topic(target.name));
}

const TEMPORARY_NAME = /^\$temp\.[0-9a-f]{32}$/;

/** Whether it has the name of a store's temporary queue. */
export function isTemporary({ kind, name }: Destination): boolean {
  return kind === 'queue' && TEMPORARY_NAME.test(name);
}

const TOPIC_PREFIX = 'topic:';
const QUEUE_PREFIX = 'queue:';

/** Reads the notation of policy keys and the command line: `name` or `topic:name`, and `queue:name` where needed. */
export function parseDestination(text: string): Destination {
  if (text.startsWith(TOPIC_PREFIX)) return topic(text.slice(TOPIC_PREFIX.length));
  return queue(text.startsWith(QUEUE_PREFIX) ? text.slice(QUEUE_PREFIX.length) : text);
}

export function formatDestination({ kind, name }: Destination): string {
  if (kind === 'topic') return TOPIC_PREFIX + name;
  return name.startsWith(TOPIC_PREFIX) || name.startsWith(QUEUE_PREFIX) ? QUEUE_PREFIX + name : name;
}

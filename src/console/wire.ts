// What passes between the console's server and its page. Both import this file, so it may use nothing of Node's.

import type { Stats } from '../model/stats.js';

/** Every request to api/ carries it, with any value. */
export const CONSOLE_HEADER = 'x-spoolmq-console';
export const PAGE_SIZE = 50;
/** Paging reads all that it skips. Deeper messages are found with a selector. */
export const MAX_SKIP = 10_000;

export interface Failure {
  code: string;
  message: string;
}

export interface Overview {
  storeId: string;
  isAdmin: boolean;
  /** Whether the visitor has admin rights that are given per queue or topic. */
  isLocalAdmin: boolean;
  /** The server's monotonic clock, in milliseconds. */
  time: number;
  stats: Stats;
}

/** Names a backlog: a queue, or with `subscription` a topic. */
export type Place = { name: string; subscription?: string | undefined; clientId?: string | undefined };

export type MessageState = 'ready' | 'delayed' | 'retrying' | 'in-flight' | 'prepared';

export interface MessageSummary {
  id: string;
  offset: number;
  timestamp: number;
  deliveryTime?: number;
  priority: number;
  state?: MessageState;
  /** The start of the body, on one line. */
  preview: string;
}

/** One part of a body, as text. */
export interface BodyPart {
  kind: 'text' | 'bytes' | 'data';
  text: string;
  bytes?: number;
  parts: number;
  /** Whether `text` is a hex dump. */
  isBinary: boolean;
}

export interface DeadLetterDetail {
  source: string;
  reason?: string;
  /** The name, causes and stack of what the handler threw. */
  error?: string;
  time?: number;
  deliveries?: number;
  mayRedrive: boolean;
}

export interface MessagePage {
  messages: MessageSummary[];
  /** Why it ends: nothing is left, the page is full, or the search took too long. */
  end: 'all' | 'page' | 'time';
}

export type Field = [name: string, value: string];

export interface MessageDetail {
  state?: MessageState;
  headers: Field[];
  properties: Field[];
  body: BodyPart;
  deadLetter?: DeadLetterDetail;
}

export interface ReasonGroup {
  /** Both are absent for messages that were sent straight to the queue. */
  reason?: string;
  source?: string;
  count: number;
  /** When the oldest of them was sent. */
  oldest: number;
  /** Picks the group. */
  selector: string;
  /** Whether the visitor may put messages into the place where they failed. */
  mayRedrive: boolean;
}

export interface Reasons {
  /** The largest first. */
  groups: ReasonGroup[];
  /** How many letters were read, and whether that was all. */
  read: number;
  isComplete: boolean;
  /** How many of those are in groups too small to list. */
  others: number;
}

/** The actions that are counted first. */
export type CountedAction = 'purge' | 'redrive' | 'move' | 'replay' | 'seek' | 'delete' | 'policy';

/** The part of a `Plan` that the visitor gets. */
export interface Count {
  ticket: string;
  count: number;
  retained?: number | undefined;
  dropped?: number | undefined;
}

/** One queue or topic, as this visitor may use it. */
export interface DestinationInfo {
  mayRead: boolean;
  mayAdminister: boolean;
  /** Its own entry of `policies`, and what applies without that entry. Both are written by `encodePolicy`. */
  own: string;
  inherited: string;
}

/** JSON has no Infinity, but JSON.parse reads a number that is too large as Infinity. */
export function encodePolicy(policy: object): string {
  const text = JSON.stringify(policy, (_, value: unknown) => (value === Infinity ? [] : value));
  return text.replace(/"(retention|maxDelay)":\[\]/g, '"$1":1e999');
}

/** A service's body parser does not know this type, and so leaves the request unread. */
export const DRAFT_TYPE = 'application/x-spoolmq-draft';

/** A message to send, as it was typed. */
export interface Draft {
  body: string;
  format: 'json' | 'text';
  /** A JSON object. */
  properties?: string;
  key?: string;
  group?: string;
}

export interface ScheduleRow {
  name: string;
  cron?: string | undefined;
  every?: number | undefined;
  timezone?: string | undefined;
  to: { kind: 'queue' | 'topic'; name: string };
  next: number;
  /** Left out if the visitor may not read the messages of `to`. */
  preview?: string;
  mayRemove: boolean;
}

export interface Outcome {
  count: number;
}

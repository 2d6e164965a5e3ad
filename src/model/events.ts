import { channel } from 'node:diagnostics_channel';
import type { Destination } from './destination.js';
import type { Release } from './provider.js';

/** Each is about one message. */
export interface DiagnosticEvent {
  readonly storeId: string;
  readonly id: string;
  readonly destination: Destination;
}

/** How a commit ended. With `error` it did not take effect, or may not have. */
export interface CommitOutcome {
  readonly duration: number;
  readonly error?: unknown;
}

/** What `node:diagnostics_channel` carries, by the name of the channel. */
export interface DiagnosticEvents {
  'spoolmq:send': DiagnosticEvent & CommitOutcome & { readonly bytes: number; readonly duplicateOf?: string };
  'spoolmq:deliver': DiagnosticEvent & { readonly timestamp: number; readonly deliveryCount: number };
  'spoolmq:ack': DiagnosticEvent & CommitOutcome;
  'spoolmq:release': DiagnosticEvent & Release & { readonly deliveryCount: number };
  'spoolmq:dead-letter': DiagnosticEvent & {
    readonly to: Destination;
    readonly reason: string;
    readonly deliveryCount: number;
  };
}

interface TypedChannel<Event> {
  /** Check it before making an event. It is all that a channel costs while nobody listens. */
  readonly hasSubscribers: boolean;
  publish(event: Event): void;
}

const open = <Name extends keyof DiagnosticEvents>(name: Name): TypedChannel<DiagnosticEvents[Name]> => channel(name);

export const SEND = open('spoolmq:send');
export const DELIVER = open('spoolmq:deliver');
export const ACK = open('spoolmq:ack');
export const RELEASE = open('spoolmq:release');
export const DEAD_LETTER = open('spoolmq:dead-letter');

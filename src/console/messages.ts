import type { Connection, Message } from '../client/types.js';
import { formatDestination, toDestination } from '../model/destination.js';
import { SpoolError, show } from '../model/errors.js';
import { mayWrite } from './admin/rights.js';
import { cut, partOf, previewOf } from './body.js';
import type { ConsoleRights } from './options.js';
import type { Scanner, Scope } from './scanner.js';
import { equals } from './selectors.js';
import {
  type DeadLetterDetail,
  type Field,
  type MessageDetail,
  type MessagePage,
  type MessageSummary,
  PAGE_SIZE,
} from './wire.js';

const MAX_FIELD_LENGTH = 64 * 1024;

export async function listMessages(scanner: Scanner, scope: Scope, skip: number): Promise<MessagePage> {
  const messages: MessageSummary[] = [];
  let seen = 0;
  const end = await scanner.scan(scope, (message) => {
    if (messages.length === PAGE_SIZE) return false;
    if (seen++ >= skip) messages.push(summarize(message));
    return true;
  });
  return { messages, end: end === 'visitor' ? 'page' : end };
}

/** Dead letters keep their ids, so one queue may hold an id twice. The offset tells them apart. */
export function oneMessage(scope: Scope, id: string, offset: number): Scope {
  return { ...scope, selection: { ...scope.selection, selector: equals('JMSMessageID', id), offset } };
}

export async function openMessage(scanner: Scanner, scope: Scope): Promise<Message> {
  const found = await firstMatch(scanner, scope);
  if (found !== undefined) return found;
  throw new SpoolError('NOT_FOUND', 'This message is no longer here: it has been acknowledged, moved or removed.');
}

/** Finds the message whose id or key is `text`. */
export async function findMessage(
  connection: Connection,
  scanner: Scanner,
  scope: Scope,
  text: string,
): Promise<MessageSummary> {
  const { from, selection } = scope;
  const search = async (): Promise<Message | undefined> => {
    if (from.kind === 'topic') {
      return firstMatch(scanner, { ...scope, selection: { ...selection, selector: equals('JMSMessageID', text) } });
    }
    const indexed = (await connection.get(from, { id: text })) ?? (await connection.get(from, { key: text }));
    if (indexed !== null) return indexed;
    // A dead letter shows its key but is not indexed by it, so a queue of dead letters is read through.
    const first = await firstMatch(scanner, scope);
    return first?.deadLetter && firstMatch(scanner, scope, ({ key }) => key === text);
  };
  const found = await search();
  if (found !== undefined) return summarize(found);
  throw new SpoolError(
    'NOT_FOUND',
    `No message here has the id ${from.kind === 'queue' ? 'or key ' : ''}${show(text)}.`,
  );
}

async function firstMatch(
  scanner: Scanner,
  scope: Scope,
  matches: (message: Message) => boolean = () => true,
): Promise<Message | undefined> {
  let found: Message | undefined;
  const end = await scanner.scan(scope, (message) => {
    if (matches(message)) found = message;
    return found === undefined;
  });
  if (end !== 'time') return found;
  throw new SpoolError('TIMEOUT', 'The message lies too deep in the backlog to be found in time.');
}

function summarize({ id, offset, timestamp, deliveryTime, priority, state, body }: Message): MessageSummary {
  return { id, offset, timestamp, deliveryTime, priority, state, preview: previewOf(body) };
}

export function describeMessage(message: Message, part: number, rights: ConsoleRights): MessageDetail {
  const { id, properties, replyTo, origin, state } = message;
  const headers = {
    id,
    key: message.key,
    destination: formatDestination(message.destination),
    offset: message.offset,
    timestamp: iso(message.timestamp),
    deliveryTime: iso(message.deliveryTime),
    expiration: iso(message.expiration),
    priority: message.priority,
    persistent: message.persistent,
    redelivered: message.redelivered,
    type: message.type,
    correlationId: message.correlationId,
    replyTo: replyTo && formatDestination(replyTo),
    group: message.group,
    origin: origin && `${formatDestination(origin.destination)} of the store ${origin.store}, offset ${origin.offset}`,
  };
  return {
    state,
    headers: fields(headers),
    properties: fields(properties),
    body: partOf(message.body, part),
    deadLetter: describeFailure(message, rights),
  };
}

function describeFailure({ deadLetter, properties }: Message, rights: ConsoleRights): DeadLetterDetail | undefined {
  if (deadLetter === undefined) return undefined;
  const from = toDestination(deadLetter.from);
  const number = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined);
  return {
    source: deadLetter.subscription === undefined ? from.name : `${deadLetter.subscription} on ${from.name}`,
    reason: properties.deadLetterReason?.toString(),
    error: properties.deadLetterError?.toString(),
    time: number(properties.deadLetterTime),
    deliveries: number(properties.deadLetterDeliveries),
    mayRedrive: mayWrite(rights, from),
  };
}

function fields(values: Record<string, string | number | boolean | undefined>): Field[] {
  return Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => [cut(name, MAX_FIELD_LENGTH), cut(String(value), MAX_FIELD_LENGTH)]);
}

function iso(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toJSON();
}

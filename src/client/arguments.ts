import { checkDuration, checkInteger, checkName, checkOptions, checkType, invalid, isRecord } from '../model/checks.js';
import { type Destination, toDestination } from '../model/destination.js';
import { SpoolError } from '../model/errors.js';
import type { MessageRef } from '../model/headers.js';
import type { ConsumerOptions, MoveOptions, PauseOptions, Selection, StartAt } from '../model/options.js';
import type { RemovalOptions, ReplayOptions, ReplayRequest, SeekOptions } from '../model/options.js';
import type { BatchOptions, ListenOptions } from './types.js';

export const MAX_KEY_BYTES = 1024;
const MAX_CONCURRENCY = 100_000;
const MAX_PIPELINE = 100_000;
const MAX_BATCH_SIZE = 100_000;

const REF = new Set(['id', 'key']);
const SELECTION = new Set(['selector', 'where', 'subscription', 'clientId', 'offset', 'lastOffset']);
const MOVE = new Set([...SELECTION, 'id', 'dryRun']);
const PAUSE = new Set(['subscription', 'clientId']);
const REMOVAL = new Set([...SELECTION, 'dryRun']);
const REPLAY = new Set(['since', 'until', 'to', 'selector', 'where', 'dryRun']);
const SEEK = new Set(['subscription', 'clientId', 'to']);
const CONSUMER = new Set(['selector', 'where', 'subscription', 'startAt', 'noLocal', 'prefetch']);
const LISTEN = new Set([...CONSUMER, 'concurrency', 'pipeline', 'ordered', 'timeout', 'onError']);
const LISTEN_BATCH = new Set([...LISTEN, 'size', 'maxWait']);

/** For a call that has no options, and would otherwise ignore them silently. */
export function checkNoOptions(call: string, options: unknown): void {
  // Only a plain object counts. A call that is passed as a callback may get an index, a signal's name or an event.
  if (options === undefined || !isRecord(options) || Object.keys(options).length === 0) return;
  const remedy = call === 'sendBatch' ? ' Give them in each entry, as { body, ...options }.' : '';
  throw new SpoolError('INVALID_ARGUMENT', `${call} takes no options.${remedy}`);
}

export function checkXid(xid: unknown): asserts xid is string {
  checkName('An xid', xid, MAX_KEY_BYTES);
}

/** Returns a copy that has only the one field. */
export function checkRef(from: Destination, ref: MessageRef): MessageRef {
  if (from.kind !== 'queue') throw invalid('The destination of a get or a cancel', 'a queue', `topic:${from.name}`);
  checkOptions('the message', ref, REF);
  const { id, key } = ref as { id?: unknown; key?: unknown };
  if ((id === undefined) === (key === undefined)) throw invalid('The message', 'either { id } or { key }', ref);
  const value = id === undefined ? key : id;
  checkName(id === undefined ? 'key' : 'id', value, MAX_KEY_BYTES);
  return id === undefined ? { key: value } : { id: value };
}

export function checkSelection(from: Destination, selection: Selection, known: Set<string> = SELECTION): void {
  checkOptions('the selection', selection, known);
  checkSubscription(from, selection);
  if (selection.clientId !== undefined && selection.clientId !== null) checkName('clientId', selection.clientId);
  checkInteger('offset', selection.offset, 0, Number.MAX_SAFE_INTEGER);
  checkInteger('lastOffset', selection.lastOffset, selection.offset ?? 0, Number.MAX_SAFE_INTEGER);
  if (selection.lastOffset !== undefined && selection.offset === undefined) {
    throw invalid('offset', 'given together with lastOffset', selection.offset);
  }
}

/** For a purge or a redrive. */
export function checkRemoval(from: Destination, options: RemovalOptions, known: Set<string> = REMOVAL): void {
  checkSelection(from, options, known);
  checkSelectorNotBlank(options.selector);
  checkType('dryRun', options.dryRun, 'boolean');
  if ('where' in options && options.where === undefined) {
    throw invalid('where', 'an object with at least one property, or left out to choose all messages', undefined);
  }
  // An unset variable in the caller must not turn the purge of one subscription into that of the topic's history.
  if (from.kind === 'topic' && 'subscription' in options) checkName('subscription', options.subscription);
}

export function toReplayRequest(from: Destination, options: ReplayOptions): ReplayRequest {
  if (from.kind !== 'queue') throw invalid('The source of a replay', 'a queue. A topic is rewound with seek', from);
  checkRemoval(from, options, REPLAY);
  const { since, until } = options;
  checkDuration('since', since ?? null);
  checkDuration('until', until, Infinity);
  if (until !== undefined && until < since) throw invalid('until', `no earlier than since, ${since}`, until);
  const to = options.to === undefined ? from : toDestination(options.to);
  if (to.kind !== 'queue') throw invalid('The target of a replay', 'a queue', to);
  return { ...options, to };
}

export function checkSeek(from: Destination, options: SeekOptions): void {
  checkSelection(from, options, SEEK);
  checkName('subscription', options.subscription);
  checkStartAt(options.to, 'to');
}

function checkNamesBacklog(from: Destination, selection: Selection): void {
  if (from.kind === 'topic' && selection.subscription === undefined) {
    throw new SpoolError(
      'INVALID_ARGUMENT',
      `A topic has a backlog per subscription. Pass the subscription option to choose a subscription of ${from.name}.`,
    );
  }
}

/** For a call that removes or moves messages. An unset variable in the caller must not select them all. */
export function checkSelectorNotBlank(selector: string | undefined): void {
  if (selector?.trim() === '') throw invalid('selector', 'a condition, or left out to choose all messages', selector);
}

export function checkMove(from: Destination, to: Destination, options: MoveOptions): void {
  checkRemoval(from, options, MOVE);
  checkNamesBacklog(from, options);
  // An unset variable in the caller must not select them all.
  if ('id' in options) checkName('id', options.id);
  if (to.kind !== 'queue') throw invalid('The target of a move', 'a queue', to);
  if (from.kind === 'queue' && from.name === to.name) throw invalid('The target of a move', 'another queue', to.name);
}

export function checkPause(from: Destination, options: PauseOptions): void {
  checkSelection(from, options, PAUSE);
  checkNamesBacklog(from, options);
}

export function checkConsumerOptions(from: Destination, options: ConsumerOptions, known: Set<string> = CONSUMER): void {
  checkOptions('the consumer options', options, known);
  checkSubscription(from, options);
  checkType('noLocal', options.noLocal, 'boolean');
  checkInteger('prefetch', options.prefetch, 0);
  if (options.startAt === undefined) return;
  if (from.kind === 'queue') throw onlyForTopics('startAt', from);
  checkStartAt(options.startAt);
}

export function checkListenOptions(from: Destination, options: ListenOptions, known: Set<string> = LISTEN): void {
  checkConsumerOptions(from, options, known);
  checkInteger('concurrency', options.concurrency, 1, MAX_CONCURRENCY);
  checkInteger('pipeline', options.pipeline, 0, MAX_PIPELINE);
  checkType('ordered', options.ordered, 'boolean');
  if (options.ordered && (options.concurrency ?? 1) > 1) {
    throw invalid('concurrency', '1 for an ordered listener, which handles one message at a time', options.concurrency);
  }
  checkDuration('timeout', options.timeout, Infinity);
  if (options.timeout === 0) throw invalid('timeout', 'more than 0, or left out', 0);
  checkType('onError', options.onError, 'function');
}

export function checkBatchOptions(from: Destination, options: BatchOptions): void {
  checkListenOptions(from, options as ListenOptions, LISTEN_BATCH);
  checkInteger('size', options.size ?? null, 1, MAX_BATCH_SIZE);
  checkDuration('maxWait', options.maxWait);
}

function checkSubscription(from: Destination, { selector, subscription }: Selection): void {
  checkType('selector', selector, 'string');
  if (subscription === undefined) return;
  checkName('A subscription name', subscription);
  if (from.kind === 'queue') throw onlyForTopics('subscription', from);
}

function checkStartAt(startAt: StartAt, name: string = 'startAt'): void {
  if (startAt === 'new' || startAt === 'earliest') return;
  const entries = typeof startAt === 'object' && startAt !== null ? Object.entries(startAt) : [];
  if (entries.length !== 1 || (entries[0][0] !== 'offset' && entries[0][0] !== 'time')) {
    throw invalid(name, "'new', 'earliest', { offset } or { time }", startAt);
  }
  if (entries[0][0] === 'offset') checkInteger(`${name}.offset`, entries[0][1] ?? null, 0, Number.MAX_SAFE_INTEGER);
  else checkDuration(`${name}.time`, entries[0][1] ?? null);
}

function onlyForTopics(option: string, { name }: Destination): SpoolError {
  return new SpoolError('INVALID_ARGUMENT', `${option} is for topics, and ${name} is a queue. Use topic(name).`);
}

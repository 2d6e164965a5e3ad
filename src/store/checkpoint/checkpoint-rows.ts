import { SALT_BYTES, SEGMENT_HEADER_BYTES, Segment } from '../../journal/format/segment.js';
import { OffsetSet, type PackedChunk } from '../../util/offset-set.js';
import { type Prepared, REDELIVERY_FIELDS, RETENTION_ID, type SubscriptionState } from '../api/catalog.js';
import { REASONS, type StoredSchedule } from '../api/commands.js';
import * as is from '../format/schema.js';
import { IndexedSegment } from '../index/indexed-segment.js';
import type { AckState } from '../state/ack-state.js';
import { BridgedOffsets } from '../state/bridged-offsets.js';
import type { DestinationLog } from '../state/destination-log.js';
import { QueueHistory } from '../state/queue-history.js';
import { type PackedPage, RedeliveryPage } from '../state/redelivery-page.js';
import type { StoreState } from '../state/store-state.js';

/** A range, a generation and a backlog belong to the log before them, and the last three kinds to the backlog before them. */
export type Row =
  | ['segment', number: number, generation: number, salt: Uint8Array, size: number, indexBytes: number]
  | ['subscription', SubscriptionState]
  | ['prepared', Prepared]
  | ['origins', key: string, offsets: PackedChunk[], runs?: number[], settled?: number]
  | ['memo', key: string, value: string]
  | ['paused', key: string]
  | ['schedule', StoredSchedule]
  | ['log', id: number, kind: 'queue' | 'topic', name: string, temporary: boolean, end: number]
  | ['range', lastOffset: number, droppedThrough: number]
  /** Without a time, its messages are undated. */
  | ['generation', offsets: PackedChunk[], time?: number]
  | [
      'backlog',
      subscriptionId: number,
      unacked: PackedChunk[],
      leasedAtCrash: PackedChunk[],
      lease: readonly number[],
      removed: readonly number[],
    ]
  | ['alike', subscriptionIds: number[]]
  | ['redeliveries', ...PackedPage]
  | ['marks', number[]];

const CHUNKS = is.listOf(
  is.tuple(is.count, (content) => content instanceof Uint8Array || is.listOf(is.count, 2)(content)),
);

/** The shape of the fields that follow each row's kind. */
export const ROW_SHAPES: Record<Row[0], is.Shape> = {
  segment: is.tuple(
    is.uint32,
    is.uint32,
    (salt) => salt instanceof Uint8Array && salt.length === SALT_BYTES,
    (size) => is.uint32(size) && (size as number) >= SEGMENT_HEADER_BYTES,
    is.count,
  ),
  subscription: is.tuple(is.fields({ spec: is.subscription, isSeeding: is.flag })),
  prepared: is.tuple(
    is.fields({ xid: is.name, time: is.numeric, staged: is.tuple(is.count, is.count), holdings: is.holdings }),
  ),
  origins: is.tuple(is.text, CHUNKS, is.optional(is.listOf(is.count, 2)), is.optional(is.count)),
  memo: is.tuple(is.text, is.text),
  paused: is.tuple(is.name),
  schedule: is.tuple(is.schedule),
  log: is.tuple(is.uint32, (kind) => kind === 'queue' || kind === 'topic', is.name, is.flag, is.offset),
  range: is.tuple(is.offset, is.offset),
  generation: is.tuple(CHUNKS, is.optional(is.numeric)),
  backlog: is.tuple(
    is.uint32,
    CHUNKS,
    CHUNKS,
    is.listOf(is.count),
    // Format 1 has no count of cancelled messages.
    is.tuple(...Array<is.Shape>(REASONS - 1).fill(is.count), is.optional(is.count)),
  ),
  alike: is.tuple(is.listOf(is.uint32)),
  redeliveries: is.tuple(is.offset, is.bytes, is.bytes, is.bytes, is.bytes),
  marks: is.tuple(is.listOf(is.numeric, REDELIVERY_FIELDS)),
};

/** The rows that belong to no log. Later changes of the state do not affect them. */
export function catalogRows(state: StoreState): Row[] {
  const rows: Row[] = [];
  for (const { segment, indexBytes } of state.segments) {
    rows.push(['segment', segment.number, segment.generation, segment.salt, segment.size, indexBytes]);
  }
  for (const { spec, isSeeding } of state.subscriptions.values()) rows.push(['subscription', { spec, isSeeding }]);
  for (const prepared of state.prepared.values()) rows.push(['prepared', prepared]);
  for (const [key, { rest, runs, settled }] of state.bridgeOffsets) {
    rows.push(['origins', key, rest.pack(), [...runs], settled]);
  }
  for (const [key, value] of state.metadata) rows.push(['memo', key, value]);
  for (const key of state.paused) rows.push(['paused', key]);
  for (const schedule of state.schedules.values()) rows.push(['schedule', schedule]);
  return rows;
}

/** Later changes of the log do not affect these rows either. A frozen page stands for its `redeliveries` row. */
export function* logRows(log: DestinationLog, leastEnd: number): Generator<Row | RedeliveryPage, void> {
  const { id, destination, temporary, end, ackStates, history } = log;
  yield ['log', id, destination.kind, destination.name, temporary, Math.max(end, leastEnd)];
  if (destination.kind === 'topic') yield ['range', log.lastOffset, log.droppedThrough];
  for (const { offsets, time } of history?.generations ?? []) yield ['generation', offsets.pack(), time];
  if (history?.hasUndated) yield ['generation', history.undated.pack()];
  let last: AckState | undefined;
  let alike: number[] = [];
  for (const ackState of ackStates.values()) {
    if (last !== undefined && ackState.isPlainlySameAs(last)) {
      alike.push(ackState.subscriptionId);
      continue;
    }
    if (alike.length > 0) yield ['alike', alike];
    alike = [];
    const { subscriptionId, unacked, leasedAtCrash, lease, removed, redeliveries } = (last = ackState);
    const pages = redeliveries.size > 0 ? redeliveries.snapshot() : undefined;
    yield ['backlog', subscriptionId, unacked.pack(), leasedAtCrash.pack(), lease, removed];
    if (pages !== undefined) yield* pages;
  }
  if (alike.length > 0) yield ['alike', alike];
}

export class RowLoader {
  readonly #state: StoreState;
  #log!: DestinationLog;
  #ackState!: AckState;
  #hasRange: boolean = false;

  constructor(state: StoreState) {
    this.#state = state;
  }

  load(row: Row): void {
    const state = this.#state;
    if (!Object.hasOwn(ROW_SHAPES, row[0])) throw new RangeError('a row is unknown');
    is.checkShape(`a ${row[0]} row`, row.slice(1), ROW_SHAPES[row[0]]);
    switch (row[0]) {
      case 'segment': {
        const [, number, generation, salt, size, indexBytes] = row;
        const indexed = new IndexedSegment(new Segment(number, generation, Buffer.from(salt), size));
        indexed.indexBytes = indexBytes;
        state.segments.push(indexed);
        return;
      }
      case 'subscription':
        return void state.subscriptions.set(row[1].spec.id, row[1]);
      case 'prepared':
        return void state.prepared.set(row[1].xid, row[1]);
      case 'origins':
        return void state.bridgeOffsets.set(row[1], new BridgedOffsets(OffsetSet.unpack(row[2]), row[3], row[4]));
      case 'memo':
        return void state.metadata.set(row[1], row[2]);
      case 'paused':
        return void state.paused.add(row[1]);
      case 'schedule':
        return void state.schedules.set(row[1].name, row[1]);
      case 'log': {
        const [, log, kind, name, temporary, end] = row;
        this.#log = state.logs.get(log) ?? state.addLog({ log, destination: Object.freeze({ kind, name }), temporary });
        this.#log.end = end;
        this.#hasRange = false;
        if (kind === 'topic') this.#log.lastOffset = this.#log.droppedThrough = Math.max(end - 1, 0);
        return;
      }
      case 'range':
        [, this.#log.lastOffset, this.#log.droppedThrough] = row;
        this.#hasRange = true;
        return;
      case 'generation': {
        const [offsets, time] = [OffsetSet.unpack(row[1]), row[2]];
        const history = (this.#log.history ??= new QueueHistory(this.#log.ackState(RETENTION_ID)));
        if (time === undefined) history.undated = offsets;
        else history.generations.push({ time, offsets });
        return;
      }
      case 'backlog': {
        const [, subscriptionId, unacked, leasedAtCrash, lease, removed] = row;
        const ackState = (this.#ackState = this.#log.ackState(subscriptionId));
        ackState.unacked = OffsetSet.unpack(unacked);
        ackState.loadLeasedAtCrash(OffsetSet.unpack(leasedAtCrash));
        ackState.lease = lease;
        if (!this.#hasRange && subscriptionId === RETENTION_ID) inferRange(this.#log, ackState, removed);
        ackState.removed = removed.length < REASONS ? [...removed, 0] : removed;
        return;
      }
      case 'alike':
        for (const subscriptionId of row[1]) this.#log.ackState(subscriptionId).copyFrom(this.#ackState);
        return;
      case 'redeliveries':
        return this.#ackState.loadRedeliveryPage(RedeliveryPage.unpack(row.slice(1) as PackedPage));
      // Format 1 has these in place of 'redeliveries'.
      case 'marks':
        return this.#ackState.loadRedeliveries(row[1]);
    }
  }
}

/** Format 1 has no 'range' rows. */
function inferRange(log: DestinationLog, { unacked }: AckState, removed: readonly number[]): void {
  if (log.queue !== undefined || unacked.size === 0) return;
  log.lastOffset = unacked.last();
  log.droppedThrough = removed.some(Boolean) ? unacked.next(0) - 1 : 0;
}

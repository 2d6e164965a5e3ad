import { sealFrame } from '../../journal/format/frame.js';
import { FrameBuilder } from '../../journal/format/frame-builder.js';
import { addSaltCopy } from '../../journal/format/salt-copy.js';
import { type Segment, encodeSegmentHeader } from '../../journal/format/segment.js';
import { ignore } from '../../model/errors.js';
import type { DiskFile } from '../../platform/disk.js';
import { writeAll } from '../../platform/files.js';
import { encodeSubscribers } from '../format/subscriber-set.js';
import type { MessageRecord } from '../format/message-record.js';
import { RecordEncoder } from '../format/record-encoder.js';
import type { RecordSink } from '../format/records.js';
import { IndexedSegment } from '../index/indexed-segment.js';
import type { DestinationLog } from '../state/destination-log.js';
import type { StoreState } from '../state/store-state.js';

const FLUSH_BYTES = 512 * 1024;

/** Fills a new segment with copies of messages, in the current format. Each is a transaction of its own. */
export class SegmentBuilder {
  readonly indexed: IndexedSegment;
  readonly #file: DiskFile;
  readonly #state: StoreState;
  #encoder: RecordEncoder = new RecordEncoder(new FrameBuilder(Buffer.allocUnsafeSlow(16 * 1024)));
  readonly #indexer: Omit<RecordSink, 'hint'> = {
    message: (entry) => this.indexed.add(entry),
    removal: ignore,
    declaration: ignore,
    command: ignore,
  };
  /** The topics whose subscriptions have been named, and those subscriptions. */
  readonly #topics: Set<DestinationLog> = new Set();
  readonly #named: Set<number> = new Set();

  /** Requires: `segment` is new, and `file` empty. */
  constructor(segment: Segment, file: DiskFile, state: StoreState) {
    this.indexed = new IndexedSegment(segment);
    this.#file = file;
    this.#state = state;
  }

  /** Requires: a log's messages come in order. */
  add(log: DestinationLog, record: MessageRecord): void {
    const { offset, subscribers } = record;
    if (log.queue === undefined && !this.#topics.has(log)) this.#nameSubscriptions(log);
    this.#encoder.message(
      log,
      offset,
      record.toEnvelope(log.destination),
      subscribers && encodeSubscribers(subscribers),
    );
    const { frames, effects } = this.#encoder;
    frames.endTransaction();
    effects.replay(this.#indexer, this.indexed.segment.size);
    effects.clear();
  }

  get wantsFlush(): boolean {
    return this.#encoder.frames.length >= FLUSH_BYTES;
  }

  async flush(): Promise<void> {
    const { segment } = this.indexed;
    const { frames } = this.#encoder;
    addSaltCopy(frames, segment);
    const { buffer, length } = frames;
    // Nothing is read from this file until all of it is synced.
    for (const { at, position } of frames.frames(segment.size)) sealFrame(buffer, at, segment, position, position);
    await writeAll(this.#file, buffer.subarray(0, length), segment.size);
    segment.size += length;
    this.#encoder = new RecordEncoder(new FrameBuilder(buffer));
  }

  /** The caller then syncs the file. */
  async finish(): Promise<void> {
    await this.flush();
    await writeAll(this.#file, encodeSegmentHeader(this.indexed.segment, this.#state.storeId), 0);
    this.indexed.seal();
  }

  #nameSubscriptions(log: DestinationLog): void {
    this.#topics.add(log);
    for (const { subscriptionId } of log.ackStates.values()) {
      const subscription = this.#state.subscriptions.get(subscriptionId)?.spec;
      if (subscription === undefined || this.#named.has(subscriptionId)) continue;
      this.#named.add(subscriptionId);
      this.#encoder.command({ op: 'subscribe', subscription });
      this.#encoder.frames.endTransaction();
    }
  }
}

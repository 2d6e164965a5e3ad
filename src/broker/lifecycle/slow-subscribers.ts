import { SpoolError } from '../../model/errors.js';
import type { BacklogLimit } from '../../model/provider.js';
import type { ReadonlyAckState, ReadonlyLog } from '../../store/api/catalog.js';
import type { SubscriptionSpec } from '../../store/api/commands.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { Router } from '../routing/router.js';

/** A backlog near its limit is measured again each time that this part of the limit has been published. */
const CHECK_FRACTION = 1 / 16;

interface Watched {
  readonly spec: SubscriptionSpec;
  readonly limit: BacklogLimit;
  /** Where each topic ended when a replay began. The topic retains what lies before, so that does not count. */
  readonly starts: ReadonlyMap<ReadonlyLog, number>;
  backlogBytes: number;
  /** Until `Router.publishedBytes` reaches this, the backlog cannot be past its limit. */
  checkAt: number;
}

/** Ends the subscriptions without a name whose backlog would fill the store. */
export class SlowSubscribers {
  readonly #store: MessageStore;
  readonly #router: Pick<Router, 'publishedBytes'>;
  readonly #watched: Map<SubscriptionSpec, Watched> = new Map();
  /** The least `checkAt`. */
  #checkAt: number = Infinity;

  constructor(store: MessageStore, router: Pick<Router, 'publishedBytes'>) {
    this.#store = store;
    this.#router = router;
  }

  watch(spec: SubscriptionSpec, limit: BacklogLimit): void {
    const replayed = this.#store.catalog.backlogsOf(spec).filter(({ unacked }) => unacked.size > 0);
    const starts = new Map(replayed.map(({ log }) => [log, log.end]));
    this.#watched.set(spec, { spec, limit, starts, backlogBytes: 0, checkAt: 0 });
    this.#checkAt = 0;
  }

  forget(spec: SubscriptionSpec): void {
    this.#watched.delete(spec);
  }

  /** Call it after each confirmed write. */
  check(): void {
    if (this.#router.publishedBytes < this.#checkAt) return;
    this.#checkAt = Infinity;
    try {
      if (this.#watched.size > 0) this.#checkAll(this.#store.roomBytes());
    } catch {
      // A failed disk or index is reported to whoever reads those messages. The next publish tries again.
      this.#checkAt = this.#router.publishedBytes + 1;
    }
  }

  #checkAll(roomBytes: number): void {
    const { publishedBytes } = this.#router;
    // What waits for the disk has been published, and is in no backlog yet.
    const confirmedBytes = publishedBytes - this.#store.pendingBytes;
    for (const watched of this.#watched.values()) {
      const limit = Math.floor(Math.min(watched.limit.bytes, roomBytes / 4));
      if (publishedBytes >= watched.checkAt) {
        const backlogs = this.#store.catalog.backlogsOf(watched.spec);
        const bytesOf = (backlog: ReadonlyAckState): number =>
          this.#store.unackedBytes(backlog, watched.starts.get(backlog.log) ?? 0);
        watched.backlogBytes = backlogs.reduce((sum, backlog) => sum + bytesOf(backlog), 0);
        watched.checkAt = confirmedBytes + Math.max(limit - watched.backlogBytes, limit * CHECK_FRACTION);
        // One large message says nothing about its reader.
        const isBehind = backlogs.reduce((sum, { unacked }) => sum + unacked.size, 0) > 1;
        if (isBehind && watched.backlogBytes > limit) this.#end(watched, `the limit of ${limit}`);
      }
      this.#checkAt = Math.min(this.#checkAt, watched.checkAt);
    }
    this.#checkSum(roomBytes / 2);
  }

  /** Several that are each within their limit could fill the store together. Those of one topic share their bytes. */
  #checkSum(limit: number): void {
    const behind = [...this.#watched.values()].filter(({ backlogBytes }) => backlogBytes > 0);
    const byTopic = new Map<string, number>();
    let sum = 0;
    for (const watched of behind.sort((a, b) => a.backlogBytes - b.backlogBytes)) {
      const { spec, backlogBytes } = watched;
      const more = backlogBytes - (byTopic.get(spec.topic) ?? 0);
      if (sum > 0 && sum + more > limit)
        this.#end(watched, "its share of the space for non-durable subscriptions (half of the store's space)");
      else {
        sum += more;
        byTopic.set(spec.topic, backlogBytes);
      }
    }
  }

  #end({ spec, limit, backlogBytes }: Watched, bound: string): void {
    this.#watched.delete(spec);
    const problem = `The subscriber of the topic ${spec.topic} is too slow: its backlog of ${backlogBytes} bytes exceeds ${bound}`;
    limit.onExceeded(
      new SpoolError('BUSY', `${problem}. Consume faster, or give the subscription a name to make it durable.`),
    );
  }
}

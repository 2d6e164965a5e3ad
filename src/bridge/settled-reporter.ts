import type { Destination } from '../model/destination.js';
import { ignore } from '../model/errors.js';
import type { Origin } from '../model/headers.js';
import type { BridgeProvider, Delivery } from '../model/provider.js';
import type { Clock, Timer } from '../platform/clock.js';
import { getOrCreate } from '../util/maps.js';
import { Mutex } from '../util/mutex.js';
import { within } from '../platform/deadline.js';

const INTERVAL_MS = 1000;

export interface BridgeEnds {
  readonly source: BridgeProvider;
  readonly target: BridgeProvider;
  readonly origin: Pick<Origin, 'store' | 'subscription'>;
  readonly to: Destination | undefined;
}

/** What has been forwarded from one queue or topic. */
interface Progress {
  readonly from: Destination;
  last: number;
  /** The target drops the offsets up to here. Infinity while that is not known. */
  settled: number;
  /** An older report must not overtake a newer one. */
  readonly reports: Mutex;
  /** The target may have a gap below this offset. 0 once the source has settled that far, and the target knows it. */
  gapBelow: number;
}

/**
 * A target remembers the offsets that have arrived, which costs space wherever they have gaps. After a gap, this tells
 * the target how far the source has durably settled, so that the target can forget the offsets up to there.
 */
export class SettledReporter {
  readonly #ends: BridgeEnds;
  readonly #clock: Clock;
  readonly #progress: Map<string, Progress> = new Map();
  readonly #withGaps: Set<Progress> = new Set();
  #timer: Timer | undefined = undefined;
  #isClosed: boolean = false;

  constructor(ends: BridgeEnds, clock: Clock) {
    this.#ends = ends;
    this.#clock = clock;
  }

  /** Call it before `deliveries` are sent. If it returns a promise, the send must wait for that. */
  beforeSend(deliveries: readonly Delivery[]): Promise<unknown> | undefined {
    const goneBack = new Set<Progress>();
    for (const { envelope } of deliveries) {
      const { destination: from, offset } = envelope;
      const progress = getOrCreate(this.#progress, from.name, () => ({
        from,
        last: 0,
        settled: Infinity,
        gapBelow: 0,
        reports: new Mutex(),
      }));
      // A subscription goes back by a seek, or when it is deleted and made again. A queue never does.
      if (from.kind === 'topic' && offset <= progress.settled) goneBack.add(progress);
      if (offset !== progress.last + 1) this.#noteGap(progress, offset);
      progress.last = offset;
    }
    return goneBack.size === 0 ? undefined : Promise.all(Array.from(goneBack, (progress) => this.#report(progress)));
  }

  /** Makes a last report, and waits for it only briefly, since either end may be away. Never rejects. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#timer?.cancel();
    if (this.#withGaps.size === 0) return;
    await within(this.#clock, INTERVAL_MS, this.#reportAll(), ignore);
  }

  #noteGap(progress: Progress, offset: number): void {
    progress.gapBelow = Math.max(progress.gapBelow, offset);
    this.#withGaps.add(progress);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#isClosed || this.#withGaps.size === 0) return;
    this.#timer ??= this.#clock.timer(INTERVAL_MS, () => {
      void this.#reportAll().then(() => {
        if (!this.#isClosed) this.#timer = undefined;
        this.#schedule();
      });
    });
  }

  /** A report that fails is made again later. The sends and receives that fail with it give the warning. */
  async #reportAll(): Promise<void> {
    await Promise.all(Array.from(this.#withGaps, (progress) => this.#report(progress).catch(ignore)));
  }

  #report(progress: Progress): Promise<void> {
    const { source, target, origin, to } = this.#ends;
    const { from: destination } = progress;
    return progress.reports.run(async () => {
      progress.settled = Infinity;
      const offset = await source.settledOffset(destination, origin.subscription ?? null);
      await target.settleOrigin(to ?? destination, { ...origin, destination, offset });
      progress.settled = offset;
      if (offset < progress.gapBelow) return;
      progress.gapBelow = 0;
      this.#withGaps.delete(progress);
    });
  }
}

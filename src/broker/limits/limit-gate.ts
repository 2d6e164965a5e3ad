import { type Policies, largestBatch, limitsDelivery } from '../../model/policies.js';
import type { Policy } from '../../model/policy.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import { getOrCreate } from '../../util/maps.js';
import type { ConsumerGroup } from '../delivery/consumer-group.js';
import type { DeliveryGate } from '../delivery/delivery-gate.js';
import type { DeliveryTracker } from '../delivery/delivery-tracker.js';
import type { LocalDelivery } from '../delivery/local-delivery.js';
import type { PollContext } from '../delivery/poll-context.js';
import type { Router } from '../routing/router.js';
import { RateWindow } from './rate-window.js';
import { WindowCount } from './window-count.js';

/** Keeps each consumer group within its `rateLimit` and `maxInFlight`. Whoever changes a policy wakes the groups. */
export class LimitGate implements DeliveryGate {
  readonly #router: Router;
  readonly #windows: WeakMap<ConsumerGroup, RateWindow> = new WeakMap();
  #policies: Policies | undefined = undefined;
  #policyByLog: WeakMap<ReadonlyLog, Policy> = new WeakMap();

  constructor(router: Router) {
    this.#router = router;
  }

  allowsPoll(): boolean {
    return true;
  }

  admit({ tracker }: LocalDelivery, poll: PollContext): boolean {
    if (!this.#router.policies.limitsDelivery || this.#hasRoom(tracker, poll)) return true;
    poll.isAtEnd = tracker.consumerGroup.awaitsRemoval = true;
    return false;
  }

  /** A delivery counts from when its poll returns. The poll may first have to wait for the disk. */
  onTaken({ tracker }: LocalDelivery, poll: PollContext): void {
    if (!this.#router.policies.limitsDelivery) return;
    if (poll.batchCount !== undefined) poll.batchCount++;
    const { rateLimit } = this.#policyOf(tracker);
    if (rateLimit === undefined) return;
    (poll.rateCount ??= new WindowCount(this.#windowOf(tracker.consumerGroup))).add(
      rateLimit,
      poll.batchCount !== undefined,
    );
  }

  #hasRoom(tracker: DeliveryTracker, poll: PollContext): boolean {
    const policy = this.#policyOf(tracker);
    if (!limitsDelivery(policy)) return true;
    // Messages that wait in a client could later start all at once, and would keep places from idle consumers.
    if (poll.mode === 'ahead' || (poll.mode === 'holding' && poll.pushesAhead)) return false;
    const { consumerGroup, preparedCount } = tracker;
    const { rateLimit, maxInFlight = Infinity } = policy;
    if (consumerGroup.inFlight + preparedCount >= maxInFlight) tracker.noteLimit('maxInFlight', poll.monotonic);
    else if (rateLimit && !this.#windowOf(consumerGroup).hasRoom(rateLimit))
      tracker.noteLimit('rateLimit', poll.monotonic);
    else return (poll.batchCount ?? 0) < largestBatch(policy);
    return false;
  }

  #policyOf({ ackState: { log } }: DeliveryTracker): Policy {
    const { policies } = this.#router;
    if (policies !== this.#policies) [this.#policies, this.#policyByLog] = [policies, new WeakMap()];
    return getOrCreate(this.#policyByLog, log, () => policies.of(log.destination));
  }

  #windowOf(consumerGroup: ConsumerGroup): RateWindow {
    const create = (): RateWindow => new RateWindow(consumerGroup.store.clock, () => consumerGroup.wake());
    return getOrCreate(this.#windows, consumerGroup, create);
  }
}

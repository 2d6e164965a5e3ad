import type { ReadonlyLog } from '../../store/api/catalog.js';
import { Reason } from '../../store/api/commands.js';
import { Durability } from '../../store/api/message-store.js';
import { NONE } from '../../util/offset-set.js';
import { TaskGroup } from '../../util/task-group.js';
import type { Committer } from '../commit/committer.js';
import { RemovalBatch } from '../commit/removal-batch.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { Router } from '../routing/router.js';

/** Keeps queues with `overflow: 'drop-oldest'` within their `maxMessages`. A message in flight is never dropped. */
export class Overflow {
  /** Drops that need more than one transaction. */
  readonly backgroundTasks: TaskGroup = new TaskGroup();
  readonly #router: Router;
  readonly #consumerGroups: ConsumerGroups;
  readonly #committer: Committer;
  readonly #errors: ErrorReporter;

  constructor(router: Router, consumerGroups: ConsumerGroups, committer: Committer, errors: ErrorReporter) {
    this.#router = router;
    this.#consumerGroups = consumerGroups;
    this.#committer = committer;
    this.#errors = errors;
  }

  dropOldest(log: ReadonlyLog): void {
    const { policies } = this.#router;
    if (log.queue === undefined || log.queue.unacked.size <= 1 || !policies.dropsOldest) return;
    const { overflow, maxMessages = Infinity } = policies.of(log.destination);
    const tracker = overflow === 'drop-oldest' ? this.#consumerGroups.trackerOf(log.queue) : undefined;
    if (tracker === undefined || tracker.consumerGroup.isPurging) return;
    const { unacked } = log.queue;
    const excess = unacked.size - tracker.removing.size - maxMessages;
    const removal = new RemovalBatch(this.#committer, Reason.dropped);
    let offset = unacked.next(0);
    for (; offset !== NONE && removal.count < excess && !removal.isFull; offset = unacked.next(offset + 1)) {
      if (tracker.isRemovable(offset)) removal.add(log.queue, offset);
    }
    if (removal.count === 0) return;
    // No sync is needed: if a crash undoes the drop, the next open repeats it.
    const done = removal.write(Durability.written).then(
      () => (removal.isFull ? this.dropOldest(log) : undefined),
      (error: unknown) => this.#errors.report(error),
    );
    if (removal.isFull) void this.backgroundTasks.add(done);
  }
}

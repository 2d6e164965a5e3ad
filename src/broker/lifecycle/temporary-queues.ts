import { createHash } from 'node:crypto';
import { queue } from '../../model/destination.js';
import { SpoolError, ignore } from '../../model/errors.js';
import type { Platform } from '../../platform/platform.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import { WriteBatch } from '../../store/api/write-batch.js';
import type { ConsumerGroups } from '../delivery/consumer-groups.js';
import type { Router } from '../routing/router.js';

/** Creates and deletes temporary queues. */
export class TemporaryQueues {
  readonly #store: MessageStore;
  readonly #router: Router;
  readonly #consumerGroups: ConsumerGroups;
  readonly #platform: Platform;

  constructor(store: MessageStore, router: Router, groups: ConsumerGroups, platform: Platform) {
    this.#store = store;
    this.#router = router;
    this.#consumerGroups = groups;
    this.#platform = platform;
  }

  /** The same `key` gives the same name. Without a key, the name is random. A queue in `own` is returned as it is. */
  create(key: string | undefined, own: ReadonlySet<ReadonlyLog>): ReadonlyLog {
    const id = key === undefined ? this.#platform.randomBytes(16) : createHash('sha256').update(key).digest();
    const destination = queue(`$temp.${id.toString('hex', 0, 16)}`);
    const { name } = destination;
    const existing = this.#store.catalog.findLog(destination);
    if (existing !== undefined && own.has(existing)) return existing;
    if (!this.#router.isDeleted(destination))
      throw new SpoolError('CONFLICT', `The temporary queue ${name} exists already.`);
    const log = existing ?? this.#store.createLog(destination, true);
    this.#router.addTemporaryQueue(name);
    this.#consumerGroups.of(log);
    return log;
  }

  /** If the deletion cannot be written, the next open deletes the queue. */
  async delete(log: ReadonlyLog): Promise<void> {
    this.#consumerGroups.setDeleted(this.#consumerGroups.of(log), true);
    this.#router.deleteTemporaryQueue(log.destination.name);
    if (this.#store.failure !== undefined) return;
    await this.#store.commit(new WriteBatch().command({ op: 'drop', log: log.id }), Durability.written).catch(ignore);
  }
}

import type { Destination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, show } from '../../model/errors.js';
import type { MessageStore } from '../../store/api/message-store.js';
import type { SubscriberSet } from '../../store/api/write-batch.js';
import { getOrCreate } from '../../util/maps.js';
import type { Committer } from '../commit/committer.js';
import type { TransactionBuilder } from '../commit/transaction-builder.js';
import { capOf } from '../routing/route.js';
import type { Router } from '../routing/router.js';

export interface CopyServices {
  readonly store: MessageStore;
  readonly router: Router;
  readonly committer: Committer;
}

type Obstacle = 'full' | 'key' | undefined;

/**
 * Puts the copies of one move, redrive or replay into their targets. It leaves a message whose target is full, or whose
 * key is taken there. A dry run decides in the same way, and changes nothing.
 */
export class Copier {
  readonly #store: MessageStore;
  readonly #router: Router;
  /** Only in a dry run: what it would have added to each queue. */
  readonly #planned: Map<string, { count: number; keys: Set<string> }> | undefined;
  /** A queue that was full once stays full for the call. Otherwise a later message could overtake an earlier one. */
  readonly #full: Set<string> = new Set();
  #copied: number = 0;
  #takenKeys: number = 0;
  #firstTakenKey: string = '';

  constructor({ store, router }: CopyServices, isDryRun: boolean = false) {
    this.#store = store;
    this.#router = router;
    this.#planned = isDryRun ? new Map() : undefined;
  }

  get hasMetFullQueue(): boolean {
    return this.#full.size > 0;
  }

  /** True if it has added `copy` to the transaction, which a dry run never does. */
  add(builder: TransactionBuilder, copy: Envelope, subscribers?: SubscriberSet): boolean {
    const { kind, name } = copy.destination;
    if (copy.isExpired(this.#store.clock.now()) || (kind === 'queue' && this.#full.has(name))) return false;
    const obstacle = this.#planned ? this.#plan(builder, copy) : this.#append(builder, copy, subscribers);
    if (obstacle === undefined) this.#copied++;
    else if (obstacle === 'full') this.#full.add(name);
    else if (this.#takenKeys++ === 0) this.#firstTakenKey = `${show(copy.headers.key)} in ${name}`;
    return obstacle === undefined && this.#planned === undefined;
  }

  /** Returns how many messages were `verb`. Throws QUEUE_FULL, with `remedy`, or CONFLICT if a message was left. */
  conclude(verb: string, remedy: string): number {
    const [were, stay] = this.#planned ? ['would be', 'would stay'] : ['were', 'stay'];
    const done = `${this.#copied} ${were} ${verb}`;
    const [full] = this.#full;
    if (full !== undefined) {
      const problem = `The queue ${full} is at its maxMessages.`;
      throw new SpoolError('QUEUE_FULL', `${problem} ${done}, and the rest ${stay} in the source. ${remedy}`);
    }
    if (this.#takenKeys === 0) return this.#copied;
    const left = `${this.#takenKeys} ${stay} in the source because their keys are in use`;
    throw new SpoolError('CONFLICT', `Another message holds the key ${this.#firstTakenKey}. ${done}, and ${left}.`);
  }

  #append(builder: TransactionBuilder, copy: Envelope, subscribers: SubscriberSet | undefined): Obstacle {
    const route = this.#router.to(copy.destination);
    if (!builder.hasRoomIn(route)) return 'full';
    if (builder.isKeyTaken(route, copy)) return 'key';
    builder.add(route, copy, subscribers);
    return undefined;
  }

  #plan(builder: TransactionBuilder, copy: Envelope): Obstacle {
    const { destination: to } = copy;
    if (to.kind === 'topic' || this.#planned === undefined) return undefined;
    const planned = getOrCreate(this.#planned, to.name, () => ({ count: 0, keys: new Set<string>() }));
    const route = this.#wouldCreate(to) ? undefined : this.#router.to(to);
    if (planned.count >= (route?.room(this.#store) ?? capOf(to, this.#router.policies.of(to)))) return 'full';
    if (copy.holdsKey) {
      const key = copy.headers.key as string;
      if (planned.keys.has(key) || (route !== undefined && builder.isKeyTaken(route, copy))) return 'key';
      planned.keys.add(key);
    }
    planned.count++;
    return undefined;
  }

  /** Whether asking for the route would create the queue. For a deleted temporary queue it throws NOT_FOUND instead. */
  #wouldCreate(queue: Destination): boolean {
    return this.#store.catalog.findLog(queue) === undefined && !this.#router.isDeleted(queue);
  }
}

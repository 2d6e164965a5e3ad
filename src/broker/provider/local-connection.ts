import { SpoolError, show } from '../../model/errors.js';
import type { IdPrefix } from '../../model/ids.js';
import type { ReadonlyLog } from '../../store/api/catalog.js';
import { TaskGroup } from '../../util/task-group.js';
import type { PacedCommits } from '../commit/paced-commits.js';
import type { ErrorReporter } from '../error-reporter.js';
import type { ConnectionIdentity } from '../lifecycle/subscriptions.js';

/** What the broker keeps for one connection. The parts of its provider share it. */
export class LocalConnection implements ConnectionIdentity {
  readonly clientId: string | undefined;
  readonly idPrefix: IdPrefix;
  readonly errors: ErrorReporter;
  readonly paced: PacedCommits;
  readonly calls: TaskGroup = new TaskGroup();
  readonly temporaryQueues: Set<ReadonlyLog> = new Set();
  readonly #claims: Set<string> = new Set();
  readonly #allClaims: Set<string>;

  /** `allClaims` has the claims of every connection to the store. Throws CONFLICT if `clientId` is in use. */
  constructor(
    clientId: string | undefined,
    idPrefix: IdPrefix,
    allClaims: Set<string>,
    errors: ErrorReporter,
    paced: PacedCommits,
  ) {
    this.clientId = clientId;
    this.idPrefix = idPrefix;
    this.errors = errors;
    this.paced = paced;
    this.#allClaims = allClaims;
    if (clientId !== undefined) this.claim('clientId', clientId);
  }

  /** The names that it has claimed. */
  get claims(): string[] {
    return [...this.#claims].flatMap((claim) => (claim.startsWith('name:') ? claim.slice('name:'.length) : []));
  }

  /** Starts `work` at once, or after the connection's calls that wait for their turn, and tracks it. */
  call<T>(work: () => Promise<T>): Promise<T> {
    return this.track(this.paced.afterWaiting(work));
  }

  /** Converts the error of `work` for the caller, and makes `close` wait for it. */
  track<T>(work: Promise<T>): Promise<T> {
    return this.calls.add(work.catch((error: unknown) => Promise.reject(this.errors.toClientError(error))));
  }

  /** Takes a name that only one connection may have at a time. */
  claim(kind: 'clientId' | 'name', name: string): void {
    const claim = `${kind}:${name}`;
    if (this.#allClaims.has(claim)) {
      const message = `The ${kind} ${show(name)} is in use on this store. Close the connection that uses it, or choose another ${kind}.`;
      throw new SpoolError('CONFLICT', message);
    }
    this.#allClaims.add(claim);
    this.#claims.add(claim);
  }

  /** Returns whether this connection had the name. */
  unclaim(name: string): boolean {
    return this.#claims.delete(`name:${name}`) && this.#allClaims.delete(`name:${name}`);
  }

  unclaimAll(): void {
    for (const claim of this.#claims) this.#allClaims.delete(claim);
    this.#claims.clear();
  }
}

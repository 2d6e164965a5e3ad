import { invalid } from '../model/checks.js';
import { ignore, show, SpoolError } from '../model/errors.js';
import { toSpoolError } from './errors.js';
import type { Branch, Participant, Resource, Warn } from './resource.js';
import { acquireLock } from './locks.js';
import { branchId } from './xid.js';

const MAX_RESOURCES = 32;

export function checkResources(resources: unknown): void {
  const values = typeof resources === 'object' && resources !== null ? Object.values(resources) : [];
  if (Array.isArray(resources) || values.length === 0 || values.length > MAX_RESOURCES) {
    throw invalid(
      'resources',
      `an object of 1 to ${MAX_RESOURCES} resources, such as { db: postgres(pool) }`,
      resources,
    );
  }
  for (const [key, resource] of Object.entries(resources as Record<string, Partial<Resource> | undefined>)) {
    if (typeof resource?.open === 'function') continue;
    // The value is not shown, since a pool given by mistake may hold a password.
    throw new SpoolError(
      'INVALID_ARGUMENT',
      `Resource ${show(key)} must come from postgres(pool) or sqlite(database).`,
    );
  }
}

export interface OpenBranches {
  readonly branches: Branch[];
  readonly handles: Record<string, unknown>;
}

interface Member {
  readonly key: string;
  readonly participant: Participant;
}

/** A manager's databases: one with markers, or any number in two phases. */
export class ResourceSet {
  readonly participants: readonly Participant[];
  readonly twoPhase: boolean;
  /** Their identities, whatever the resources' keys and order. */
  readonly databases: readonly string[];
  readonly #members: readonly Member[];
  readonly #repeatsDatabase: boolean;

  private constructor(members: Member[]) {
    // All managers take connections in one order, so that none holds one pool while waiting for another's.
    this.#members = members.toSorted((a, b) => (a.participant.identity < b.participant.identity ? -1 : 1));
    this.participants = this.#members.map((member) => member.participant);
    this.twoPhase = this.participants.every((participant) => participant.twoPhase);
    this.databases = [...new Set(this.participants.map((participant) => participant.identity))];
    this.#repeatsDatabase = this.databases.length < members.length;
  }

  static async open(resources: Record<string, Resource>, warn: Warn): Promise<ResourceSet> {
    const entries = Object.entries(resources);
    const members: Member[] = [];
    try {
      for (const [key, resource] of entries) {
        const participant = await resource.open(warn).catch((error: unknown) => {
          throw toSpoolError('DISCONNECTED', `Resource ${show(key)} could not be opened`, error);
        });
        members.push({ key, participant });
        if (entries.length > 1 && !participant.twoPhase) {
          throw new SpoolError(
            'INVALID_ARGUMENT',
            `Resource ${show(key)} cannot commit together with another. With several resources, each must be postgres(pool, { twoPhase: true }).`,
          );
        }
      }
    } catch (error) {
      new ResourceSet(members).close();
      throw error;
    }
    return new ResourceSet(members);
  }

  /** Begins a branch in every database, or in none. */
  async begin(xid: string): Promise<OpenBranches> {
    // Two resources may share a pool. Without the lock, transactions that each hold one connection could exhaust the
    // pool and deadlock.
    const unlock = this.#repeatsDatabase ? await acquireLock(this.databases.join()) : ignore;
    const branches: Branch[] = [];
    const handles: Record<string, unknown> = {};
    try {
      for (const { key, participant } of this.#members) {
        const branch = await participant.begin(branchId(xid, branches.length));
        branches.push(branch);
        handles[key] = branch.handle;
      }
    } catch (error) {
      await Promise.allSettled(branches.map((branch) => branch.rollback()));
      const { key } = this.#members[branches.length];
      throw toSpoolError('DISCONNECTED', `Resource ${show(key)} could not begin a transaction`, error);
    } finally {
      unlock();
    }
    return { branches, handles };
  }

  close(): void {
    for (const participant of this.participants) participant.close?.();
  }
}

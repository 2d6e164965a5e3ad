import type { PreparedTransactions } from '../client/types.js';
import { hasCode } from '../model/errors.js';
import type { MarkerParticipant, Outcome, Participant, TwoPhaseParticipant } from './resource.js';
import { branchId, xidOfBranch, type Xids } from './xid.js';

/**
 * Settles all that retired transactions have left, as far as it can, and then rejects with the first failure. It
 * keeps no state, so it may be cut off anywhere and run again.
 *
 * Databases are read before the store. The store's answer then also shows that this manager's connection, and so
 * its claim to the name, outlived the reading: it never acts on a successor's transactions.
 */
export async function reconcile(
  xa: PreparedTransactions,
  participants: readonly Participant[],
  xids: Xids,
): Promise<void> {
  const isRetired = xids.retired();
  const failures: unknown[] = [];
  const tryStep = <T>(step: () => Promise<T>): Promise<T | undefined> =>
    step().catch((error: unknown) => void failures.push(error));
  const listBranches = (database: Participant): Promise<string[] | undefined> =>
    tryStep(async () => (await database.list(xids.prefix)).filter((id) => isRetired(xidOfBranch(id))));

  const branches = await Promise.all(participants.map(listBranches));
  // Ask the store even if a database failed. If the store's connection is closed, that error stops the retries.
  const prepared = (await xa.recover()).filter(isRetired);
  const [first] = participants;
  if (first.twoPhase) await followStore(participants as TwoPhaseParticipant[]);
  else if (branches[0] !== undefined) await followDatabase(first, new Set(branches[0]));
  if (failures.length > 0) throw failures[0];

  async function followDatabase(database: MarkerParticipant, markers: Set<string>): Promise<void> {
    for (const xid of prepared) {
      const marker = branchId(xid, 0);
      // While the store still has the xid, the marker is the only record of its outcome.
      markers.delete(marker);
      await tryStep(async () => {
        const outcome = await database.outcome(marker);
        await settle(xa, xid, outcome);
        if (outcome === 'commit') markers.add(marker);
      });
    }
    if (markers.size > 0) await database.forget([...markers]);
  }

  async function followStore(databases: readonly TwoPhaseParticipant[]): Promise<void> {
    const decided = new Set(prepared);
    const complete = new Set(branches.includes(undefined) ? [] : decided);
    for (const [index, database] of databases.entries()) {
      for (const id of branches[index] ?? []) {
        const xid = xidOfBranch(id);
        const outcome = decided.has(xid) ? 'commit' : 'rollback';
        const settled = await tryStep(async () => database.settle(id, outcome).then(() => true));
        if (!settled) complete.delete(xid);
      }
    }
    // The store's commit erases the decision, so it waits until no database can need it.
    await Promise.all([...complete].map((xid) => tryStep(() => settle(xa, xid, 'commit'))));
  }
}

async function settle(xa: PreparedTransactions, xid: string, outcome: Outcome): Promise<void> {
  try {
    await xa[outcome](xid);
  } catch (error) {
    if (!hasCode(error, 'NOT_FOUND')) throw error;
  }
}

import type { Claim, Connection } from '../client/types.js';
import { hasCode, show, SpoolError } from '../model/errors.js';
import type { ResourceSet } from './resource-set.js';
import type { Warn } from './resource.js';
import { checkManagerName, ownerOf, prefixOf } from './xid.js';

const keyOf = (name: string): string => `xa:${name}`;

/** A name has one live manager. A second one would treat the first one's transactions as left by a dead process. */
export async function claimName(connection: Connection, name: string): Promise<Claim> {
  try {
    return await connection.claim(keyOf(name));
  } catch (error) {
    if (!hasCode(error, 'CONFLICT')) throw error;
    const message = `A transaction manager named ${show(name)} is open on this store. Close it, or use another { name }.`;
    throw new SpoolError('CONFLICT', message, { cause: error });
  }
}

/** What recovery relies on, as the store remembers it for a manager's name. */
interface Binding {
  readonly databases: readonly string[];
  readonly twoPhase: boolean;
  readonly generation: string | undefined;
}

const NO_DATABASES = JSON.stringify({ databases: [], twoPhase: false, generation: undefined } satisfies Binding);

/**
 * Checks that the manager uses the same databases as before. A different database has no record of its transactions, so
 * recovery would decide them wrongly. While nothing is in doubt, databases may be added and `twoPhase` may change.
 */
export async function bindDatabases(connection: Connection, name: string, resourceSet: ResourceSet): Promise<void> {
  const { databases, twoPhase, participants } = resourceSet;
  const marking = participants[0].twoPhase ? undefined : participants[0];
  const binding = JSON.stringify({ databases, twoPhase, generation: marking?.generation } satisfies Binding);
  const stored = await connection.xa.remember(keyOf(name), binding);
  if (stored === binding) return;

  const before = JSON.parse(stored) as Binding;
  const refusal = (why: string): SpoolError => new SpoolError('CONFLICT', `Transaction manager ${show(name)} ${why}`);
  const missing = before.databases.find((database) => !databases.includes(database));
  if (missing !== undefined) {
    throw refusal(
      `used a different database before: ${missing}, and not ${databases.join(' or ')}. ` +
        'If the change is intended, run `spoolmq xa STORE forget NAME` first.',
    );
  }
  const prefix = prefixOf(connection.storeId, name);
  const branches = (await marking?.listPrepared?.(prefix)) ?? [];
  const [inDoubt] = [...(await connection.xa.recover()).filter((xid) => xid.startsWith(prefix)), ...branches];
  if (inDoubt !== undefined) {
    throw refusal(
      twoPhase || before.twoPhase
        ? `has ${inDoubt} in doubt. Open it once more on the same resources as before, ` +
            `${before.twoPhase ? 'with' : 'without'} { twoPhase: true }, and then change the resources.`
        : `has ${inDoubt} in doubt, and its markers are gone from the database. Commit it or roll it back with \`spoolmq xa\`.`,
    );
  }
  await connection.xa.forget(keyOf(name));
  await connection.xa.remember(keyOf(name), binding);
}

/** Resolves with whether the name had databases. */
export async function unbindDatabases(connection: Connection, name: string): Promise<boolean> {
  checkManagerName(name);
  const claim = await claimName(connection, name);
  try {
    const inDoubt = (await preparedUnder(connection, name)).filter(({ own }) => own);
    if (inDoubt.length > 0) {
      throw new SpoolError(
        'ILLEGAL_STATE',
        `Transaction manager ${show(name)} has ${inDoubt.length} in-doubt transaction(s), such as ${inDoubt[0].xid}. ` +
          'Open the manager on its database first, or commit or roll back each with `spoolmq xa`.',
      );
    }
    // Only `remember` can read a value. If a crash leaves this binding behind, the next manager replaces it.
    const stored = await connection.xa.remember(keyOf(name), NO_DATABASES);
    await connection.xa.forget(keyOf(name));
    return stored !== NO_DATABASES;
  } finally {
    await claim.release();
  }
}

/** A backup or a repaired copy has a new id. The original may have settled these since, and deleted the evidence. */
export async function reportInherited(connection: Connection, name: string, warn: Warn): Promise<void> {
  for (const { xid, own } of await preparedUnder(connection, name)) {
    const problem = `${xid} was prepared in the original store, of which this store is a copy.`;
    if (!own) warn(new SpoolError('IN_DOUBT', `${problem} Commit it or roll it back with \`spoolmq xa\`.`));
  }
}

async function preparedUnder(connection: Connection, name: string): Promise<{ xid: string; own: boolean }[]> {
  return (await connection.xa.recover()).flatMap((xid) => {
    const owner = ownerOf(xid);
    return owner?.name === name ? [{ xid, own: owner.storeId === connection.storeId }] : [];
  });
}

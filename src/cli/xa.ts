import { Argument, type Command } from 'commander';
import type { Connection } from '../client/types.js';
import { SpoolError, show } from '../model/errors.js';
import { unbindDatabases } from '../xa/ownership.js';
import type { Outcome } from '../xa/resource.js';
import { ownerOf } from '../xa/xid.js';
import { UsageError } from './exit.js';
import { formatTable, printable } from './format.js';
import { storeCommand, withStore, type StoreFlags } from './open.js';
import { note, writeLines } from './output.js';
import { PREPARED_COLUMNS } from './stats-report.js';

type Action = 'list' | Outcome | 'forget';

interface Flags extends StoreFlags {
  json?: boolean;
  force?: boolean;
}

export function register(program: Command): void {
  storeCommand(program, 'xa')
    .summary('list and settle transactions that are in doubt')
    .description(
      'List the prepared transactions, or commit or roll back the one with the given XID. ' +
        '"forget NAME" allows the transaction manager with that name to be opened on a different database.',
    )
    .addArgument(
      new Argument('[action]', 'what to do').choices(['list', 'commit', 'rollback', 'forget']).default('list'),
    )
    .argument('[target]', "an XID; for forget, the transaction manager's name")
    .option('--json', 'list as JSON, with ages in milliseconds')
    .option('--force', 'settle an XID that a transaction manager owns, without checking its database')
    .action(async (store: string, action: Action, target: string | undefined, flags: Flags) => {
      if (action === 'list') {
        if (target !== undefined) throw new UsageError('xa list takes no further argument.');
        return withStore(store, { ...flags, readOnly: true }, (connection) => list(connection, flags));
      }
      if (target === undefined)
        throw new UsageError(`xa ${action} needs ${action === 'forget' ? 'a NAME' : 'an XID'}.`);
      return withStore(store, flags, (connection) =>
        action === 'forget' ? forget(connection, target) : settle(connection, action, target, flags),
      );
    });
}

async function list(connection: Connection, { json }: Flags): Promise<void> {
  const { prepared } = await connection.admin.stats();
  const rows = prepared.map((row) => ({ ...row, manager: ownerOf(row.xid)?.name })).sort((a, b) => b.age - a.age);
  if (json) return void (await writeLines([JSON.stringify(rows)]));
  if (rows.length === 0) return note('No transaction is in doubt.');
  await writeLines(
    formatTable(rows, [
      { title: 'XID', cell: (row) => row.xid },
      { title: 'MANAGER', cell: (row) => row.manager ?? '-' },
      ...PREPARED_COLUMNS,
    ]),
  );
}

async function settle(connection: Connection, outcome: Outcome, xid: string, { force }: Flags): Promise<void> {
  const owner = ownerOf(xid);
  if (owner && !force && (await connection.xa.recover()).includes(xid)) {
    throw new SpoolError(
      'CONFLICT',
      `Transaction manager ${show(owner.name)} will settle this transaction when it can reach its database. ` +
        'Settling it by hand can make the messages and the database inconsistent. To settle it anyway, add --force.',
    );
  }
  await connection.xa[outcome](xid);
  note(`${outcome === 'commit' ? 'Committed' : 'Rolled back'} ${printable(xid)}.`);
}

async function forget(connection: Connection, name: string): Promise<void> {
  if (!(await unbindDatabases(connection, name))) {
    const problem = `This store remembers no database for a transaction manager named ${show(name)}.`;
    throw new SpoolError('NOT_FOUND', `${problem} Check the name. A manager that was given none is named default.`);
  }
  note(`Transaction manager ${show(name)} will accept the next database that it is opened on.`);
}

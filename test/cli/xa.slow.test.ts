import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import type { Connection } from '../../src/index.js';
import { TransactionManager, sqlite } from '../../src/xa/index.js';
import { newPath, ok, spoolmq, using } from './run.js';

test('xa forget fails for a name that no manager of the store has used', async () => {
  const store = newPath();
  const openOnNewDatabase = (name: string) => async (connection: Connection) =>
    (await TransactionManager.open(connection, { db: sqlite(new Database(':memory:')) }, { name })).close();
  await using(store, openOnNewDatabase('billing'));
  const notFound = { code: 1, stderr: expect.stringMatching(/NOT_FOUND: .*'biling'/) };
  for (let i = 0; i < 2; i++) expect(await spoolmq(['xa', store, 'forget', 'biling'])).toMatchObject(notFound);
  await expect(using(store, openOnNewDatabase('billing'))).rejects.toMatchObject({ code: 'CONFLICT' });
  await ok(['xa', store, 'forget', 'billing']);
  await using(store, openOnNewDatabase('billing'));
  await using(store, (connection) => TransactionManager.forget(connection, 'unused'));
});

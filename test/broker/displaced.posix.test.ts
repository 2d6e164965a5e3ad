import { once } from 'node:events';
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Connection, connect } from '../../src/index.js';
import { rejectsWith, tempDirectory } from '../support/temp.js';

async function openQuietly(directory: string): Promise<Connection> {
  const connection = await connect(directory, { segmentBytes: 1024 });
  return connection.on('error', () => undefined).on('warning', () => undefined);
}

async function contentsOf(directory: string): Promise<unknown[]> {
  await using connection = await connect(directory);
  const consumer = await connection.createSession('auto').createConsumer('q');
  return (await consumer.receiveBatch(100, { timeout: 0 })).map(({ body }) => body);
}

test('closing a store whose directory was removed spares the one made in its place', async () => {
  const directory = join(tempDirectory(), 'store');
  const old = await openQuietly(directory);
  await old.send('q', 'old');
  rmSync(directory, { recursive: true });
  const fresh = await connect(directory);
  await fresh.send('q', 'new');
  await fresh.close();
  await old.close();
  expect(await contentsOf(directory)).toEqual(['new']);
});

test('a backup restored under a running store stays whole, and so does the store that was moved aside', async () => {
  const [live, backup, aside] = ['live', 'backup', 'aside'].map((name) => join(tempDirectory(), name));
  const connection = await openQuietly(live);
  const long = 'x'.repeat(2000);
  await connection.send('q', 'saved');
  await connection.admin.backup(backup);
  await connection.admin.compact();
  renameSync(live, aside);
  renameSync(backup, live);
  const confirmed = ['saved'];
  const sendForEver = async () => {
    while (confirmed.length < 10) await connection.send('q', long).then(() => confirmed.push(long));
  };
  await rejectsWith(sendForEver(), 'IO_FAILED', /moved, removed or replaced/);
  await connection.close();
  expect(await contentsOf(live)).toEqual(['saved']);
  // If background work noticed the move during a write, the send that failed may be stored.
  expect([confirmed, [...confirmed, long]]).toContainEqual(await contentsOf(aside));
});

test('a store does not go on confirming sends into a directory that has been removed', async () => {
  const directory = join(tempDirectory(), 'store');
  await using connection = await connect(directory);
  const stopped = once(connection, 'error');
  rmSync(directory, { recursive: true });
  await connection.send('q', 'a').catch(() => undefined);
  expect(await stopped).toMatchObject([{ code: 'IO_FAILED' }]);
});

import { spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { bodiesIn, newPath, snapshot } from '../cli/run.js';
import { halt } from '../support/halt.js';
import { rejectsWith } from '../support/temp.js';
import { attempt, holder } from './opener.js';

const UNSHARE = ['unshare', '--user', '--map-root-user', '--pid', '--uts', '--fork', '--kill-child'];
const hasNamespaces = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'hostname', 'probe']).status === 0;

/** As in a container: process 1, on a host of that name. Where the system forbids namespaces, an ordinary process. */
const container = (host: string) => (hasNamespaces ? [...UNSHARE, 'sh', '-c', 'hostname "$0" && exec "$@"', host] : []);

test('a second process is told LOCKED and the remedy, by any path, and changes nothing', async () => {
  const [store, link] = [newPath(), newPath('link')];
  const { child } = await holder({ store });
  await halt(child);
  symlinkSync(store, link);
  const names = Object.keys(snapshot(store));
  await rejectsWith(connect(store), 'LOCKED', /another process.*lockTimeout/);
  await rejectsWith(connect(link), 'LOCKED', link);
  expect(await attempt({ store })).toMatch(/^SpoolError LOCKED/);
  expect(Object.keys(snapshot(store))).toEqual(names);
});

test('lockTimeout gives up after that long', async () => {
  const store = newPath();
  await holder({ store });
  const started = performance.now();
  await rejectsWith(connect(store, { lockTimeout: 300 }), 'LOCKED');
  expect(performance.now() - started).toBeGreaterThanOrEqual(295);
});

test.each(['closes', 'is killed'])('lockTimeout waits until the holder %s', async (how) => {
  const store = newPath();
  const { child } = await holder({ store });
  const waiting = connect(store, { lockTimeout: 30_000 });
  expect(await attempt({ store })).toMatch(/LOCKED/);
  if (how === 'closes') child.stdin!.end();
  else child.kill('SIGKILL');
  const connection = await waiting;
  const { queues, recovery } = await connection.admin.stats();
  await connection.close();
  expect([queues[0].depth, recovery.clean]).toEqual([1, how === 'closes']);
});

test('processes that race to create a store take turns, and each message is kept', async () => {
  const store = newPath();
  const racers = Array.from({ length: 5 }, () => attempt({ store, options: { lockTimeout: 50_000 } }));
  expect(await Promise.all(racers)).toEqual(Array(5).fill('open\n'));
  expect(new Set(await bodiesIn(store)).size).toBe(5);
});

test('a live owner in another PID namespace excludes others, and a dead one leaves no stale lock', async () => {
  const store = newPath();
  const owner = await holder({ store }, container('first'));
  await rejectsWith(connect(store), 'LOCKED');
  expect(await attempt({ store }, container('first'))).toMatch(/LOCKED/);
  owner.child.kill('SIGKILL');
  await owner.done;
  // The owner's output may close a moment before its lock does.
  expect(await attempt({ store, options: { lockTimeout: 10_000 } }, container('second'))).toBe('open\n');
  const senders = hasNamespaces ? ['from 1 on first', 'from 1 on second'] : [expect.any(String), expect.any(String)];
  expect(await bodiesIn(store)).toEqual(senders);
});

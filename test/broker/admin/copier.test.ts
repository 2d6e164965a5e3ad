import { describe, expect, test } from 'vitest';
import { type Admin, type ConnectOptions, type SpoolError } from '../../../src/index.js';
import { connectForTest } from '../../../src/testing/index.js';

type Call = (admin: Admin, dryRun: boolean) => Promise<number>;

/** Each call copies the messages of `DLQ.to`, which failed in `to`, back to `to`. */
const CALLS: [string, Call][] = [
  ['move', (admin, dryRun) => admin.move('DLQ.to', 'to', { dryRun })],
  ['redrive', (admin, dryRun) => admin.redrive('DLQ.to', { dryRun })],
  ['replay', (admin, dryRun) => admin.replay('DLQ.to', { since: 0, to: 'to', dryRun })],
];

describe.each(CALLS)('a dry run of %s ends as the real run', (name, call) => {
  test.each<[string, ConnectOptions['policy'], (string | undefined)[], string[], string]>([
    ['with room and free keys', { maxMessages: 3 }, ['a', 'b'], ['c'], '2'],
    ['at a taken key', {}, ['a', 'b', 'c'], ['b'], 'CONFLICT 2'],
    ['at a key that it would take itself', {}, ['a', 'a', undefined], [], 'CONFLICT 2'],
    ['at a full target', { maxMessages: 2 }, ['a', 'b', 'c'], ['x'], 'QUEUE_FULL 1'],
    ['at a new target that is too small', { maxMessages: 2 }, ['a', 'b', 'c'], [], 'QUEUE_FULL 2'],
    ['at a target that drops its oldest', { maxMessages: 1, overflow: 'drop-oldest' }, ['a', 'b'], [], '2'],
  ])('%s', async (_, policy = {}, keys, keysAtTarget, expected) => {
    await using connection = await connectForTest({ policies: { to: policy, 'DLQ.to': { retention: 1e6 } } });
    const { admin } = connection;
    for (const key of keys) await connection.send('DLQ.to', '', { key, deadLetter: { from: 'to' } });
    for (const key of keysAtTarget) await connection.send('to', '', { key });
    if (name === 'replay') await admin.purge('DLQ.to');
    const outcome = (dryRun: boolean) =>
      call(admin, dryRun).then(String, ({ code, message }: SpoolError) => {
        return `${code} ${new RegExp(`(\\d+) ${dryRun ? 'would be' : 'were'} `).exec(message)?.[1]}`;
      });
    const depths = async () => (await admin.stats()).queues.map(({ name, depth }) => [name, depth]);
    const before = await depths();
    expect([await outcome(true), await depths(), await outcome(false)]).toEqual([expected, before, expected]);
  });
});

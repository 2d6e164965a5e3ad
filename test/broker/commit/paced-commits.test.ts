import { expect, test } from 'vitest';
import { type Connection, topic } from '../../../src/index.js';
import { range, take } from '../../support/messages.js';
import { type Rig, drained, onMachine, shown } from '../../support/simulated/rig.js';
import { rejectsWith } from '../../support/temp.js';

const SUBSCRIPTIONS = 200;
const optionsOf = (i: number) => ({ subscription: `${i}`, selector: `n >= ${i}` });

test('sends to a topic with many selectors let others go on, and keep their order and their bytes', () =>
  onMachine({}, async (rig) => {
    const [connection, other] = [await rig.open(), await rig.open()];
    const session = connection.createSession('individual');
    await Promise.all(range(SUBSCRIPTIONS).map((i) => session.createConsumer(topic('t'), optionsOf(i))));
    await session.close();
    rig.machine.clock.readingMs = 1;
    const entries = range(1000).map((n) => ({ body: n, properties: { n: n % SUBSCRIPTIONS } }));
    const bytes = Buffer.alloc(100_000, 1);
    const sends = [
      connection.sendBatch(topic('t'), entries),
      connection.send(topic('t'), 'last', { properties: { n: SUBSCRIPTIONS } }),
      connection.send('q', bytes),
    ];
    bytes.fill(2);
    await other.send('q', 'first');
    await Promise.all([connection.close(), ...sends]);
    rig.machine.clock.readingMs = 0;
    const [first, second] = await drained(other, 'q');
    expect([first, Buffer.alloc(100_000, 1).equals(second as Buffer)]).toEqual(['first', true]);
    expect(await drained(other, topic('t'), optionsOf(199))).toEqual([199, 399, 599, 799, 999, 'last']);
    expect(await drained(other, topic('t'), optionsOf(0))).toEqual([...range(1000), 'last']);
  }));

test('each of many subscriptions gets exactly what it selects, from runs of any length on two topics', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const selecting = (i: number) => ({ subscription: `${i}`, selector: `bit${i % 8} = ${(i >> 3) % 2}` });
    const session = connection.createSession('individual');
    await Promise.all(range(40).map((i) => session.createConsumer(topic('t.>'), selecting(i))));
    await session.close();
    const patternOf = (n: number) => (n < 150 ? n * 37 : n < 250 ? n >> 2 : n >> 6);
    const bitsOf = (n: number) => Object.fromEntries(range(8).map((bit) => [`bit${bit}`, (patternOf(n) >> bit) & 1]));
    const topicOf = (n: number) => topic(n % 100 < 90 ? 't.a' : `t.${n % 2}`);
    await Promise.all(range(400).map((n) => connection.send(topicOf(n), n, { properties: bitsOf(n) })));
    for (const i of range(40)) {
      const got = (await drained(connection, topic('t.>'), selecting(i))) as number[];
      expect(got.sort((a, b) => a - b)).toEqual(range(400).filter((n) => bitsOf(n)[`bit${i % 8}`] === (i >> 3) % 2));
    }
  }));

/** Makes the connection's next calls wait. */
function subscribeSlowly(rig: Rig, connection: Connection) {
  const session = connection.createSession('individual');
  rig.machine.clock.readingMs = 1;
  return Promise.all(range(SUBSCRIPTIONS).map((i) => session.createConsumer(topic('t'), optionsOf(i))));
}

test('an acknowledgement is not stored before an earlier send that waits', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await connection.send('in', 'job');
    const [job] = await take(await connection.createSession('individual').createConsumer('in'), 1);
    void subscribeSlowly(rig, connection);
    void connection.send('out', 'result');
    await job.ack();
    expect(await drained(await rig.restart(), 'out')).toEqual(['result']);
  }));

test.each<[string, (connection: Connection) => Promise<unknown>]>([
  ['a get', async (connection) => (await connection.get('q', { key: 'k' })) !== null],
  ['a browser', async (connection) => (await shown(connection, 'q')).length === 1],
  ['a purge', async (connection) => (await connection.admin.purge('q')) === 1],
  ['the stats', async (connection) => (await connection.admin.stats()).queues[0]?.depth === 1],
])('%s sees an earlier send that waits', (_, sees) =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const earlier = [subscribeSlowly(rig, connection), connection.send('q', 'reminder', { key: 'k' })];
    expect(await sees(connection)).toBe(true);
    await Promise.all(earlier);
  }),
);

test('a cancel and an unsubscribe see the earlier calls that wait', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const [, , isCancelled] = await Promise.all([
      subscribeSlowly(rig, connection),
      connection.send('q', 'reminder', { key: 'k' }),
      connection.cancel('q', { key: 'k' }),
      rejectsWith(connection.createSession('individual').unsubscribe(`${SUBSCRIPTIONS - 1}`), 'ILLEGAL_STATE'),
    ]);
    expect(isCancelled).toBe(true);
  }));

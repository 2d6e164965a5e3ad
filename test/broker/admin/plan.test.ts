import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { PlanTickets } from '../../../src/broker/admin/plan-tickets.js';
import { ClientConnection } from '../../../src/client/connection.js';
import { type ConnectOptions, type Target, connect, queue, topic } from '../../../src/index.js';
import type { Change } from '../../../src/model/admin/plan.js';
import { nodeClock } from '../../../src/platform/node-clock.js';
import { serve } from '../../../src/protocols/index.js';
import { Store } from '../../../src/store/store.js';
import { connectForTest } from '../../../src/testing/index.js';
import { rejectsWith } from '../../support/temp.js';

const [q, t] = [queue('q'), topic('t')];

async function open(options?: ConnectOptions) {
  const connection = await connectForTest(options);
  onTestFinished(() => connection.close());
  const planner = ClientConnection.planner(connection);
  const session = connection.createSession('individual');
  return {
    connection,
    session,
    send: async (to: Target, ...bodies: unknown[]) => {
      for (const body of bodies) await connection.send(to, body);
    },
    plan: async (change: Change) => {
      const plan = await planner.plan(change);
      return { ...plan, apply: (given = change) => planner.applyPlan(given, plan.ticket) };
    },
    bodies: async (from: Target, subscription?: string) => {
      const bodies: unknown[] = [];
      for await (const { body } of session.browse(from, { subscription })) bodies.push(body);
      return bodies;
    },
    consume: async (from: Target, count: number, subscription?: string) => {
      await using consumer = await session.createConsumer(from, { subscription });
      for (let i = 0; i < count; i++) await (await consumer.receive())!.ack();
    },
  };
}

test.each<Change>([
  { action: 'purge', from: q, selection: {} },
  { action: 'purge', from: q, selection: { selector: 'JMSPriority = 4' } },
  { action: 'move', from: q, selection: {}, to: queue('other') },
])('$action spares a message that arrived, or was handed back, after the count', async (change) => {
  const { session, send, plan, bodies } = await open();
  await send(q, 'held', 'a', 'b');
  const held = await (await session.createConsumer(q)).receive();
  const { count, apply } = await plan(change);
  await held!.nack();
  await send(q, 'late');
  expect([count, await apply(), await bodies(q)]).toEqual([2, 2, ['held', 'late']]);
});

test('a purge of scattered messages is written in transactions that are small enough for a full disk', async () => {
  const { connection, plan } = await open();
  await Promise.all(Array.from({ length: 20_000 }, (_, i) => connection.send(q, '', { priority: i % 2 })));
  const { apply } = await plan({ action: 'purge', from: q, selection: { selector: 'JMSPriority = 1' } });
  const commit = vi.spyOn(Store.prototype, 'commit');
  onTestFinished(() => commit.mockRestore());
  expect(await apply()).toBe(10_000);
  const ranges = commit.mock.calls.map(([{ removals }]) => (removals?.[0].bounds.length ?? 0) / 2);
  expect(Math.max(...ranges)).toBeLessThanOrEqual(8192);
});

test('the oldest tickets make room when those that wait take too much memory', () => {
  const tickets = new PlanTickets(nodeClock);
  const change: Change = { action: 'delete', from: q };
  const issue = (megabytes: number) => tickets.issue(change, async () => 0, megabytes * 2 ** 20);
  const isValid = (ticket: string) => {
    try {
      return tickets.redeem(ticket, change) !== undefined;
    } catch {
      return false;
    }
  };
  expect([issue(20), issue(10), issue(20)].map(isValid)).toEqual([false, true, true]);
  expect([issue(1), issue(100)].map(isValid)).toEqual([false, true]);
});

test('a ticket works once, for its own change, and for ten minutes', async () => {
  const { connection, send, plan, bodies } = await open();
  const purge: Change = { action: 'purge', from: q, selection: {} };
  await send(q, 'a');
  const old = await plan(purge);
  await connection.advance(600_000);
  await rejectsWith(old.apply(), 'CONFLICT', /expired/);
  const { apply } = await plan(purge);
  await rejectsWith(apply({ ...purge, from: queue('other') }), 'CONFLICT');
  expect([await bodies(q), await apply()]).toEqual([['a'], 1]);
  await rejectsWith(apply(), 'CONFLICT');
});

test('a replay leaves out a message that was waiting at the count', async () => {
  const { send, plan, bodies, consume } = await open({ policies: { q: { retention: 1e6 } } });
  await send(q, 'a', 'b');
  await consume(q, 1);
  const { count, apply } = await plan({ action: 'replay', from: q, request: { since: 0 } });
  await consume(q, 1);
  expect([count, await apply(), await bodies(q)]).toEqual([1, 1, ['a']]);
});

test('a deletion counts retained messages too, and is refused after an arrival or with a consumer', async () => {
  const { connection, session, send, plan, bodies, consume } = await open({ policies: { q: { retention: 1e6 } } });
  const change: Change = { action: 'delete', from: q };
  await send(q, 'a', 'b');
  await consume(q, 1);
  const first = await plan(change);
  expect(first).toMatchObject({ count: 2, retained: 1 });
  const late = connection.send(q, 'late');
  await rejectsWith(first.apply(), 'CONFLICT', /1 message has arrived/);
  await late;
  expect(await bodies(q)).toEqual(['b', 'late']);
  const consumer = await session.createConsumer(q);
  await rejectsWith(plan(change), 'ILLEGAL_STATE', /consumer/);
  await consumer.close();
  expect([await (await plan(change)).apply(), (await connection.admin.stats()).queues]).toEqual([3, []]);
});

describe('a seek', () => {
  const rewind: Change = { action: 'seek', from: t, options: { subscription: 's', to: 'earliest' } };

  test('repeats only counted messages, and keeps later ones that wait', async () => {
    const { send, plan, bodies, consume } = await open({ policy: { retention: 1e6 } });
    await consume(t, 0, 's');
    await send(t, 'a', 'b');
    await consume(t, 2, 's');
    const { count, dropped, apply } = await plan(rewind);
    await send(t, 'consumed', 'late');
    await consume(t, 1, 's');
    expect([count, dropped, await apply(), await bodies(t, 's')]).toEqual([2, 0, 3, ['a', 'b', 'late']]);
  });

  test('counts the waiting messages that it drops, and drops no later one', async () => {
    const { send, plan, bodies, consume } = await open();
    await consume(t, 0, 's');
    await send(t, 'a');
    const { count, dropped, apply } = await plan(rewind);
    await send(t, 'late');
    await rejectsWith(apply(), 'CONFLICT', /arrived/);
    expect([count, dropped, await bodies(t, 's')]).toEqual([0, 1, ['a', 'late']]);
  });
});

describe.each([q, t])('a policy of a $kind', (from) => {
  const key = from === t ? 'topic:t' : 'q';
  async function retaining() {
    const broker = await open({ policies: { [key]: { retention: 1e9 } } });
    const retain = async (count: number) => {
      await broker.send(from, ...Array(count).fill('x'.repeat(1000)));
      if (from === q) await broker.consume(q, count);
    };
    const retained = async () => {
      const { queues, topics } = await broker.connection.admin.stats();
      return [...queues, ...topics][0].retained;
    };
    await retain(3);
    await broker.connection.advance(100_000);
    await retain(2);
    return { ...broker, retain, retained };
  }

  test.each([
    [{ retention: 50_000 }, 3],
    [{ retention: 200_000 }, 0],
    [{ retention: null }, 5],
    [{ retentionBytes: 1500 }, 4],
  ])('%o drops the %i that it counted', async (policy, lost) => {
    const { plan, retained } = await retaining();
    const { count, apply } = await plan({ action: 'policy', from, policy });
    expect([count, await retained()]).toEqual([lost, 5]);
    expect([await apply(), await retained()]).toEqual([lost, 5 - lost]);
  });

  test('that was counted as harmless is refused once it would drop a message', async () => {
    const { connection, plan, retained } = await retaining();
    const change: Change = { action: 'policy', from, policy: { retention: 150_000 } };
    const harmless = await plan(change);
    await connection.advance(60_000);
    await rejectsWith(harmless.apply(), 'CONFLICT', /3 messages have passed/);
    expect([harmless.count, await retained()]).toEqual([0, 5]);
    expect([await (await plan(change)).apply(), await retained()]).toEqual([3, 2]);
  });

  test('that was counted as dropping also drops, and reports, what has passed its limit since', async () => {
    const { connection, plan, retained } = await retaining();
    const { count, apply } = await plan({ action: 'policy', from, policy: { retention: 50_000 } });
    await connection.advance(60_000);
    expect([count, await apply(), await retained()]).toEqual([3, 5, 0]);
  });

  test('keeps a later message, or is refused', async () => {
    const { plan, retain, retained } = await retaining();
    const none = await plan({ action: 'policy', from, policy: { retention: 0 } });
    const shorter = await plan({ action: 'policy', from, policy: { retention: 50_000 } });
    await retain(1);
    await rejectsWith(none.apply(), 'CONFLICT', /arrived/);
    expect([await retained(), await shorter.apply(), await retained()]).toEqual([6, 3, 3]);
  });
});

test('a policy counts the waiting messages that drop-oldest pushes out', async () => {
  const { send, plan, bodies } = await open();
  await send(q, 'a', 'b', 'c');
  const made = await plan({ action: 'policy', from: q, policy: { maxMessages: 1, overflow: 'drop-oldest' } });
  expect([made.count, made.retained, await made.apply(), await bodies(q)]).toEqual([2, 0, 2, ['c']]);
});

test('a plan crosses the wire, where a malformed change is refused', async () => {
  const { connection, send, bodies } = await open();
  await using server = await serve(connection, { port: 0 });
  await using remote = await connect(`stomp://127.0.0.1:${server.port}`);
  const planner = ClientConnection.planner(remote);
  await send(q, 'a');
  for (const wrong of [{ action: 'x' }, { action: 'purge' }, { action: 'policy', policy: null }]) {
    await rejectsWith(planner.plan({ from: q, ...wrong } as any), 'INVALID_ARGUMENT');
  }
  const selector = Array(100).fill("a LIKE '%b_c%'").join(' OR ');
  await rejectsWith(planner.plan({ action: 'purge', from: q, selection: { selector } }), 'INVALID_SELECTOR', /LIKE/);
  const change: Change = { action: 'purge', from: q, selection: { selector: undefined } };
  const { ticket } = await planner.plan(change);
  await send(q, 'late');
  expect([await planner.applyPlan(change, ticket), await bodies(q)]).toEqual([1, ['late']]);
});

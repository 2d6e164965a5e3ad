import { expect } from 'vitest';
import { topic } from '../../../src/index.js';
import { expectNext, next } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Rig } from '../rig.js';
import type { Scenarios, Setup } from '../scenario.js';

const twoPhase: Setup = { needs: ['prepare'] };

/** Prepares a transaction that takes the first message of 'in' and sends `body` to 'out'. */
async function prepareMove(rig: Rig, xid: string, body: string): Promise<string> {
  const { session, consumer } = await rig.open('in', 'transacted');
  await next(consumer);
  const id = await session.send('out', body, { properties: { n: 1 } });
  await session.prepare(xid);
  await session.close();
  return id;
}

export function prepared({ once, lasting }: Scenarios): void {
  for (const outcome of ['commit', 'rollback'] as const) {
    lasting(`in doubt it hides its sends and holds its receives, until ${outcome}`, twoPhase, async (rig) => {
      await rig.fill('in', 'in1 in2');
      const id = await prepareMove(rig, 'x', 'out1');
      await rig.connection.createSession('transacted').send('out', 'never prepared');
      await rig.interlude();
      expect(await rig.connection.xa.recover()).toEqual(['x']);
      await rig.expectAll('in', 'in2');
      await rig.expectAll('out', '');
      await rig.fill('out', 'meanwhile');

      await rig.connection.xa[outcome]('x');
      await rig.interlude();
      expect(await rig.connection.xa.recover()).toEqual([]);
      await rig.expectAll('in', outcome === 'commit' ? '' : 'in1#2R');
      const out = await rig.expectAll('out', outcome === 'commit' ? 'meanwhile out1' : 'meanwhile');
      if (outcome === 'commit') expect(out[1]).toMatchObject({ id, properties: { n: 1 } });
    });

    once(`${outcome} wakes a consumer that waits`, twoPhase, async (rig) => {
      await rig.fill('in', 'a');
      await prepareMove(rig, 'x', 'b');
      const { consumer } = await rig.open(outcome === 'commit' ? 'out' : 'in');
      const waiting = expectNext(consumer, outcome === 'commit' ? 'b' : 'a#2R');
      await rig.connection.xa[outcome]('x');
      await waiting;
    });
  }

  once('it outlives its connection, and another settles it', twoPhase, async (rig) => {
    const other = await rig.connect();
    const session = other.createSession('transacted');
    await session.send('q', 'prepared');
    await session.prepare('x');
    await session.send('q', 'unprepared');
    await other.close();
    await rig.connection.xa.commit('x');
    await rig.expectAll('q', 'prepared');
  });

  once('after prepare the session begins a new transaction', twoPhase, async (rig) => {
    const session = rig.connection.createSession('transacted');
    await Promise.all([session.send('q', 'a'), session.prepare('x'), session.send('q', 'b'), session.commit()]);
    await session.rollback();
    await rig.connection.xa.commit('x');
    await rig.expectAll('q', 'b a');
  });

  lasting('several are settled apart, in any order', twoPhase, async (rig) => {
    await rig.fill('in', 'a b c');
    for (const xid of ['x', 'y', '分岐:3']) await prepareMove(rig, xid, xid);
    await rig.interlude();
    const { xa } = rig.connection;
    expect((await xa.recover()).sort()).toEqual(['x', 'y', '分岐:3']);
    await Promise.all([xa.commit('分岐:3'), xa.rollback('y'), xa.commit('x')]);
    await rig.expectAll('out', '分岐:3 x');
    await rig.expectAll('in', 'b#2R');
  });

  lasting('a duplicate xid is a CONFLICT that leaves the first alone', twoPhase, async (rig) => {
    await rig.fill('in', 'a b');
    await prepareMove(rig, 'x', 'first');
    await rig.interlude();
    await rejectsWith(prepareMove(rig, 'x', 'second'), 'CONFLICT', 'x');
    await rig.connection.xa.commit('x');
    await rig.restart();
    await rig.expectAll('out', 'first');
    await rig.expectAll('in', 'b#2R');
  });

  once('of two that race to prepare or to settle one xid, one wins', twoPhase, async (rig) => {
    const sessions = [rig.connection.createSession('transacted'), rig.connection.createSession('transacted')];
    await Promise.all(sessions.map((session, i) => session.send('q', i)));
    await Promise.all([sessions[0].prepare('x'), rejectsWith(sessions[1].prepare('x'), 'CONFLICT')]);
    const { xa } = rig.connection;
    await Promise.all([
      xa.commit('x'),
      rejectsWith(xa.commit('x'), 'NOT_FOUND'),
      rejectsWith(xa.rollback('x'), 'NOT_FOUND'),
    ]);
    await rig.expectAll('q', '0');
  });

  once('an unknown or settled xid is NOT_FOUND, and free for use', twoPhase, async ({ connection }) => {
    await rejectsWith(connection.xa.commit('nobody'), 'NOT_FOUND', 'nobody');
    await rejectsWith(connection.xa.rollback('nobody'), 'NOT_FOUND', 'nobody');
    const session = connection.createSession('transacted');
    for (const outcome of ['commit', 'rollback'] as const) {
      await session.prepare('empty');
      expect(await connection.xa.recover()).toEqual(['empty']);
      await connection.xa[outcome]('empty');
      await rejectsWith(connection.xa[outcome]('empty'), 'NOT_FOUND');
    }
  });

  once('a bad xid is refused, and the transaction stays open', twoPhase, async (rig) => {
    const session = rig.connection.createSession('transacted');
    await session.send('q', 'a');
    for (const xid of ['', 5, undefined] as any[]) {
      await rejectsWith(session.prepare(xid), 'INVALID_ARGUMENT');
      await rejectsWith(rig.connection.xa.commit(xid), 'INVALID_ARGUMENT');
    }
    await session.commit();
    await rig.expectAll('q', 'a');
  });

  lasting('it may take from a subscription, and publishes to whoever subscribes at commit', twoPhase, async (rig) => {
    const { session, consumer } = await rig.open(topic('in'), 'transacted', { subscription: 'source' });
    await rig.fill(topic('in'), 'a b');
    await next(consumer);
    await session.send(topic('out'), 'x');
    await session.prepare('x');
    await session.close();
    await rig.interlude();
    await rig.expectAll(topic('in'), 'b', { subscription: 'source' });
    await rejectsWith(rig.connection.createSession('auto').unsubscribe('source'), 'ILLEGAL_STATE');
    await rig.subscribe(topic('out'), 'late');
    await rig.connection.xa.commit('x');
    await rig.expectAll(topic('out'), 'x', { subscription: 'late' });
    await rig.expectAll(topic('in'), '', { subscription: 'source' });
  });

  lasting('its group waits until it is settled', { needs: ['prepare', 'groups'] }, async (rig) => {
    await rig.fill('in', 'a1 a2', { group: 'a' });
    await rig.fill('in', 'b1', { group: 'b' });
    await prepareMove(rig, 'x', 'out');
    await rig.interlude();
    await rig.expectAll('in', 'b1');
    await rig.connection.xa.commit('x');
    await rig.expectAll('in', 'a2');
  });

  lasting('purge leaves what it holds, and stats list it', { needs: ['prepare', 'purge', 'stats'] }, async (rig) => {
    await rig.fill('in', 'a b');
    await prepareMove(rig, 'x', 'out');
    await rig.interlude();
    expect(await rig.connection.admin.purge('in')).toBe(1);
    expect(await rig.connection.admin.purge('out')).toBe(0);
    expect((await rig.connection.admin.stats()).prepared).toMatchObject([{ xid: 'x', sends: 1, acks: 1 }]);
    await rig.connection.xa.rollback('x');
    await rig.expectAll('in', 'a#2R');
  });
}

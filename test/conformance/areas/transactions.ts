import { expect } from 'vitest';
import { topic } from '../../../src/index.js';
import { bodies, expectNext, next, range } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Scenarios, Setup } from '../scenario.js';

const atomic: Setup = { needs: ['atomicTransactions'] };

export function transactions({ once, lasting }: Scenarios): void {
  once('rollback keeps the order, and marks only what was seen', async (rig) => {
    await rig.fill('q', 'a b c d');
    const { session, consumer } = await rig.open('q', 'transacted');
    await expectNext(consumer, 'a b');
    await session.rollback();
    await expectNext(consumer, 'a#2R b#2R c');
    await session.rollback();
    await expectNext(consumer, 'a#3R b#3R c#2R d');
  });

  lasting('the delivery count lasts', async (rig) => {
    await rig.fill('q', 'a b');
    const { session, consumer } = await rig.open('q', 'transacted');
    for (const expected of ['a', 'a#2R']) {
      await expectNext(consumer, expected);
      await session.rollback();
    }
    await expectNext(consumer, 'a#3R');
    await session.close();
    await rig.interlude();
    await rig.expectAll('q', 'a#4R b');
  });

  lasting('sends are hidden until commit, and take their place then', atomic, async (rig) => {
    const { session, consumer } = await rig.open('q', 'transacted');
    const id = await session.send('q', 'late');
    await rig.expectNothing(consumer);
    await consumer.close();
    await rig.fill('q', 'early');
    await session.commit();
    await rig.interlude();
    expect((await rig.expectAll('q', 'early late'))[1].id).toBe(id);
  });

  for (const end of ['commit', 'rollback', 'close'] as const) {
    lasting(`${end} covers every send and receive, across destinations`, atomic, async (rig) => {
      await rig.subscribe(topic('t'), 's');
      await rig.fill('in1', 'a');
      await rig.fill('in2', 'b');
      const { session, consumer } = await rig.open('in1', 'transacted');
      await (await next(consumer)).ack();
      await next(await session.createConsumer('in2'));
      await session.sendBatch('out', [{ body: 'x' }, { body: 'y' }]);
      await session.createProducer(topic('t')).send('z');
      await session[end]();
      await session.close();
      await rig.interlude();
      const committed = end === 'commit';
      await rig.expectAll('in1', committed ? '' : 'a#2R');
      await rig.expectAll('in2', committed ? '' : 'b#2R');
      await rig.expectAll('out', committed ? 'x y' : '');
      await rig.expectAll(topic('t'), committed ? 'z' : '', { subscription: 's' });
    });
  }

  once(
    'calls made after a commit or rollback, even one not awaited, begin the next transaction',
    atomic,
    async (rig) => {
      const session = rig.connection.createSession('transacted');
      await Promise.all([
        session.send('q', 'a'),
        session.commit(),
        session.send('q', 'dropped'),
        session.rollback(),
        session.send('q', 'b'),
        session.commit(),
        session.send('q', 'never committed'),
      ]);
      await session.close();
      await rig.expectAll('q', 'a b');
    },
  );

  once('a message received while a commit is under way belongs to the next transaction', async (rig) => {
    await rig.fill('q', 'a b');
    const { session, consumer } = await rig.open('q', 'transacted');
    await next(consumer);
    await Promise.all([session.commit(), expectNext(consumer, 'b')]);
    await session.rollback();
    await expectNext(consumer, 'b#2R');
  });

  once('a receive that waits across a commit and a rollback is still served', async (rig) => {
    const { session, consumer } = await rig.open('q', 'transacted');
    const waiting = expectNext(consumer, 'a');
    await session.commit();
    await session.rollback();
    await rig.fill('q', 'a');
    await waiting;
    await session.close();
    await rig.expectAll('q', 'a#2R');
  });

  for (const [end, left] of [
    ['commit', ''],
    ['rollback', 'a#2R'],
  ] as const) {
    once(`${end} still covers what a closed consumer received`, async (rig) => {
      await rig.fill('q', 'a b');
      const { session, consumer } = await rig.open('q', 'transacted');
      await next(consumer);
      await consumer.close();
      await rig.expectAll('q', 'b');
      await session[end]();
      await rig.expectAll('q', left);
    });
  }

  once('transactions of different sessions do not mix, and each is contiguous', atomic, async (rig) => {
    const sessions = range(3).map(() => rig.connection.createSession('transacted'));
    for (const n of range(2)) await Promise.all(sessions.map((session, i) => session.send('q', `s${i}.${n}`)));
    await Promise.all([sessions[2].commit(), sessions[1].rollback(), sessions[0].commit()]);
    await rig.expectAll('q', 's2.0 s2.1 s0.0 s0.1');
  });

  once('a refused send leaves the rest of a session’s transaction as it was', atomic, async (rig) => {
    const session = rig.connection.createSession('transacted');
    await session.send('q', 'a');
    await rejectsWith(session.sendBatch('q', [{ body: 'b' }, { body: new Map() }]), 'INVALID_MESSAGE');
    await session.commit();
    await rig.expectAll('q', 'a');
  });

  lasting('a transaction larger than a segment commits whole', atomic, async (rig) => {
    const session = rig.connection.createSession('transacted');
    const sent = range(600).map((n) => `${n}`.padEnd(500, '.'));
    await Promise.all(sent.map((body) => session.send('q', body)));
    await session.commit();
    await rig.interlude();
    expect(bodies(await rig.consume('q', sent.length))).toEqual(sent);
  });

  once('a session can feed its own queue', atomic, async (rig) => {
    await rig.connection.send('q', 0);
    const { session, consumer } = await rig.open<number>('q', 'transacted');
    for (const n of range(20)) {
      const message = await next(consumer);
      expect(message.body).toBe(n);
      await session.send('q', n + 1);
      await session.commit();
    }
    await session.close();
    await rig.expectAll('q', '20');
  });
}

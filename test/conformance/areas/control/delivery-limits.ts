import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { type Message, PermanentError, type Policy, topic } from '../../../../src/index.js';
import { HOUR, eventually, expectNext, next, range } from '../../../support/messages.js';
import type { Scenarios, Setup } from '../../scenario.js';

const limited = (policy: Policy, pattern = 'q'): Setup => ({
  needs: ['deliveryLimits'],
  policies: { [pattern]: policy },
});

export function deliveryLimits({ once, lasting }: Scenarios): void {
  lasting(
    'maxInFlight counts all consumers, and opens at an ack or a nack',
    limited({ maxInFlight: 2 }),
    async (rig) => {
      await rig.fill('q', 'a b c d');
      await rig.interlude();
      const { consumer: first } = await rig.open('q');
      const second = await (await rig.connect()).createSession('individual').createConsumer('q');
      const [a] = await expectNext(first, 'a');
      const [b] = await expectNext(second, 'b');
      await rig.expectNothing(first);
      const waiting = expectNext(first, 'c');
      await b.ack();
      await waiting;
      await rig.expectNothing(second);
      await Promise.all([expectNext(second, 'd'), a.nack({ delay: HOUR })]);
    },
  );

  once('a prepared message counts as in flight', limited({ maxInFlight: 1 }), async (rig) => {
    await rig.fill('q', 'a b');
    const { session, consumer } = await rig.open('q', 'transacted');
    await next(consumer);
    await session.prepare('x');
    await rig.expectNothing(consumer);
    await Promise.all([expectNext(consumer, 'b'), rig.connection.xa.commit('x')]);
  });

  once('rateLimit holds across connections', limited({ rateLimit: { max: 3, per: 100 } }), async (rig) => {
    await rig.sendAll('q', range(10));
    const starts: number[] = [];
    const begin = performance.now();
    for (const connection of [rig.connection, await rig.connect()]) {
      await connection.listen('q', () => void starts.push(performance.now() - begin), { concurrency: 4, pipeline: 8 });
    }
    await eventually(() => expect(starts).toHaveLength(10));
    for (const [i, start] of starts.entries()) expect(start).toBeGreaterThanOrEqual(100 * Math.floor(i / 3));
  });

  once('each subscription has its own limit', limited({ rateLimit: { max: 1, per: HOUR } }, 'topic:t'), async (rig) => {
    for (const name of ['x', 'y']) await rig.subscribe(topic('t'), name);
    await rig.fill(topic('t'), 'a b');
    for (const subscription of ['x', 'y']) await rig.expectAll(topic('t'), 'a', { subscription });
  });

  once(
    'a waiting consumer goes on when the limit is lifted',
    limited({ rateLimit: { max: 1, per: HOUR } }),
    async (rig) => {
      await rig.fill('q', 'a b');
      const { consumer } = await rig.open('q');
      await expectNext(consumer, 'a');
      await rig.expectNothing(consumer);
      await Promise.all([expectNext(consumer, 'b'), rig.connection.admin.setPolicy('q', null)]);
    },
  );

  once('nothing is fetched ahead', limited({ maxInFlight: 50 }), async (rig) => {
    await rig.sendAll('q', range(40));
    const { consumer } = await rig.open('q', 'individual', { prefetch: 20 });
    for (const count of range(8, 1)) {
      await next(consumer);
      expect(await rig.queueStats('q')).toMatchObject({ inFlight: count });
    }
  });

  for (const policy of [{ maxInFlight: 3 }, { rateLimit: { max: 3, per: 20 } }]) {
    once(`a batch is cut to ${Object.keys(policy)}, and does not wait for more`, limited(policy), async (rig) => {
      const sizes: number[] = [];
      await rig.connection.listenBatch('q', (batch) => void sizes.push(batch.length), { size: 10, maxWait: HOUR });
      await rig.sendAll('q', range(2));
      await sleep(30);
      await rig.sendAll('q', range(7));
      await eventually(() => expect(sizes).toEqual([3, 3, 3]));
    });
  }

  once('a batch that has waited counts from its start', limited({ rateLimit: { max: 3, per: 100 } }), async (rig) => {
    const sizes: number[] = [];
    const options = { size: 3, maxWait: HOUR };
    const listener = await rig.connection.listenBatch('q', (batch) => void sizes.push(batch.length), options);
    await rig.sendAll('q', range(2));
    await sleep(150);
    const before = performance.now();
    await rig.connection.send('q', 2);
    await eventually(() => expect(sizes).toEqual([3]));
    await listener.close();
    await rig.connection.send('q', 3);
    await next((await rig.open('q')).consumer);
    expect(performance.now() - before).toBeGreaterThanOrEqual(100);
  });

  once('the halves of a batch count toward rateLimit', limited({ rateLimit: { max: 4, per: HOUR } }), async (rig) => {
    await rig.sendAll('q', range(4));
    const calls: string[] = [];
    const handler = (batch: Message[]): void => {
      calls.push(batch.map(({ body, deliveryCount }) => `${String(body)}#${deliveryCount}`).join(' '));
      if (batch.some(({ body }) => body === 2)) throw new PermanentError('declined');
    };
    await rig.connection.listenBatch('q', handler, { size: 4, onError: () => undefined });
    await eventually(() => expect(calls).not.toEqual([]));
    await sleep(50);
    expect(calls).toEqual(['0#1 1#1 2#1 3#1']);
    await rig.connection.admin.setPolicy('q', { rateLimit: { max: 100, per: HOUR } });
    await eventually(() => expect(calls.slice(1)).toEqual(['0#1 1#1', '2#1 3#1', '2#1', '3#1']));
  });
}

import { getEventListeners } from 'node:events';
import { expect } from 'vitest';
import { PATIENCE, collect, expectNext, next, range } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Scenarios } from '../scenario.js';

const closed = expect.objectContaining({ code: 'CLOSED' });

export function closing({ once, lasting }: Scenarios): void {
  for (const level of ['consumer', 'session', 'connection'] as const) {
    once(`closing the ${level} ends every wait, and refuses the next`, async (rig) => {
      const { session, consumer } = await rig.open('q');
      const waits = [consumer.receive(), consumer.receiveBatch(5, { timeout: PATIENCE }), collect(consumer)];
      const closable = { consumer, session, connection: rig.connection }[level];
      await Promise.all([closable.close(), closable.close()]);
      expect(await Promise.all(waits)).toEqual([null, [], []]);
      await closable.close();
      await rejectsWith(consumer.receive(), 'CLOSED');
      await rejectsWith(consumer.receiveBatch(1), 'CLOSED');
      expect(() => consumer.setListener(String)).toThrow(closed);
    });
  }

  once('a closed session refuses everything, and its connection goes on', async (rig) => {
    const session = rig.connection.createSession('transacted');
    const producer = session.createProducer('q');
    await session.close();
    expect(() => session.createProducer('q')).toThrow(closed);
    for (const call of [
      () => session.send('q', 'a'),
      () => session.sendBatch('q', [{ body: 'a' }]),
      () => producer.send('a'),
      () => session.createConsumer('q'),
      () => session.createTemporaryQueue(),
      async () => collect(session.browse('q')),
      () => session.unsubscribe('s'),
      () => session.commit(),
      () => session.rollback(),
      () => session.prepare('x'),
    ]) {
      await rejectsWith(call(), 'CLOSED');
    }
    await rig.fill('q', 'b');
    await rig.expectAll('q', 'b');
  });

  once('a closed connection refuses everything, and the others go on', async (rig) => {
    const connection = await rig.connect();
    const session = connection.createSession('client');
    await connection.close();
    expect(() => connection.createSession('auto')).toThrow(closed);
    expect(() => connection.start()).toThrow(closed);
    for (const call of [
      () => connection.send('q', 'a'),
      () => connection.sendBatch('q', [{ body: 'a' }]),
      () => connection.request('q', 'a'),
      () => connection.listen('q', String),
      () => connection.stop(),
      () => connection.admin.stats(),
      () => connection.admin.compact(),
      () => connection.admin.purge('q'),
      () => connection.admin.redrive('q'),
      () => connection.xa.recover(),
      () => connection.xa.commit('x'),
      () => session.send('q', 'a'),
      () => session.recover(),
    ]) {
      await rejectsWith(call(), 'CLOSED');
    }
    await rig.fill('q', 'b');
    await rig.expectAll('q', 'b');
  });

  lasting('closing a connection lets its pending sends, acks and commits finish', async (rig) => {
    await rig.fill('in', 'a b c');
    const connection = await rig.connect();
    const transacted = connection.createSession('transacted');
    const a = await next(await connection.createSession('individual').createConsumer('in', { prefetch: 1 }));
    await next(await transacted.createConsumer('in'));
    const pending = [a.ack(), transacted.commit(), ...range(50).map((n) => connection.send('out', n))];
    await Promise.all([connection.close(), ...pending]);
    await rig.interlude();
    await rig.expectAll('in', 'c');
    await rig.expectAll('out', range(50).join(' '));
  });

  lasting('closing a connection hands back what its sessions hold', async (rig) => {
    await rig.fill('q', 'a b c d');
    const connection = await rig.connect();
    for (const mode of ['transacted', 'client', 'individual'] as const) {
      const consumer = await connection.createSession(mode).createConsumer('q');
      await next(consumer);
      await consumer.close();
    }
    await connection.close();
    await rig.interlude();
    await rig.expectAll('q', 'a#2R b#2R c#2R d');
  });

  once('a second close resolves no sooner than the first', async (rig) => {
    const connection = await rig.connect({ clientId: 'me' });
    const sending = connection.send('q', 'a');
    void connection.close();
    await connection.close();
    await rig.connect({ clientId: 'me' });
    await rig.expectAll('q', 'a');
    await sending;
  });

  once('`await using` closes', async (rig) => {
    await rig.fill('q', 'a');
    const leaked = await (async () => {
      await using connection = await rig.connect();
      await using listener = await connection.listen('other', String);
      await using session = connection.createSession('client');
      await using consumer = await session.createConsumer('q');
      await next(consumer);
      return { connection, listener };
    })();
    await rejectsWith(leaked.connection.send('q', 'b'), 'CLOSED');
    await rig.expectAll('q', 'a#2R');
  });

  once('an abort rejects a wait with its reason, and the consumer goes on', async (rig) => {
    const { consumer } = await rig.open('q', 'auto');
    const controller = new AbortController();
    const { signal } = controller;
    const waits = Promise.allSettled([consumer.receive({ signal }), consumer.receiveBatch(2, { signal })]);
    const patient = expectNext(consumer, 'a');
    controller.abort('enough');
    expect(await waits).toEqual(range(2).map(() => ({ status: 'rejected', reason: 'enough' })));
    await rig.fill('q', 'a');
    await patient;
  });

  once('a signal that has already aborted takes nothing', async (rig) => {
    await rig.fill('q', 'a');
    const { consumer } = await rig.open('q', 'auto');
    const signal = AbortSignal.abort();
    await expect(consumer.receive({ signal })).rejects.toBe(signal.reason);
    await expect(consumer.receive({ signal, timeout: 0 })).rejects.toBe(signal.reason);
    await expectNext(consumer, 'a');
  });

  once('a wait leaves no listener on its signal, however it ends', async (rig) => {
    const { consumer } = await rig.open('q', 'auto');
    const { signal } = new AbortController();
    await consumer.receive({ signal, timeout: 1 });
    await Promise.all([consumer.receive({ signal }), rig.fill('q', 'a')]);
    await rejectsWith(rig.connection.request('unserved', 'a', { signal, timeout: 1 }), 'TIMEOUT');
    await (await rig.connection.listen('q', String)).close({ signal });
    await Promise.all([consumer.receive({ signal }), consumer.close()]);
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
}

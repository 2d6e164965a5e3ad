import { expect } from 'vitest';
import { ConnectionFactory, queue, topic } from '../../../src/index.js';
import { PATIENCE, bodies, expectNext, label, labels, next, range, take } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Scenarios } from '../scenario.js';

export function queues({ once, lasting }: Scenarios): void {
  lasting('messages come in the order of the calls, awaited or not, under distinct ids', async (rig) => {
    const session = rig.connection.createSession('auto');
    const producer = session.createProducer('q');
    const ways = [
      (body: unknown) => rig.connection.send('q', body),
      (body: unknown) => session.send(queue('q'), body),
      (body: unknown) => producer.send(body),
      async (body: unknown) => (await rig.connection.sendBatch('q', [{ body }]))[0],
    ];
    const ids = await Promise.all(range(200).map((n) => ways[n % ways.length](n)));
    await rig.interlude();
    const received = await rig.consume('q', 200);
    expect(bodies(received)).toEqual(range(200));
    expect(received.map((message) => message.id)).toEqual(ids);
    expect(new Set(ids).size).toBe(200);
    expect(ids.filter((id) => !id.startsWith('ID:'))).toEqual([]);
  });

  lasting('what is acknowledged never returns, and the rest does', async (rig) => {
    await rig.fill('q', 'a b c d');
    const { session, consumer } = await rig.open('q', 'auto');
    await expectNext(consumer, 'a b');
    await session.close();
    await rig.interlude();
    await rig.expectAll('q', 'c d');
    await rig.interlude();
    await rig.expectAll('q', '');
  });

  lasting('offsets start at 1, rise per destination and are not reused', { needs: ['offsets'] }, async (rig) => {
    await rig.fill('q', 'a b');
    await rig.fill('other', 'x');
    expect((await rig.consume('q', 2)).map((message) => message.offset)).toEqual([1, 2]);
    expect((await rig.consume('other', 1))[0].offset).toBe(1);
    await rig.interlude();
    await rig.fill('q', 'c');
    expect((await rig.consume('q', 1))[0].offset).toBeGreaterThan(2);
  });

  lasting('ids differ between connections, and the store keeps its id', async (rig) => {
    const { storeId } = rig.connection;
    const ids = [await rig.connection.send('q', 'a'), await (await rig.connect()).send('q', 'b')];
    await rig.interlude();
    ids.push(await rig.connection.send('q', 'c'));
    expect(new Set(ids).size).toBe(3);
    expect(storeId).toMatch(/./);
    expect((await rig.connect()).storeId).toBe(storeId);
  });

  lasting('any name of up to 255 bytes is a queue of its own', async (rig) => {
    const names = ['q', 'Q', ' q', 'a/b', '../up', 'a.*', '>', 'topic:q', '__proto__', 'a:b\\c\nd', '注文🙂'];
    names.push('x'.repeat(255), 'é'.repeat(127));
    for (const name of names) await rig.connection.send(name, name);
    await rig.interlude();
    for (const name of names) {
      const [message] = await rig.consume(name, 1);
      expect([message.body, message.destination]).toEqual([name, { kind: 'queue', name }]);
    }
  });

  once('a queue and a topic of one name are apart', async (rig) => {
    const { consumer } = await rig.open(topic('same'), 'auto');
    await rig.fill('same', 'queued');
    await rig.fill(topic('same'), 'published');
    await expectNext(consumer, 'published');
    await rig.expectNothing(consumer);
    await rig.expectAll('same', 'queued');
  });

  once('a factory makes independent connections', async (rig) => {
    const factory = new ConnectionFactory(rig.url, rig.connectOptions);
    const [first, second] = await Promise.all([factory.createConnection(), factory.createConnection()]);
    await first.send('q', 'a');
    await first.close();
    await second.send('q', 'b');
    await second.close();
    await rig.expectAll('q', 'a b');
  });

  once('a waiting receive gets what another connection sends', async (rig) => {
    const { consumer } = await rig.open('q', 'auto');
    const waiting = consumer.receive();
    await (await rig.connect()).send('q', 'a');
    expect(label((await waiting)!)).toBe('a');
  });

  once('receives that wait together on one consumer are served in turn', async (rig) => {
    const { consumer } = await rig.open('q', 'auto');
    const waiting = range(3).map(() => next(consumer));
    await rig.fill('q', 'a b c');
    expect(labels(await Promise.all(waiting))).toBe('a b c');
  });

  once('receive gives null on timeout, and receiveBatch nothing', async (rig) => {
    const { consumer } = await rig.open('q');
    expect(await consumer.receive({ timeout: 0 })).toBeNull();
    const began = performance.now();
    expect(await consumer.receive({ timeout: 30 })).toBeNull();
    expect(performance.now() - began).toBeGreaterThan(25);
    expect(await consumer.receiveBatch(5, { timeout: 5 })).toEqual([]);
  });

  lasting('a timeout of 0 gives a stored message', async (rig) => {
    await rig.fill('q', 'a');
    await rig.interlude();
    const { consumer } = await rig.open('q');
    expect((await consumer.receive({ timeout: 0 }))?.body).toBe('a');
  });

  lasting('receiveBatch takes no more than its maximum, and does not wait to fill it', async (rig) => {
    await rig.fill('q', 'a b c d e');
    await rig.interlude();
    const { consumer } = await rig.open('q', 'auto');
    expect(labels(await consumer.receiveBatch(3))).toBe('a b c');
    expect(labels(await consumer.receiveBatch(100))).toBe('d e');
  });

  lasting(
    'sendBatch takes any iterable, with options for each message',
    { needs: ['atomicTransactions'] },
    async (rig) => {
      function* entries() {
        for (const n of range(3)) yield { body: n, type: `t${n}`, properties: { n } };
      }
      const ids = await rig.connection.sendBatch('q', entries());
      expect(await rig.connection.sendBatch('q', [])).toEqual([]);
      await rig.interlude();
      expect((await rig.consume('q', 3)).map(({ id, body, type, properties }) => [id, body, type, properties])).toEqual(
        range(3).map((n) => [ids[n], n, `t${n}`, { n }]),
      );
    },
  );

  once('a batch with a bad entry, or whose iterator throws, stores nothing', async (rig) => {
    await rejectsWith(rig.connection.sendBatch('q', [{ body: 'a' }, { body: new Map() }]), 'INVALID_MESSAGE');
    const failure = new Error('the source ran dry');
    function* failing() {
      yield { body: 'b' };
      throw failure;
    }
    await expect(rig.connection.sendBatch('q', failing())).rejects.toBe(failure);
    await rig.expectAll('q', '');
  });

  once("a producer's defaults give way to the options of a send", async (rig) => {
    const defaults = { type: 'default', correlationId: 'c', properties: { a: 1, b: 1 } };
    const producer = rig.connection.createSession('auto').createProducer('q', defaults);
    await producer.send('a');
    await producer.send('b', { type: 'own', properties: { b: 2 } });
    expect(await rig.consume('q', 2)).toMatchObject([
      defaults,
      { type: 'own', correlationId: 'c', properties: { a: 1, b: 2 } },
    ]);
  });

  once('waiting consumers share the messages', async (rig) => {
    const opened = await Promise.all(range(3).map(() => rig.open('q', 'individual', { prefetch: 1 })));
    const waiting = opened.map(({ consumer }) => next(consumer));
    await rig.fill('q', 'a b c');
    expect(bodies(await Promise.all(waiting)).sort()).toEqual(['a', 'b', 'c']);
  });

  once('30,000 messages sent in bulk reach four running consumers once each', async (rig) => {
    const total = 30_000;
    const seen: number[] = [];
    const opened = await Promise.all(range(4).map(() => rig.open<number>('q', 'client')));
    const working = opened.map(async ({ consumer }) => {
      for (;;) {
        const batch = await consumer.receiveBatch(250, { timeout: PATIENCE });
        if (batch.length === 0) return;
        await batch[0].ack();
        if (seen.push(...bodies(batch)) >= total) await Promise.all(opened.map((each) => each.consumer.close()));
        if (seen.length >= total) return;
      }
    });
    const batches = range(30).map((i) => range(1000, i * 1000));
    await Promise.all([...batches.map((batch) => rig.sendAll('q', batch)), ...working]);
    expect(seen.sort((a, b) => a - b)).toEqual(range(total));
    await rig.expectAll('q', '');
  });

  once('a stopped connection sends but does not deliver, until it is started', async (rig) => {
    const { consumer } = await rig.open('q', 'auto');
    await rig.connection.stop();
    await rig.connection.stop();
    await rig.fill('q', 'a b');
    expect(await consumer.receive({ timeout: 0 })).toBeNull();
    expect(await consumer.receive({ timeout: 20 })).toBeNull();
    const waiting = take(consumer, 2);
    rig.connection.start();
    rig.connection.start();
    expect(labels(await waiting)).toBe('a b');
  });

  once('stopping one connection leaves its share to the others', async (rig) => {
    const { consumer } = await rig.open('q', 'auto');
    const waiting = consumer.receive();
    await rig.connection.stop();
    await rig.fill('q', 'a');
    const other = await (await rig.connect()).createSession('auto').createConsumer('q');
    expect(rig.labelsOfUnseen(await take(other, 1))).toBe('a');
    await consumer.close();
    expect(await waiting).toBeNull();
  });

  once('non-persistent messages keep their place among persistent ones', async (rig) => {
    await Promise.all(range(6).map((n) => rig.connection.send('q', n, { persistent: n % 2 === 0 })));
    const received = await rig.consume('q', 6);
    expect(received.map(({ body, persistent }) => [body, persistent])).toEqual(range(6).map((n) => [n, n % 2 === 0]));
  });

  lasting('a non-persistent message that was consumed does not return', async (rig) => {
    await rig.fill('q', 'a', { persistent: false });
    await rig.expectAll('q', 'a');
    await rig.fill('q', 'b');
    await rig.interlude();
    await rig.expectAll('q', 'b');
  });
}

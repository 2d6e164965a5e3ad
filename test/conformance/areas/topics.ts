import { expect } from 'vitest';
import { topic } from '../../../src/index.js';
import { bodies, expectNext, next, range, take } from '../../support/messages.js';
import type { Scenarios } from '../scenario.js';

const news = topic('news');

export function topics({ once }: Scenarios): void {
  once('every subscriber gets each message sent while it is there', async (rig) => {
    await rig.fill(news, 'before');
    const first = await rig.open(news, 'auto');
    const [id] = await rig.fill(news, 'a');
    const second = await rig.open(news, 'auto');
    await rig.fill(news, 'b');
    expect((await expectNext(first.consumer, 'a b'))[0]).toMatchObject({ id, destination: news });
    await expectNext(second.consumer, 'b');
    await rig.expectNothing(second.consumer);
  });

  once('a plain subscription ends with its consumer, and with a restart', async (rig) => {
    const { consumer } = await rig.open(news);
    await rig.fill(news, 'a');
    await consumer.close();
    await rig.expectAll(news, '');
    await rig.open(news);
    await rig.fill(news, 'b');
    await rig.restart();
    await rig.expectAll(news, '');
  });

  once("one subscriber's rollback redelivers to it alone", async (rig) => {
    const [failing, other] = [await rig.open(news, 'transacted'), await rig.open(news, 'auto')];
    await rig.fill(news, 'a b');
    await expectNext(failing.consumer, 'a');
    await failing.session.rollback();
    await expectNext(failing.consumer, 'a#2R b');
    await expectNext(other.consumer, 'a b');
    await rig.expectNothing(other.consumer);
  });

  for (const end of ['commit', 'rollback'] as const) {
    once(`${end} works after the plain subscriber has closed`, async (rig) => {
      const { session, consumer } = await rig.open(news, 'transacted');
      await rig.fill(news, 'a');
      await rig.fill('q', 'b');
      await next(consumer);
      await next(await session.createConsumer('q'));
      await consumer.close();
      await session[end]();
      await session.close();
      await rig.expectAll('q', end === 'commit' ? '' : 'b#2R');
    });
  }

  once('a subscriber that falls far behind misses nothing', { segmentBytes: 4096 }, async (rig) => {
    const { consumer } = await rig.open<string>(news, 'auto');
    const sent = range(1000).map((n) => `${n}`.padEnd(100));
    for (const i of range(10))
      await Promise.all(sent.slice(i * 100, i * 100 + 100).map((body) => rig.connection.send(news, body)));
    expect(bodies(await take(consumer, sent.length))).toEqual(sent);
  });

  once('* stands for one word, and a final > for one or more', async (rig) => {
    const expected = {
      'a.*': 'a.b a.c',
      'a.>': 'a.b a.b.c a.c',
      '*.b': 'a.b x.b',
      '*': 'a ab',
      '>': 'a a.b a.b.c a.c ab x.b',
      'a.*.c': 'a.b.c',
      'a*': '',
      a: 'a',
    };
    const opened = await Promise.all(Object.keys(expected).map((pattern) => rig.open(topic(pattern), 'auto')));
    for (const name of expected['>'].split(' ')) await rig.fill(topic(name), name);
    for (const [i, names] of Object.values(expected).entries()) {
      const received = await take(opened[i].consumer, names === '' ? 0 : names.split(' ').length);
      expect(bodies(received).sort().join(' ')).toBe(names);
      for (const { destination, body } of received) expect(destination).toEqual(topic(body as string));
      await rig.expectNothing(opened[i].consumer);
    }
  });

  once('publishing to a name with wildcards is literal', async (rig) => {
    const [exact, wild] = [await rig.open(topic('a.b'), 'auto'), await rig.open(topic('a.*'), 'auto')];
    await rig.fill(topic('a.*'), 'star');
    expect((await next(wild.consumer)).destination).toEqual(topic('a.*'));
    await rig.expectNothing(exact.consumer);
  });

  once('a selector discards what does not match', async (rig) => {
    const { consumer } = await rig.open(news, 'auto', { selector: "genre IN ('jazz', 'folk') AND JMSType IS NULL" });
    for (const genre of ['jazz', 'rock', 'folk']) await rig.fill(news, genre, { properties: { genre } });
    await rig.fill(news, 'typed', { properties: { genre: 'jazz' }, type: 't' });
    await rig.fill(news, 'bare');
    await expectNext(consumer, 'jazz folk');
    await rig.expectNothing(consumer);
  });

  once('noLocal leaves out the whole connection, and no other', { needs: ['noLocal'] }, async (rig) => {
    const [deaf, hearing] = [await rig.open(news, 'auto', { noLocal: true }), await rig.open(news, 'auto')];
    await rig.fill(news, 'own');
    await rig.connection.createSession('auto').send(news, 'sibling');
    await (await rig.connect()).send(news, 'foreign');
    await expectNext(deaf.consumer, 'foreign');
    await rig.expectNothing(deaf.consumer);
    await expectNext(hearing.consumer, 'own sibling foreign');
  });

  once('who gets a message is decided at commit', { needs: ['atomicTransactions'] }, async (rig) => {
    const session = rig.connection.createSession('transacted');
    await session.send(news, 'a');
    const { consumer } = await rig.open(news, 'auto');
    await session.commit();
    await expectNext(consumer, 'a');
  });
}

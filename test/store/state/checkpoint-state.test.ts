import { expect, test } from 'vitest';
import { type Connection, topic } from '../../../src/index.js';
import { drained, onMachine, sendEach, shown } from '../../support/simulated/rig.js';

const NEWS = topic('news');
const named = (subscription: string): object => ({ subscription });

async function subscribe(connection: Connection, subscription: string, from = NEWS): Promise<void> {
  await using session = connection.createSession('auto');
  await session.createConsumer(from, { subscription });
}

test('subscriptions with equal backlogs are saved once, and are independent after a restart', () =>
  onMachine({}, async (rig) => {
    let connection = await rig.open();
    for (const name of ['a', 'b']) await subscribe(connection, name);
    await connection.send(NEWS, 1);
    for (const name of ['c', 'd']) await subscribe(connection, name);
    await connection.send(NEWS, 2);
    await connection.close();
    connection = await rig.open();
    const backlogs = [];
    for (const name of ['a', 'b', 'c', 'd']) backlogs.push(await drained(connection, NEWS, named(name)));
    expect(backlogs).toEqual([[1, 2], [1, 2], [2], [2]]);
  }));

test('a seek gives a wildcard subscription the retained messages of its own topics, also after a power cut', () =>
  onMachine(
    { policies: { 'topic:news.kept': { retention: Infinity }, 'topic:other': { retention: Infinity } } },
    async (rig) => {
      const connection = await rig.open();
      const all = topic('news.*');
      for (const name of ['news.kept', 'other']) await connection.send(topic(name), name);
      await subscribe(connection, 's', all);
      await connection.send(topic('news.brief'), 'not retained');
      await connection.admin.seek(all, { subscription: 's', to: 'earliest' });
      expect(await drained(await rig.reboot(), all, named('s'))).toEqual(['news.kept']);
    },
  ));

test('what a queue retains outlasts a checkpoint that is taken at once, and ends with its retention', () =>
  onMachine({ policies: { q: { retention: 60_000 } } }, async (rig) => {
    let connection = await rig.open();
    await sendEach(connection, 'q', [1, 2, 3]);
    await drained(connection, 'q');
    await connection.admin.backup('/copy');
    await connection.close();
    connection = await rig.open({}, '/copy');
    expect(await connection.admin.replay('q', { since: 0, to: 'again' })).toBe(3);
    expect(await shown(connection, 'again')).toEqual([1, 2, 3]);
    await rig.sleep(120_000);
    expect(await connection.admin.replay('q', { since: 0, to: 'late' })).toBe(0);
  }));

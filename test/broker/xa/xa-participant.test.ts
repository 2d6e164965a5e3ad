import { expect, test } from 'vitest';
import { type Connection, type Selection, type Target, topic } from '../../../src/index.js';
import { range, take } from '../../support/messages.js';
import { drained, onMachine } from '../../support/simulated/rig.js';

async function prepareNext(connection: Connection, from: Target, selection?: Selection) {
  const session = connection.createSession('transacted');
  await take(await session.createConsumer(from, selection), 1);
  await session.prepare('x');
}

test("a subscription's prepared message is not delivered after a restart", () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const options = { subscription: 's' };
    await drained(connection, topic('t'), options);
    await connection.sendBatch(topic('t'), [{ body: 'prepared' }, { body: 'free' }]);
    await prepareNext(connection, topic('t'), options);
    expect(await drained(await rig.restart(), topic('t'), options)).toEqual(['free']);
  }));

test('a prepared message among many back-offs is not delivered after a restart', () =>
  onMachine({}, async (rig) => {
    const count = 9000;
    const connection = await rig.open();
    await connection.sendBatch(
      'q',
      range(count + 2).map((body) => ({ body })),
    );
    const consumer = await connection.createSession('individual').createConsumer('q');
    await Promise.all((await take(consumer, count)).map((message) => message.nack({ delay: 3_600_000 })));
    await prepareNext(connection, 'q');
    expect(await drained(await rig.restart(), 'q')).toEqual([count + 1]);
  }));

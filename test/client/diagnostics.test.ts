import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bridge } from '../../src/bridge/index.js';
import { type ConnectOptions, connect, queue } from '../../src/index.js';
import { rejectsWith } from '../support/temp.js';

async function observe(options?: ConnectOptions) {
  const connection = await connect(':memory:', options);
  const events: any[] = [];
  for (const name of ['send', 'deliver', 'ack', 'release', 'dead-letter']) {
    const note = (event: any) => events.push({ name, ...event });
    subscribe(`spoolmq:${name}`, note);
    onTestFinished(() => void unsubscribe(`spoolmq:${name}`, note));
  }
  onTestFinished(() => connection.close());
  return { connection, events, names: () => events.map(({ name }) => name) };
}

test('a message is followed from its send to its acknowledgement', async () => {
  const { connection, events } = await observe();
  const id = await connection.send('q', 'hello');
  const consumer = await connection.createSession('individual').createConsumer('q');
  const message = (await consumer.receive())!;
  await message.ack();
  const about = { storeId: connection.storeId, id, destination: queue('q') };
  expect(events).toEqual([
    { name: 'send', ...about, bytes: 5, duration: expect.any(Number) },
    { name: 'deliver', ...about, timestamp: message.timestamp, deliveryCount: 1 },
    { name: 'ack', ...about, duration: expect.any(Number) },
  ]);
});

test('failures and the dead letter are published with their reason, and sends that rolled back are not', async () => {
  const { connection, events, names } = await observe({ policy: { maxDeliveries: 2 } });
  const id = await connection.send('q', 'a');
  const handler = async (_: unknown, tx: any) => {
    await tx.send('next', 'never');
    throw new Error('no stock');
  };
  await connection.listen('q', handler, { onError() {} });
  await vi.waitFor(() => expect(names()).toEqual(['send', 'deliver', 'release', 'deliver', 'release', 'dead-letter']));
  expect(events[2]).toMatchObject({ id, outcome: 'failed', reason: 'no stock', deliveryCount: 1 });
  expect(events[5]).toMatchObject({ id, destination: queue('q'), to: queue('DLQ.q'), reason: 'no stock' });
});

test("a transaction's sends and acknowledgements are published at its commit", async () => {
  const { connection, names } = await observe();
  await connection.sendBatch('q', [{ body: 1 }, { body: 2 }]);
  const session = connection.createSession('transacted');
  await (await session.createConsumer('q')).receive();
  await session.send('next', 3);
  expect(names()).toEqual(['send', 'send', 'deliver']);
  await session.commit();
  expect(names().slice(3)).toEqual(['send', 'ack']);
});

test("a bridge's acknowledgement is published like any other", async () => {
  const { connection, names } = await observe();
  await connection.send('from', 'a');
  await bridge({ connection, from: 'from' }, { connection, to: 'to' });
  await vi.waitFor(() => expect(names()).toEqual(['send', 'deliver', 'send', 'ack']));
});

test('a send that is refused carries its error, and a repeat the first id', async () => {
  const { connection, events } = await observe({ policies: { full: { maxMessages: 1 } } });
  const id = await connection.send('full', 'a', { dedupId: 'k' });
  await connection.send('full', 'a', { dedupId: 'k' });
  const error = await rejectsWith(connection.send('full', 'b'), 'QUEUE_FULL');
  expect(events.map((event) => event.duplicateOf ?? event.error)).toEqual([undefined, id, error]);
});

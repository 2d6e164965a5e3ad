import { expect, test } from 'vitest';
import { topic } from '../../src/index.js';
import {
  bodiesIn,
  eventually,
  messagesIn,
  newPath,
  numbered,
  snapshot,
  spoolmq,
  start,
  storeWith,
  using,
} from '../cli/run.js';
import { freePorts } from '../support/rabbitmq.js';
import { noted } from './noted.js';

test('killed again and again, the command still moves each message once and in order', async () => {
  const sent = numbered(20_000, 100);
  const [source, target] = [await storeWith(sent), newPath()];
  let arrived: unknown[] = [];
  for (let patience = 10; arrived.length < sent.length; patience *= 2) {
    const { child, done } = await noted(start(['bridge', source, 'q', target, 'in']), 'Bridging');
    setTimeout(() => child.kill('SIGKILL'), patience);
    await done;
    arrived = await bodiesIn(target, 'in');
  }
  expect(arrived).toEqual(sent);
});

test('a crash while it waits for the target counts no delivery', async () => {
  const source = await storeWith(['a'], { policy: { maxDeliveries: 1 } });
  const target = await storeWith(['blocker'], { policy: { maxMessages: 1 } });
  for (let crashes = 0; crashes < 4; crashes++) {
    const { child, done } = await noted(start(['bridge', source, 'q', target]), 'waiting');
    child.kill('SIGKILL');
    await done;
  }
  expect(await messagesIn(source)).toMatchObject([{ body: 'a', deliveryCount: 1 }]);
});

test("a topic is bridged through the subscription 'bridge', and SIGTERM is the way to stop", async () => {
  const [source, target] = [newPath(), newPath()];
  for (const round of [0, 1]) {
    const { child, done } = await noted(start(['bridge', source, 'topic:t', target, 'q']), 'Bridging topic:t to q');
    if (round === 1)
      await eventually(() => expect(Object.values(snapshot(target)).map(atob).join()).toContain('while it was away'));
    child.kill('SIGTERM');
    expect(await done).toMatchObject({ code: 0, stderr: expect.stringContaining(`Forwarded ${round} message`) });
    await using(source, (connection) => connection.send(topic('t'), 'while it was away'));
  }
  expect(await bodiesIn(target)).toEqual(['while it was away']);
});

test('a broker that is down at the start is waited for', async () => {
  const [source, [port]] = [await storeWith(['a']), await freePorts(1)];
  const { child, done } = await noted(start(['bridge', source, 'q', `amqp://127.0.0.1:${port}`]), 'Trying again');
  child.kill('SIGINT');
  expect((await done).code).toBe(0);
  expect(await bodiesIn(source)).toEqual(['a']);
});

test('a loop, or a subscription to a queue, is wrong usage', async () => {
  const store = await storeWith(['a']);
  expect(await spoolmq(['bridge', store, 'q', store])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('own source'),
  });
  expect((await spoolmq(['bridge', store, 'q', newPath(), '--subscription', 's'])).code).toBe(2);
  expect(await bodiesIn(store)).toEqual(['a']);
});

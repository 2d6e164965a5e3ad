// Each export is one measurement, and runs in a process of its own.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuTimed, liveMemory, timed, watchEventLoop } from '../harness/probes.js';
import { BATCH, inOrder, numberOf, numbered, receiverOf, sendRange, topic, withConnection } from './numbered.js';

const HOUR_MS = 3_600_000;
const TINY_BYTES = 4;
const GROUP_SIZE = 20;
const AT_ONCE = 100;

async function forEach(count, work) {
  for (let first = 0; first < count; first += AT_ONCE) {
    await Promise.all(Array.from({ length: Math.min(AT_ONCE, count - first) }, (_, index) => work(first + index)));
  }
}

/** Runs `work` while one producer sends. Resolves with the longest send and the longest stall of the event loop. */
async function stallsDuring(connection, work) {
  let [isDone, send] = [false, 0];
  const probe = async () => {
    for (; !isDone; await sleep(1)) send = Math.max(send, await timed(() => connection.send('probe', 0)));
  };
  const { longest } = await watchEventLoop(() => Promise.all([probe(), work().finally(() => (isDone = true))]));
  return { send, loop: longest };
}

/** The same, with the producer on a connection of its own. One connection's sends keep their order, and so wait for each other. */
function stallsOfAnother(directory, work) {
  return withConnection(directory, {}, (other) => stallsDuring(other, work));
}

/** Leaves something to reclaim, so that `compact` must write a checkpoint. */
async function checkpoint(connection) {
  await connection.send('filler', numbered(0, 100_000));
  await connection.admin.purge('filler');
  await connection.admin.compact();
}

async function upkeep(connection) {
  for (let round = 0; round < 3; round++) await checkpoint(connection);
  await connection.admin.stats();
}

/** Fails each of `count` messages once, into a back-off of an hour. With `hasGroups`, each is in a group of its own. */
export async function backOffs({ directory, count, hasGroups }) {
  const options = { policy: { redelivery: { delay: HOUR_MS } } };
  const before = await liveMemory();
  const running = await withConnection(directory, options, async (connection) => {
    const entry = (number) => ({ body: numbered(number, TINY_BYTES), group: hasGroups ? `${number}` : undefined });
    await sendRange(connection, 'jobs', 0, count, entry);
    const consumer = await connection.createSession('individual').createConsumer('jobs');
    for (let left = count; left > 0;) {
      const messages = await consumer.receiveBatch(BATCH);
      await Promise.all(messages.map((message) => message.nack({ delay: HOUR_MS })));
      left -= messages.length;
    }
    const memory = (await liveMemory()) - before;
    await checkpoint(connection);
    return { memory, ...(await stallsDuring(connection, () => upkeep(connection))) };
  });
  return withConnection(directory, options, async (connection) => {
    const { result, longest } = await watchEventLoop(async () => {
      const stats = await connection.admin.stats();
      const consumer = await connection.createSession('individual').createConsumer('jobs');
      assert.deepEqual(await consumer.receiveBatch(1, { timeout: 0 }), []);
      return stats;
    });
    assert.equal(result.queues.find(({ name }) => name === 'jobs').retrying, count);
    return { ...running, reopened: { memory: (await liveMemory()) - before, loop: longest } };
  });
}

/** The CPU time of draining `groups` interleaved groups. With `fails`, the first message of each has failed once. */
export function groupDrain({ directory, groups, fails }) {
  return withConnection(directory, {}, async (connection) => {
    const count = groups * GROUP_SIZE;
    const entry = (number) => ({ body: numbered(number, TINY_BYTES), group: `${number % groups}` });
    await sendRange(connection, 'jobs', 0, count, entry);
    const check = inOrder({ lanes: groups, lane: (number) => number % groups });
    const backOffMs = 200 + groups / 10;
    if (fails) {
      const session = connection.createSession('individual');
      const consumer = await session.createConsumer('jobs');
      const firsts = [];
      while (firsts.length < groups)
        firsts.push(...(await consumer.receiveBatch(Math.min(BATCH, groups - firsts.length))));
      assert.ok(firsts.every((message) => numberOf(message) < groups));
      await Promise.all(firsts.map((message) => message.nack({ delay: backOffMs })));
      await session.close();
    }
    return cpuTimed(async () => {
      let [left, finish] = [count, undefined];
      const done = new Promise((resolve) => (finish = resolve));
      const handle = (message) => {
        check(message);
        if (--left === 0) finish();
      };
      const listener = await connection.listen('jobs', handle, { concurrency: 64 });
      await done;
      await listener.close();
    });
  });
}

async function subscribe(connection, source, options) {
  const session = connection.createSession('individual');
  await session.createConsumer(source, options);
  await session.close();
}

/** Publishes one tiny message to each of `topics`, for each of the wildcard `subscriptions`. */
export async function fillTopics({ directory, topics, subscriptions }) {
  const before = await liveMemory();
  return withConnection(directory, {}, async (connection) => {
    await forEach(subscriptions, (index) => subscribe(connection, topic('device.>'), { subscription: `${index}` }));
    await forEach(topics, (index) => connection.send(topic(`device.${index}`), numbered(index, TINY_BYTES)));
    return { memory: (await liveMemory()) - before };
  });
}

/** Opens what `fillTopics` has left, and drains every subscription through a consumer that stays open. */
export async function openTopics({ directory, topics, subscriptions }) {
  const before = await liveMemory();
  const start = performance.now();
  return withConnection(directory, {}, async (connection) => {
    const elapsed = performance.now() - start;
    const memory = (await liveMemory()) - before;
    const stalls = await stallsDuring(connection, () => upkeep(connection));
    for (let index = 0; index < subscriptions; index++) {
      const receive = await receiverOf(connection, topic('device.>'), { subscription: `${index}` });
      await receive(topics, inOrder());
    }
    return { elapsed, memory, ...stalls, drained: (await liveMemory()) - before };
  });
}

/** Creates `count` queues with a message each, half of which expire together, and then does the store's upkeep. */
export async function manyQueues({ directory, count }) {
  const before = await liveMemory();
  const running = await withConnection(directory, {}, async (connection) => {
    const stalls = await stallsDuring(connection, async () => {
      const expiry = Date.now() + 200 + count / 5;
      const ttlOf = (index) => (index % 2 === 0 ? undefined : Math.max(expiry - Date.now(), 1));
      await forEach(count, (index) => connection.send(`queue-${index}`, index, { ttl: ttlOf(index) }));
      await sleep(expiry - Date.now());
      await upkeep(connection);
    });
    return { ...stalls, memory: (await liveMemory()) - before };
  });
  const { longest } = await watchEventLoop(() => withConnection(directory, {}, upkeep));
  return { ...running, loop: Math.max(running.loop, longest) };
}

/** Publishes batches to a topic with `count` subscriptions, each with a selector that takes one message in `count`. */
export async function manySelectors({ directory, count }) {
  const optionsOf = (index) => ({ subscription: `${index}`, selector: `tenant = ${index} AND region LIKE 'eu-%'` });
  const running = await withConnection(directory, {}, (connection) =>
    stallsOfAnother(directory, async () => {
      await forEach(count, (index) => subscribe(connection, topic('events'), optionsOf(index)));
      const entry = (number) => ({ body: number, properties: { tenant: number % count, region: 'eu-west' } });
      await sendRange(connection, topic('events'), 0, 10 * count, entry);
      await upkeep(connection);
    }),
  );
  const { longest } = await watchEventLoop(() => withConnection(directory, {}, upkeep));
  return { ...running, loop: Math.max(running.loop, longest) };
}

/**
 * Publishes batches of `3 * count` messages, each for a different half of `count` subscriptions, or sends them to `queue`.
 * Gives the longest stall of the `first`, which runs code that V8 has not compiled yet, and of the third to the fifth.
 */
export function wideBatch({ directory, count, queue }) {
  const bits = Array.from({ length: 12 }, (_, bit) => bit);
  const selectorOf = (index) => `bit${index % bits.length} = ${Math.floor(index / bits.length) % 2}`;
  const propertiesOf = (number) => Object.fromEntries(bits.map((bit) => [`bit${bit}`, (number >> bit) & 1]));
  const entries = Array.from({ length: 3 * count }, (_, body) => ({ body, properties: propertiesOf(body) }));
  return withConnection(directory, {}, async (connection) => {
    await forEach(count, (index) =>
      subscribe(connection, topic('events'), { subscription: `${index}`, selector: selectorOf(index) }),
    );
    const send = () => connection.sendBatch(queue ?? topic('events'), entries);
    const stalls = [];
    while (stalls.length < 5) stalls.push((await stallsOfAnother(directory, send)).loop);
    return { first: stalls[0], later: Math.max(...stalls.slice(2)) };
  });
}

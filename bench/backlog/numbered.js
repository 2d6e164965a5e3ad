import assert from 'node:assert/strict';
import { loadSpoolmq } from '../harness/child.js';

export const { connect, topic } = await loadSpoolmq();

export const BATCH = 1000;

/** A body of `bytes` that begins with its number. */
export function numbered(number, bytes) {
  const body = Buffer.allocUnsafe(bytes).fill(0x6d);
  body.writeUInt32LE(number);
  return body;
}

export const numberOf = (message) => message.body.readUInt32LE();

/** Spread evenly over 0 to 9, with neighbours apart. */
export const priorityOf = (number) => (number * 7) % 10;

/** Sends `entry(number)` for each number from `from` up to `to`, in batches. */
export async function sendRange(connection, target, from, to, entry) {
  for (let first = from; first < to; first += BATCH) {
    const entries = [];
    for (let number = first; number < Math.min(first + BATCH, to); number++) entries.push(entry(number));
    await connection.sendBatch(target, entries);
  }
}

/** Resolves with `receive(count, see)`, which takes that many messages in transactions, and shows each to `see`. */
export async function receiverOf(connection, source, { wait = 0, ...options } = {}) {
  const session = connection.createSession('transacted');
  const consumer = await session.createConsumer(source, options);
  return async (count, see) => {
    for (let left = count; left > 0;) {
      const messages = await consumer.receiveBatch(Math.min(left, BATCH), { timeout: wait });
      assert.ok(messages.length > 0, `${left} messages did not come.`);
      for (const message of messages) see(message);
      await session.commit();
      left -= messages.length;
    }
  };
}

export async function depthOf(connection, queue) {
  return (await connection.admin.stats()).queues.find(({ name }) => name === queue)?.depth ?? 0;
}

/** Gives `use` a connection, and closes it afterwards. A warning fails the measurement. */
export async function withConnection(directory, options, use) {
  const connection = await connect(directory, options);
  connection.on('warning', assert.ifError);
  try {
    return await use(connection);
  } finally {
    await connection.close();
  }
}

/** A check that messages come in rising `rank` within their `lane`. With the count, that proves each came once. */
export function inOrder({ lanes = 1, lane = () => 0, rank = (number) => number } = {}) {
  const last = new Float64Array(lanes).fill(-1);
  return (message) => {
    const number = numberOf(message);
    const [own, position] = [lane(number), rank(number)];
    if (position <= last[own]) assert.fail(`Message ${number} came twice or out of order.`);
    last[own] = position;
  };
}

export const byPriority = () => inOrder({ rank: (number) => (9 - priorityOf(number)) * 2 ** 32 + number });

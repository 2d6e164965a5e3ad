// Each export is one step of a measurement, and runs in a process of its own.
import assert from 'node:assert/strict';
import { peakRss, timed } from '../harness/probes.js';
import {
  byPriority,
  connect,
  depthOf,
  numbered,
  priorityOf,
  receiverOf,
  sendRange,
  withConnection,
} from './numbered.js';

/** Leaves the store open, to be killed. */
export async function grow({ directory, from, to, bodyBytes }) {
  const entry = (number) => ({ body: numbered(number, bodyBytes), priority: priorityOf(number) });
  await sendRange(await connect(directory), 'work', from, to, entry);
}

/** From calling `connect` to holding the first message, which is handed back. */
export function firstDelivery({ directory, count }) {
  const start = performance.now();
  return withConnection(directory, {}, async (connection) => {
    const consumer = await connection.createSession('transacted').createConsumer('work');
    const message = await consumer.receive({ timeout: 0 });
    const result = { elapsed: performance.now() - start, rss: peakRss() };
    assert.equal(message.priority, 9);
    assert.equal(await depthOf(connection, 'work'), count);
    const { recovery } = await connection.admin.stats();
    assert.equal(recovery.clean, false, 'The store was closed, and should have been killed.');
    return { ...result, replayed: recovery.replayedBytes };
  });
}

export function drainAll({ directory, count }) {
  return withConnection(directory, {}, async (connection) => {
    const receive = await receiverOf(connection, 'work');
    const elapsed = await timed(() => receive(count, byPriority()));
    assert.equal(await depthOf(connection, 'work'), 0);
    return { elapsed, rss: peakRss() };
  });
}

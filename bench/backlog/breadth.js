// Each export is one measurement, and runs in a process of its own.
import assert from 'node:assert/strict';
import { openFiles, peakRss, timed } from '../harness/probes.js';
import { depthOf, inOrder, numberOf, numbered, receiverOf, sendRange, withConnection } from './numbered.js';

const BODY_BYTES = 256;
const PER_QUEUE = 10;
const QUEUES_AT_ONCE = 250;

async function forEachQueue(count, work) {
  for (let first = 0; first < count; first += QUEUES_AT_ONCE) {
    const length = Math.min(QUEUES_AT_ONCE, count - first);
    await Promise.all(Array.from({ length }, (_, index) => work(`queue-${first + index}`, first + index)));
  }
}

/** Sends to `count` queues in turn, reopens, and empties each through a consumer that stays open. */
export async function destinations({ directory, count }) {
  const elapsed = await timed(() =>
    withConnection(directory, {}, async (connection) => {
      for (let pass = 0; pass < PER_QUEUE; pass++) {
        await forEachQueue(count, (queue, index) => connection.send(queue, numbered(pass * count + index, BODY_BYTES)));
      }
    }),
  );
  const start = performance.now();
  return withConnection(directory, {}, async (connection) => {
    await forEachQueue(count, async (queue, index) => {
      const receive = await receiverOf(connection, queue);
      await receive(PER_QUEUE, inOrder({ rank: (number) => (number % count === index ? number : -1) }));
    });
    assert.ok((await connection.admin.stats()).queues.every(({ depth }) => depth === 0));
    return { elapsed: elapsed + performance.now() - start, rss: peakRss(), files: openFiles() };
  });
}

/**
 * Sends `count` messages that fall due in scattered order over `spread` ms, from `lead` ms after the start, and
 * receives them. `waiting` is how many were not yet due when the last was sent.
 */
export function delayed({ directory, count, lead, spread }) {
  return withConnection(directory, {}, async (connection) => {
    const start = Date.now();
    const dueAt = (number) => start + lead + ((number * 7919) % spread);
    const entry = (number) => ({ body: numbered(number, BODY_BYTES), delay: Math.max(1, dueAt(number) - Date.now()) });
    await sendRange(connection, 'later', 0, count, entry);
    const sentAt = Date.now();

    const seen = new Uint8Array(count);
    let waiting = 0;
    const receive = await receiverOf(connection, 'later', { wait: lead + spread + 30_000 });
    await receive(count, (message) => {
      const number = numberOf(message);
      if (seen[number]++ > 0 || Date.now() < dueAt(number)) assert.fail(`Message ${number} came twice or early.`);
      if (dueAt(number) > sentAt) waiting++;
    });
    assert.equal(await depthOf(connection, 'later'), 0);
    return { elapsed: Date.now() - start, rss: peakRss(), files: openFiles(), waiting };
  });
}

// Each export is one measurement, and runs in a process of its own.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { diskUse, timed, watchEventLoop, watchWrites } from '../harness/probes.js';
import { BATCH, depthOf, inOrder, numbered, receiverOf, sendRange, withConnection } from './numbered.js';

const BODY_BYTES = 256;
const IN_FLIGHT = 256;
/** The store looks for idle work once a second. */
const QUIET_MS = 3000;
const LONGEST_SETTLING_MS = 60_000;

/** Consumes all but one message in a hundred as they come, and leaves the rest to background compaction. */
export async function stragglers({ directory, count, segmentBytes }) {
  const isKept = (number) => number % 100 === 0;
  const keptBefore = (number) => Math.ceil(number / 100);
  const entry = (number) => ({ body: numbered(number, BODY_BYTES), type: isKept(number) ? 'kept' : undefined });
  const writes = watchWrites();
  return withConnection(directory, { segmentBytes }, async (connection) => {
    const receive = await receiverOf(connection, 'work', { selector: 'JMSType IS NULL' });
    const ordered = inOrder();
    let peak = 0;
    const { longest, result: settled } = await watchEventLoop(async () => {
      for (let from = 0; from < count; from += BATCH) {
        const to = Math.min(from + BATCH, count);
        await sendRange(connection, 'work', from, to, entry);
        await receive(to - from - (keptBefore(to) - keptBefore(from)), ordered);
        if (from % (20 * BATCH) === 0) peak = Math.max(peak, diskUse(directory));
      }
      return settle(directory);
    });
    const bytes = writes();

    const kept = keptBefore(count);
    assert.equal(await depthOf(connection, 'work'), kept);
    await (
      await receiverOf(connection, 'work')
    )(kept, inOrder({ rank: (number) => (isKept(number) ? number : -1) }));
    return { ...bytes, sent: count * BODY_BYTES, live: kept * BODY_BYTES, peak, settled, longest };
  });
}

/** The directory's size, once it has stopped changing. */
async function settle(directory) {
  const deadline = performance.now() + LONGEST_SETTLING_MS;
  let [bytes, changedAt] = [diskUse(directory), performance.now()];
  while (performance.now() < Math.min(changedAt + QUIET_MS, deadline)) {
    await sleep(100);
    const now = diskUse(directory);
    if (now !== bytes) [bytes, changedAt] = [now, performance.now()];
  }
  return bytes;
}

/**
 * Fills a store so that two thirds of every segment can be purged. Measures traffic on another queue before the
 * purge, and then for exactly as long as the compaction that rewrites every segment takes.
 */
export function underCompaction({ directory, count, segmentBytes, duration }) {
  return withConnection(directory, { segmentBytes }, async (connection) => {
    const entry = (number) => ({ body: numbered(number, BODY_BYTES) });
    const kept = BATCH * Math.ceil(count / 3 / BATCH);
    for (let from = 0; from < kept; from += BATCH) {
      await sendRange(connection, 'kept', from, from + BATCH, entry);
      await sendRange(connection, 'purged', 0, 2 * BATCH, entry);
    }
    const during = await trafficOn(connection);
    await during(() => sleep(duration / 2));
    const calm = await watchEventLoop(() => during(() => sleep(duration)));

    const busy = await watchEventLoop(() =>
      during(async () => {
        assert.equal(await connection.admin.purge('purged'), 2 * kept);
        await connection.admin.compact();
      }),
    );
    const { journalBytes } = (await connection.admin.stats()).disk;
    const trafficBytes = 2 * BODY_BYTES * busy.result.cycles;
    assert.ok(journalBytes - trafficBytes < 2 * kept * BODY_BYTES, 'Compaction did not reclaim what was purged.');
    await (
      await receiverOf(connection, 'kept')
    )(kept, inOrder());
    return { calm: { ...calm.result, longest: calm.longest }, busy: { ...busy.result, longest: busy.longest } };
  });
}

/** Resolves with a function that keeps cycles in flight while `work` runs, and gives their rate. */
async function trafficOn(connection) {
  const consumer = await connection.createSession('individual').createConsumer('traffic');
  const body = numbered(0, BODY_BYTES);
  return async (work) => {
    let [cycles, isOver] = [0, false];
    const lane = async () => {
      for (; !isOver; cycles++) {
        await connection.send('traffic', body);
        await (await consumer.receive()).ack();
      }
    };
    const lanes = Array.from({ length: IN_FLIGHT }, lane);
    const elapsed = await timed(() => Promise.all([...lanes, work().finally(() => (isOver = true))]));
    assert.equal(await depthOf(connection, 'traffic'), 0);
    return { cycles, elapsed, rate: cycles / (elapsed / 1000) };
  };
}

/** The longest stall while each kind of scan passes over a reopened backlog. */
export async function scans({ directory, count }) {
  const entry = (number) => ({ body: numbered(number, BODY_BYTES), properties: { number } });
  await withConnection(directory, {}, (connection) => sendRange(connection, 'work', 0, count, entry));
  return withConnection(directory, {}, async (connection) => {
    const session = connection.createSession('auto');
    const selector = `number = ${count - 1}`;
    const stall = async (work) => (await watchEventLoop(work)).longest;
    const browse = await stall(async () => {
      const found = [];
      for await (const message of session.browse('work', { selector })) found.push(message.properties.number);
      assert.deepEqual(found, [count - 1]);
    });
    const receive = await stall(async () => {
      const consumer = await session.createConsumer('work', { selector });
      assert.equal((await consumer.receive({ timeout: 0 })).properties.number, count - 1);
      await consumer.close();
    });
    const purge = await stall(async () => {
      assert.equal(await connection.admin.purge('work', { selector: 'number >= 1' }), count - 2);
    });
    return { browse, receive, purge };
  });
}

import { expect, test } from 'vitest';
import { range } from '../../support/messages.js';
import { Random } from '../../support/simulated/index.js';
import { onMachine, sendAll } from '../../support/simulated/rig.js';

test.each(range(6, 1))('no window has more than max starts, and the limit is reached (seed %i)', (seed) => {
  const random = new Random(seed);
  const [max, per, count] = [random.pick([1, 7, 50]), random.pick([10, 1000]), 300];
  return onMachine({ policy: { rateLimit: { max, per } } }, async (rig) => {
    const { clock } = rig.machine;
    // A poll that waits for a slow sync must not crowd the next window.
    rig.drive.latency.sync = 4;
    const connection = await rig.open({ blockingSync: false });
    const starts: number[] = [];
    await sendAll(connection, 'q', range(count));
    for (const concurrency of [1, 5, 100]) {
      await connection.listen('q', () => void starts.push(clock.monotonic()), {
        concurrency,
        pipeline: random.pick([0, 8]),
      });
    }
    while (starts.length < count) await rig.sleep(per);
    expect(Math.min(...starts.slice(max).map((start, i) => start - starts[i]))).toBeGreaterThanOrEqual(per - 1e-6);
    expect(starts[count - 1] - starts[0]).toBeLessThan((count / max) * (per + 20));
  });
});

test('the window starts empty when the store opens', () =>
  onMachine({ policy: { rateLimit: { max: 1, per: 1e9 } } }, async (rig) => {
    let connection = await rig.open();
    await sendAll(connection, 'q', range(4));
    for (const expected of range(2)) {
      const consumer = await connection.createSession('auto').createConsumer('q');
      expect((await consumer.receiveBatch(4)).map(({ body }) => body)).toEqual([expected]);
      connection = await rig.restart();
    }
  }));

test('a batch stays within a limit that is set while it is collected', () =>
  onMachine({ policy: { rateLimit: { max: 100, per: 10 } } }, async (rig) => {
    const connection = await rig.open();
    const sizes: number[] = [];
    await connection.listenBatch('q', (batch) => void sizes.push(batch.length), { size: 50, maxWait: 1000 });
    await connection.send('q', 0);
    await rig.sleep(50);
    await connection.admin.setPolicy('q', { rateLimit: { max: 4, per: 10 } });
    await sendAll(connection, 'q', range(9));
    await rig.sleep(5000);
    expect(sizes).toEqual([4, 4, 2]);
  }));

test.each(range(8, 1))('a batch that waited for maxWait counts from the start of its handler (seed %i)', (seed) => {
  const random = new Random(seed);
  const [max, per, rounds, burst] = [10, 1000, 5, 47];
  return onMachine({ policy: { rateLimit: { max, per } } }, async (rig) => {
    const { clock } = rig.machine;
    const connection = await rig.open();
    const starts: number[] = [];
    const note = (): void => void starts.push(clock.monotonic());
    for (const size of range(random.pick([1, 2]), 9)) {
      const options = { size, maxWait: random.pick([300, 5000]), concurrency: random.pick([1, 3]) };
      await connection.listenBatch('q', (batch) => batch.forEach(note), options);
    }
    if (seed % 2 === 0) await connection.listen('q', note);
    for (const round of range(rounds, 1)) {
      await sendAll(connection, 'q', range(7));
      await rig.sleep(random.pick([200, 1500, 4900, 5100]));
      const sentAt = clock.monotonic();
      await sendAll(connection, 'q', range(burst - 7));
      while (starts.length < round * burst) await rig.sleep(100);
      // No message counts twice. Only the last batches may wait for maxWait.
      expect(starts[round * burst - 19] - sentAt).toBeLessThan(5 * per);
    }
    expect(Math.min(...starts.slice(max).map((start, i) => start - starts[i]))).toBeGreaterThanOrEqual(per - 1e-6);
  });
});

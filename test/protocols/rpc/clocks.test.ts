import { expect, test } from 'vitest';
import { connectOn } from '../../../src/connect/connect.js';
import { nodePlatform } from '../../../src/platform/node-platform.js';
import { HOUR, bodies, drain, range } from '../../support/messages.js';
import { connectForTest, startBroker } from '../../server/broker.js';

test.each([-48, 48])(
  "ttl, delay and dedup count from the broker's clock, with a client's off by %i hours",
  async (hours) => {
    const { url, local, browse } = await startBroker();
    const clock = { ...nodePlatform.clock, now: () => Date.now() + hours * HOUR };
    const remote = await connectForTest(url, {}, (to) => connectOn({ ...nodePlatform, clock }, to));
    const before = Date.now();
    await remote.send('q', 'fresh', { ttl: HOUR, dedupId: 'k' });
    await remote.send('q', 'repeat', { dedupId: 'k' });
    await remote.send('q', 'later', { delay: HOUR });
    const session = remote.createSession('transacted');
    await session.send('q', 'prepared', { ttl: HOUR });
    await session.prepare('x');
    await remote.xa.commit('x');

    const taken = await drain(await local.createSession('individual').createConsumer('q'));
    expect(bodies(taken)).toEqual(['fresh', 'prepared']);
    for (const time of [...taken.map(({ expiration }) => expiration!), (await browse())[0].deliveryTime!]) {
      expect(time).toBeGreaterThanOrEqual(before + HOUR);
      expect(time).toBeLessThanOrEqual(Date.now() + HOUR + 1);
    }
  },
);

test("the timestamps of one client's sends never go back, although each send takes its own time to arrive", async () => {
  const { url, browse } = await startBroker();
  // Each reading is later than the one before, by an amount that varies.
  let [now, readings] = [Date.now(), 0];
  const clock = { ...nodePlatform.clock, now: () => (now += ++readings % 7) };
  const remote = await connectForTest(url, {}, (to) => connectOn({ ...nodePlatform, clock }, to));
  await Promise.all(range(50).map((n) => remote.send('q', n, { ttl: HOUR })));
  const messages = await browse();
  const timestamps = messages.map(({ timestamp }) => timestamp);
  expect(timestamps).toEqual(timestamps.toSorted((a, b) => a - b));
  expect(timestamps[49]).toBeLessThanOrEqual(Date.now());
  expect(messages.map(({ expiration }) => expiration! - HOUR)).toEqual(timestamps);
});

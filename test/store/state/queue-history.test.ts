import { expect, test } from 'vitest';
import { queue } from '../../../src/index.js';
import { RETENTION_ID } from '../../../src/store/api/catalog.js';
import { DestinationLog } from '../../../src/store/state/destination-log.js';
import { QueueHistory } from '../../../src/store/state/queue-history.js';

test('with at most 64 generations, a message is dropped a little late and never early', () => {
  const COUNT = 1000;
  const log = new DestinationLog({ log: 2, destination: queue('q'), temporary: false }, COUNT + 1);
  log.queue!.unacked.addRange(1, COUNT + 1);
  const history = new QueueHistory(log.ackState(RETENTION_ID));
  // Each message leaves at the time that equals its offset.
  for (let time = 1; time <= COUNT; time++) {
    history.keep(log.queue!, time, time + 1);
    history.age(time, 0);
  }
  expect(history.generations).toHaveLength(64);
  for (let dropThrough = 0; dropThrough < COUNT; dropThrough += 7) {
    history.age(COUNT, dropThrough);
    const oldest = history.retained.unacked.next(0);
    expect(oldest).toBeLessThanOrEqual(dropThrough + 1);
    expect(oldest).toBeGreaterThan(dropThrough - COUNT / 30);
  }
  history.age(COUNT, COUNT);
  expect([history.retained.unacked.size, history.oldestTime]).toEqual([0, Infinity]);
});

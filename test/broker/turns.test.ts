// Long work yields to the event loop. Each reading of the clock takes a millisecond here, so a time slice is soon over.
import { type MockInstance, afterEach, expect, test, vi } from 'vitest';
import { RemovalBatch } from '../../src/broker/commit/removal-batch.js';
import { DeliveryTracker } from '../../src/broker/delivery/delivery-tracker.js';
import { SubscriptionTable } from '../../src/broker/routing/subscription-table.js';
import { topic } from '../../src/index.js';
import { Durability } from '../../src/store/api/message-store.js';
import { IndexedSegment } from '../../src/store/index/indexed-segment.js';
import { DestinationLog } from '../../src/store/state/destination-log.js';
import { RedeliveryTable } from '../../src/store/state/redelivery-table.js';
import { range, take } from '../support/messages.js';
import { type Rig, drained, onMachine } from '../support/simulated/rig.js';

afterEach(() => void vi.restoreAllMocks());

/** How often `spy` is called while `work` runs: in all, and at most in one turn of the event loop. */
async function callsDuring(rig: Rig, spy: MockInstance, work: () => Promise<unknown>) {
  const { clock } = rig.machine;
  let [all, most, isDone] = [0, 0, false];
  clock.readingMs = 1;
  const done = work().finally(() => (isDone = true));
  do {
    await new Promise<void>((resolve) => clock.defer(resolve));
    [all, most] = [all + spy.mock.calls.length, Math.max(most, spy.mock.calls.length)];
    spy.mockClear();
  } while (!isDone);
  clock.readingMs = 0;
  await done;
  return { all, most };
}

test('subscriptions that are made at once, or loaded by an open, are spread over turns, and miss no later send', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const optionsOf = (n: number) => ({ subscription: `${n}`, selector: `n <> ${n}` });
    const added = vi.spyOn(SubscriptionTable.prototype, 'add');
    const session = connection.createSession('individual');
    const made = await callsDuring(rig, added, () =>
      Promise.all([
        ...range(300).map((n) => session.createConsumer(topic('t'), optionsOf(n))),
        connection.send(topic('t'), 'next', { properties: { n: -1 } }),
      ]),
    );
    await connection.close();
    const loaded = await callsDuring(rig, added, () => rig.open());
    expect([made.all, loaded.all]).toEqual([300, 300]);
    expect(Math.max(made.most, loaded.most)).toBeLessThan(50);
    expect(await drained(await rig.open(), topic('t'), optionsOf(299))).toEqual(['next']);
  }));

test('the messages of one frame are compacted, and the blocks of one index are loaded, over several turns', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await Promise.all(range(1000).map((n) => connection.send(`q${n}`, n)));
    await connection.send('filler', Buffer.alloc(500_000));
    await connection.admin.purge('filler');
    const copied = await callsDuring(rig, vi.spyOn(IndexedSegment.prototype, 'add'), () => connection.admin.compact());
    await connection.close();
    const loaded = await callsDuring(rig, vi.spyOn(DestinationLog.prototype, 'attach'), () => rig.open());
    expect([copied.all, loaded.all]).toEqual([1000, 1000]);
    expect(Math.max(copied.most, loaded.most)).toBeLessThan(250);
  }));

test('many back-offs are taken up over several turns after a restart', () =>
  onMachine({}, async (rig) => {
    const count = 12_000;
    let connection = await rig.open();
    await connection.sendBatch(
      'q',
      range(count).map((body) => ({ body })),
    );
    const messages = await take(await connection.createSession('individual').createConsumer('q'), count);
    await Promise.all(messages.map((message) => message.nack({ delay: 3_600_000 })));
    await connection.close();
    const pages = await callsDuring(rig, vi.spyOn(RedeliveryTable.prototype, 'forEachRunDueAfter'), async () => {
      connection = await rig.open();
      expect((await connection.admin.stats()).queues[0]).toMatchObject({ retrying: count, ready: 0 });
    });
    expect(pages.most).toBeLessThan(pages.all / 2);
    await rig.sleep(3_600_000);
    expect(await (await connection.createSession('individual').createConsumer('q')).receive()).toMatchObject({
      body: 0,
    });
  }));

test('expiry in idle queues creates no delivery state', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const created = vi.spyOn(DeliveryTracker.prototype, 'resume');
    await Promise.all(range(200).map((n) => connection.send(`q${n}`, n, { ttl: 1000 })));
    await rig.sleep(2000);
    expect((await connection.admin.stats()).queues.filter(({ expired }) => expired === 1)).toHaveLength(200);
    expect(created).not.toHaveBeenCalled();
  }));

test('a first consumer does not get a message whose expiry is being written, even if the clock goes back', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await connection.send('q', 'expired', { ttl: 1000 });
    await connection.send('q', 'kept');
    const write = vi.spyOn(RemovalBatch.prototype, 'write');
    let received: Promise<unknown> | undefined;
    write.mockImplementation(function (this: RemovalBatch) {
      write.mockRestore();
      const written = this.write(Durability.synced);
      rig.machine.clock.jump(-60_000);
      received = drained(connection, 'q');
      return written;
    });
    await rig.sleep(2000);
    expect(await received).toEqual(['kept']);
  }));

import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { topic } from '../../../src/index.js';
import { HOUR, bodies, expectNext, range, take } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Scenarios, Setup } from '../scenario.js';

const log = topic('log');
const retained: Setup = {
  needs: ['replay'],
  policies: { 'topic:log': { retention: HOUR }, 'topic:log.>': { retention: HOUR } },
};

export function replay({ once, lasting }: Scenarios): void {
  lasting("'earliest' begins at the oldest retained message, and 'new' after the latest", retained, async (rig) => {
    await rig.subscribe(log, 'reader');
    await rig.fill(log, 'a b');
    await rig.expectAll(log, 'a b', { subscription: 'reader' });
    await rig.interlude();
    await rig.expectAll(log, 'a b', { startAt: 'earliest' });
    await rig.expectAll(log, 'a b', { startAt: 'earliest' });
    await rig.expectAll(log, '', { startAt: 'new' });
    await rig.expectAll(log, '');
  });

  lasting('an offset or a time is included', retained, async (rig) => {
    await rig.fill(log, 'a');
    await sleep(3);
    await rig.fill(log, 'b c');
    const [, b, c] = await rig.expectAll(log, 'a b c', { startAt: 'earliest' });
    await rig.interlude();
    await rig.expectAll(log, 'b c', { startAt: { offset: b.offset } });
    await rig.expectAll(log, 'b c', { startAt: { time: b.timestamp } });
    await rig.expectAll(log, 'a b c', { startAt: { time: 0 } });
    await rig.expectAll(log, '', { startAt: { offset: c.offset + 1 } });
  });

  lasting('startAt counts only when a durable subscription is new', retained, async (rig) => {
    const options = { subscription: 's', startAt: 'earliest' } as const;
    await rig.fill(log, 'a b c');
    const { session, consumer } = await rig.open(log, 'auto', options);
    await expectNext(consumer, 'a');
    await session.close();
    await rig.interlude();
    await rig.fill(log, 'd');
    await rig.expectAll(log, 'b c d', options);
    await rig.expectAll(log, '', options);
  });

  lasting('a selector and a wildcard apply to what is replayed', retained, async (rig) => {
    for (const n of range(4)) await rig.connection.send(topic(`log.${n % 2}`), n, { properties: { n } });
    await rig.interlude();
    const options = { startAt: 'earliest', selector: 'n > 0', subscription: 's' } as const;
    await rig.subscribe(topic('log.*'), 's', options);
    await rig.interlude();
    expect(bodies(await rig.consume(topic('log.*'), 3, options)).sort()).toEqual([1, 2, 3]);
    await rejectsWith(rig.open(topic('log.*'), 'auto', { startAt: { offset: 1 } }), 'INVALID_ARGUMENT', 'offset');
  });

  for (const selector of [undefined, 'JMSPriority = 4']) {
    once(`replay joins live traffic with no gap or repeat (${selector ?? 'no selector'})`, retained, async (rig) => {
      await Promise.all(range(300).map((n) => rig.connection.send(log, n)));
      const publishing = (async () => {
        for (const n of range(30, 300)) await rig.connection.send(log, n);
      })();
      const { consumer } = await rig.open(log, 'auto', { startAt: 'earliest', selector });
      expect(bodies(await take(consumer, 330))).toEqual(range(330));
      await publishing;
      await rig.expectNothing(consumer);
    });
  }

  lasting('without retention there is nothing to replay', { needs: ['replay'] }, async (rig) => {
    await rig.fill(log, 'a');
    await rig.interlude();
    await rig.expectAll(log, '', { startAt: 'earliest' });
  });

  lasting(
    'the end of retention ends replay, but takes nothing from a subscription',
    { needs: ['replay'], policy: { retention: 20 } },
    async (rig) => {
      await rig.subscribe(log, 's');
      await rig.fill(log, 'a');
      await sleep(30);
      await rig.interlude();
      await rig.expectAll(log, 'a', { subscription: 's' });
      await rig.expectAll(log, '', { startAt: 'earliest' });
    },
  );

  lasting('an expired message is not replayed', retained, async (rig) => {
    await rig.fill(log, 'stale', { ttl: 1 });
    await rig.fill(log, 'fresh');
    await sleep(5);
    await rig.interlude();
    await rig.expectAll(log, 'fresh', { startAt: 'earliest' });
  });
}

import { describe, expect, test } from 'vitest';
import { type Connection, topic } from '../../../src/index.js';
import { segmentsOf } from './layout.js';
import { REPAIRED, Site } from './site.js';
import { grow, growTail, numbered, receive, sendEach } from './specimen.js';

const RARELY = { cron: '0 0 1 6 *', to: 'ticks', body: 'tick' };
const options = { segmentBytes: 1024 };

const subscribe = async (connection: Connection) =>
  (await connection.createSession('auto').createConsumer(topic('t'), { subscription: 'audit' })).close();

/** The names of the schedules, and of the paused queues and subscriptions, in the repaired store. */
function keptIn(site: Site) {
  return site.use(REPAIRED, async ({ admin }) => {
    const { queues, subscriptions } = await admin.stats();
    return {
      schedules: (await admin.schedules()).map(({ name }) => name),
      paused: [...queues, ...subscriptions].filter(({ paused }) => paused).map(({ name }) => name),
    };
  });
}

describe('a repair without a checkpoint', () => {
  test('keeps the schedules and pauses whose records are in the journal', async () => {
    const files = await growTail({
      async work(connection) {
        for (const name of ['kept', 'ended']) await connection.schedule(name, RARELY);
        await connection.unschedule('ended');
        for (const name of ['held', 'resumed']) await connection.admin.pause(name);
        await connection.admin.resume('resumed');
        await subscribe(connection);
        await connection.admin.pause(topic('t'), { subscription: 'audit' });
      },
    });
    const site = new Site(files).deleteCheckpoints();
    await site.repair();
    expect(await keptIn(site)).toEqual({ schedules: ['kept'], paused: ['held', 'audit'] });
  });

  test('reports the loss of compacted schedules and pauses, and names a schedule that has ticked since', async () => {
    const setUp = async (connection: Connection) => {
      await connection.schedule('beat', { every: 1000, to: 'ticks', body: 'tick' });
      await connection.schedule('rare', RARELY);
      await connection.admin.pause('held');
      await connection.admin.compact();
      await receive(await connection.createSession('individual').createConsumer('ticks'));
    };
    const site = new Site(await grow([{ work: setUp, isKilled: true }])).deleteCheckpoints();
    const { cautions } = await site.repair();
    expect(cautions).toEqual([
      expect.stringMatching(/^Records are gone/),
      expect.stringMatching(/^No checkpoint is intact.* pauses, schedules/),
      expect.stringMatching(/^The schedule beat is lost/),
    ]);
    expect(await keptIn(site)).toEqual({ schedules: [], paused: [] });
  });

  test('says that a deleted schedule or an ended pause may be back', async () => {
    const files = await growTail({
      options,
      async work(connection) {
        await connection.schedule('ended', RARELY);
        await connection.admin.pause('resumed');
        await sendEach(connection, 'q', numbered(20));
        await connection.unschedule('ended');
        await connection.admin.resume('resumed');
        await sendEach(connection, 'q', numbered(20));
      },
    });
    const [first, last] = [segmentsOf(files)[0], segmentsOf(files).at(-1)];
    const between = segmentsOf(files).filter((name) => name !== first && name !== last);
    const site = new Site(files).deleteCheckpoints().delete(...between);
    expect((await site.repair()).cautions).toContainEqual(expect.stringMatching(/^The saved schedules and pauses/));
    expect(await keptIn(site)).toEqual({ schedules: ['ended'], paused: ['resumed'] });
  });
});

test('a subscription stays paused if the deletion of an earlier one of its name is lost', async () => {
  const files = await growTail({
    async work(connection) {
      await subscribe(connection);
      await connection.createSession('auto').unsubscribe('audit');
      await subscribe(connection);
      await connection.admin.pause(topic('t'), { subscription: 'audit' });
    },
  });
  const site = new Site(files).spoil('unsubscribe');
  await site.repair();
  expect((await keptIn(site)).paused).toEqual(['audit']);
});

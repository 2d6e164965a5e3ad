// Each export is one measurement, and runs in a process of its own.
import assert from 'node:assert/strict';
import path from 'node:path';
import { timed, watchWrites } from '../harness/probes.js';
import {
  byPriority,
  depthOf,
  inOrder,
  numberOf,
  numbered,
  priorityOf,
  receiverOf,
  sendRange,
  topic,
  withConnection,
} from './numbered.js';

const BODY_BYTES = 256;
const GROUPS = 10_000;
const WARM_UP = 30_000;

/** The bytes written from the first publish until the store has closed. */
export async function fanOut({ directory, count, subscriptions }) {
  const news = topic('news');
  const writes = await withConnection(directory, {}, async (connection) => {
    const session = connection.createSession('auto');
    for (let index = 0; index < subscriptions; index++) {
      await (await session.createConsumer(news, { subscription: `reader-${index}` })).close();
    }
    const since = watchWrites();
    await sendRange(connection, news, 0, count, (number) => ({ body: numbered(number, BODY_BYTES) }));
    return since;
  });
  const bytes = writes();
  await withConnection(directory, {}, async (connection) => {
    const depths = (await connection.admin.stats()).subscriptions.map(({ depth }) => depth);
    assert.deepEqual(depths, Array(subscriptions).fill(count));
    const receive = await receiverOf(connection, news, { subscription: `reader-${subscriptions - 1}` });
    await receive(count, inOrder());
  });
  return bytes;
}

const SHAPES = {
  plain: { options: () => ({}), check: inOrder },
  priorities: { options: (number) => ({ priority: priorityOf(number) }), check: byPriority },
  selector: {
    options: (number) => ({ properties: { parity: number % 2 } }),
    selector: 'parity = 1',
    share: 0.5,
    check: () => inOrder({ rank: (number) => (number % 2 === 1 ? number : -1) }),
  },
  groups: {
    options: (number) => ({ group: `group-${number % GROUPS}` }),
    check() {
      const ordered = inOrder({ lanes: GROUPS, lane: (number) => number % GROUPS });
      return (message) => {
        ordered(message);
        if (message.group !== `group-${numberOf(message) % GROUPS}`) assert.fail('A message changed its group.');
      };
    },
  },
};

/** The milliseconds that a reopened queue of `count` takes to drain. */
export async function drainShaped({ directory, count, shape }) {
  await fillAndDrain(path.join(directory, 'warm-up'), Math.min(count, WARM_UP), SHAPES[shape]);
  return fillAndDrain(path.join(directory, 'store'), count, SHAPES[shape]);
}

async function fillAndDrain(directory, count, { options, selector, share = 1, check }) {
  const entry = (number) => Object.assign(options(number), { body: numbered(number, BODY_BYTES) });
  await withConnection(directory, {}, (connection) => sendRange(connection, 'work', 0, count, entry));
  return withConnection(directory, {}, async (connection) => {
    const wanted = Math.floor(count * share);
    const elapsed = await timed(async () => (await receiverOf(connection, 'work', { selector }))(wanted, check()));
    assert.equal(await depthOf(connection, 'work'), count - wanted);
    return elapsed;
  });
}

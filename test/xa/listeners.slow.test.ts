import { describe, expect, test } from 'vitest';
import { PermanentError, RetryLater } from '../../src/index.js';
import { HOUR, bodies, eventually } from '../support/messages.js';
import { fulfil } from './fixtures/shop.js';
import { Shop, WAYS, drained, gate, useServer, waiting } from './rig.js';

useServer();

const execute = async (db: any, sql: string) => ('query' in db ? db.query(sql) : db.exec(sql));

describe.each(WAYS)('%s', (way) => {
  async function open(ids: string, maxDeliveries = 1) {
    const shop = await Shop.create(way);
    const opened = await shop.open({ connect: { policy: { maxDeliveries, redelivery: { delay: 1 } } } });
    await opened.connection.sendBatch('orders', [...ids].map((body, priority) => ({ body, priority })).reverse());
    return { shop, ...opened };
  }

  test.for(['in the handler', 'at the commit'])('a batch that fails %s is halved', async (where) => {
    const { shop, connection, manager } = await open('hgfedcba');
    await shop.sql(
      'CREATE TABLE nodes (id integer PRIMARY KEY, parent integer REFERENCES nodes DEFERRABLE INITIALLY DEFERRED)',
    );
    const calls: string[] = [];
    await manager.listenBatch<string>(
      'orders',
      async (messages, tx, handles) => {
        calls.push(bodies(messages).join(''));
        for (const { body } of messages) await fulfil(body, tx, handles);
        if (!bodies(messages).includes('f')) return;
        await execute(handles.db, where === 'at the commit' ? 'INSERT INTO nodes VALUES (1, 2)' : 'SELECT missing');
      },
      { size: 8, maxWait: HOUR, ordered: true, onError() {} },
    );
    await drained(connection);
    expect(calls.join(' ')).toBe('abcdefgh abcd efgh ef e f gh');
    expect(await shop.audit(connection)).toEqual([...'abcdegh']);
    expect(await waiting(connection, 'DLQ.orders')).toEqual(['f']);
  });

  test('an ordered listener keeps the order through RetryLater and PermanentError', async () => {
    const { shop, connection, manager } = await open('cba', 5);
    const calls: string[] = [];
    await manager.listen<string>(
      'orders',
      async ({ body, deliveryCount }, tx, handles) => {
        await fulfil(body, tx, handles);
        if (calls.push(body + deliveryCount) === 1) throw new RetryLater(20);
        if (body === 'b') throw new PermanentError('no');
      },
      { ordered: true, onError() {} },
    );
    await drained(connection);
    expect(calls).toEqual(['a1', 'a1', 'b1', 'c1']);
    expect(await shop.audit(connection)).toEqual(['a', 'c']);
  });

  test.for(['listener', 'manager', 'run'])('a handler may await a close: %s', async (what) => {
    const { shop, connection, manager } = await open(what === 'run' ? '' : 'a');
    const returned = gate();
    const work = async (tx, handles) => {
      await fulfil('a', tx, handles);
      await (what === 'listener' ? await listener : manager).close();
      returned.open();
    };
    const listener = manager.listen('orders', (_, tx, handles) => work(tx, handles));
    await (what === 'run' ? manager.run(work) : returned.opened);
    await eventually(async () => expect(await shop.audit(connection)).toEqual(['a']));
  });

  test.for(['listener', 'manager'])('a handler may await a close that other code began: %s', async (what) => {
    const { shop, connection, manager } = await open('a');
    const [started, begun] = [gate(), gate()];
    const listener = await manager.listen('orders', async (_, tx, handles) => {
      started.open();
      await begun.opened;
      await closing;
      await fulfil('a', tx, handles);
    });
    await started.opened;
    const closing = (what === 'listener' ? listener : manager).close();
    begun.open();
    await closing;
    expect(await shop.audit(connection)).toEqual(['a']);
  });
});

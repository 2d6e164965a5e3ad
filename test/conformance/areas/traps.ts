import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { type Connection, type Listener, topic } from '../../../src/index.js';
import { Deferred } from '../../../src/util/deferred.js';
import { HOUR, eventually } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Scenarios } from '../scenario.js';

const never = new Promise<never>(() => {});

const OWN_CLOSES: Record<string, (connection: Connection, listener: Listener) => Promise<unknown>> = {
  'listener.close': (_, listener) => listener.close(),
  'connection.close': (connection) => connection.close(),
  'connection.stop': (connection) => connection.stop(),
  'both closes': (connection, listener) => Promise.all([listener.close(), connection.close({ timeout: HOUR })]),
  async 'a close that it began earlier'(connection) {
    const closing = connection.close();
    await sleep(15);
    await closing;
  },
  async 'a close that has a second callback'(_, listener) {
    const closing = listener.close();
    closing.catch(() => undefined);
    await closing;
  },
};

type Closable = { close(): Promise<void> };

/** Each starts a handler, and returns what to close. */
const CLOSABLES: Record<string, (connection: Connection, handler: () => Promise<void>) => Promise<Closable>> = {
  listener: (connection, handler) => connection.listen('q', handler),
  connection: async (connection, handler) => (await connection.listen('q', handler), connection),
  async session(connection, handler) {
    const session = connection.createSession('auto');
    (await session.createConsumer('q')).setListener(handler);
    return session;
  },
};

export function traps({ once }: Scenarios): void {
  for (const [name, close] of Object.entries(OWN_CLOSES)) {
    once(`a handler may await ${name}, and then commits`, async (rig) => {
      const connection = await rig.connect();
      const returned = new Deferred();
      const listener: Listener = await connection.listen('q', async () => {
        await sleep(1);
        await close(connection, listener);
        returned.resolve();
      });
      await rig.fill('q', 'a');
      await returned.promise;
      await connection.close();
      await rig.expectAll('q', '');
    });
  }

  for (const [name, start] of Object.entries(CLOSABLES)) {
    once(`a handler may await a ${name}.close that other code began, and that code still waits`, async (rig) => {
      const [started, begun, events] = [new Deferred(), new Deferred(), [] as string[]];
      const closable = await start(await rig.connect(), async () => {
        started.resolve();
        await begun.promise;
        await closing;
        await sleep(20);
        events.push('returned');
      });
      await rig.fill('q', 'a');
      await started.promise;
      const closing = closable.close();
      begun.resolve();
      await closing;
      events.push('closed');
      expect(events).toEqual(['returned', 'closed']);
      await rig.expectAll('q', '');
    });
  }

  once('a handler may await a close that it begins at once, through a callback', async (rig) => {
    const connection = await rig.connect();
    const returned = new Deferred();
    await connection.listen('q', () => {
      void connection.close().then(() => returned.resolve());
      return returned.promise;
    });
    await rig.fill('q', 'a');
    await returned.promise;
    await connection.close();
    await rig.expectAll('q', '');
  });

  for (const what of ['session', 'connection'] as const) {
    once(`a session's listener may await the close of its ${what}`, async (rig) => {
      const connection = await rig.connect();
      const session = connection.createSession('auto');
      const returned = new Deferred();
      (await session.createConsumer('q')).setListener(async () => {
        await { session, connection }[what].close();
        returned.resolve();
      });
      await rig.fill('q', 'a');
      await returned.promise;
      await connection.close();
      await rig.expectAll('q', '');
    });
  }

  once("a handler that awaits another listener's close waits for that listener", async (rig) => {
    const [started, release, events] = [new Deferred(), new Deferred(), [] as string[]];
    const slow = await rig.connection.listen('slow', () => (started.resolve(), release.promise));
    const closer = await rig.connection.listen('q', async () => {
      await started.promise;
      void closer.close();
      events.push('closing');
      await slow.close();
      events.push('closed');
    });
    await Promise.all([rig.fill('slow', 'a'), rig.fill('q', 'a')]);
    await eventually(() => expect(events).toContain('closing'));
    await sleep(30);
    events.push('released');
    release.resolve();
    await eventually(() => expect(events).toEqual(['closing', 'released', 'closed']));
  });

  for (const end of ['timeout', 'abort']) {
    once(`connection.close stops waiting for handlers at its ${end}`, async (rig) => {
      const connection = await rig.connect();
      const signals: (AbortSignal | undefined)[] = [];
      await connection.listen('a', (_, tx) => (signals.push(tx.signal), never));
      await connection.listenBatch('b', (_, tx) => (signals.push(tx.signal), never), { size: 2 });
      (await connection.createSession('auto').createConsumer('c')).setListener(() => (signals.push(undefined), never));
      for (const name of 'abc') await rig.fill(name, name);
      await eventually(() => expect(signals).toHaveLength(3));
      await rejectsWith(connection.close({ timeout: -1 }), 'INVALID_ARGUMENT', 'timeout');
      if (end === 'timeout') await connection.close({ timeout: 5 });
      else await expect(connection.close({ signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
      expect(signals.filter((signal) => signal?.aborted)).toHaveLength(2);
      for (const name of 'abc') await rig.expectAll(name, `${name}#2R`);
    });
  }

  once('a call that has no options refuses them', async (rig) => {
    const { connection } = rig;
    const { session, consumer } = await rig.open('q', 'transacted');
    const calls: [object, string, ...unknown[]][] = [
      [connection, 'sendBatch', 'q', [{ body: 1 }]],
      [connection, 'stop'],
      [connection, 'createSession', 'auto'],
      [connection.admin, 'stats'],
      [connection.xa, 'commit', 'x'],
      [session, 'sendBatch', 'q', [{ body: 1 }]],
      [session, 'commit'],
      [session, 'close'],
      [consumer, 'setListener', () => undefined],
      [consumer, 'close'],
    ];
    for (const [target, name, ...args] of calls) {
      const call = async () => Reflect.apply(Reflect.get(target, name), target, [...args, { timeout: 1 }]);
      await rejectsWith(call(), 'INVALID_ARGUMENT', `${name} takes no options`);
    }
  });

  once('each likely mistake gets one warning that says what to write', async (rig) => {
    for (let i = 0; i < 2; i++) {
      await rig.connection.send('q', 'a', { ttl: 1000, delay: 5000 });
      await rig.connection.send('q', 'a', { ttl: 6000, delay: 5000 });
      await rig.connection.send('topic:x', 'a');
      await rig.connection.send('a*b', 'a');
      await rig.connection.listen('orders.*', () => undefined);
      await rig.connection.listen(topic('orders.*'), () => undefined);
    }
    const remedies = ['ttl: 6000', "topic('x')", "topic('orders.*')"];
    expect(rig.warnings.map(({ message }) => message)).toEqual(remedies.map((text) => expect.stringContaining(text)));
  });
}

import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { topic, type Message } from '../../../src/index.js';
import { bodies, eventually, range } from '../../support/messages.js';
import type { Rig } from '../rig.js';
import type { Scenarios } from '../scenario.js';

const STEPS = 14;

/** Ever longer pauses: none, then microtasks, then turns of the loop, then timers. */
async function pause(step: number): Promise<void> {
  if (step < 8) for (let i = 0; i < step; i++) await undefined;
  else if (step < 12) for (let i = 7; i < step; i++) await setImmediate();
  else await sleep(step - 11);
}

/** Asserts that each of `total` numbers was either seen once, or is still in the queue and unmarked. */
async function expectSeenOrUntouched(rig: Rig, seen: unknown[], total: number): Promise<void> {
  const rest = range(total).filter((n) => !seen.includes(n));
  expect(seen.length + rest.length).toBe(total);
  const left = await rig.consume<number>('q', rest.length);
  expect(rig.labelsOfUnseen(left.sort((a, b) => a.body - b.body))).toBe(rest.join(' '));
}

function codeOf(outcome: PromiseSettledResult<unknown>): string {
  return outcome.status === 'fulfilled' ? 'done' : outcome.reason.code;
}

export function races({ once, lasting }: Scenarios): void {
  for (const mode of ['auto', 'dups-ok', 'individual'] as const) {
    for (const ending of ['abort', 'timeout', 'consumer close', 'stop'] as const) {
      once(`in '${mode}', a receive that meets ${ending} gives its message or leaves it untouched`, async (rig) => {
        const seen: unknown[] = [];
        for (const step of range(STEPS)) {
          const { session, consumer } = await rig.open('q', mode);
          const controller = new AbortController();
          const timeout = ending === 'timeout' ? step % 3 : undefined;
          const sending = rig.connection.send('q', step);
          if (step % 2 === 0) await sending;
          const receiving = consumer.receive({ signal: controller.signal, timeout }).catch((reason) => {
            expect(reason).toBe('aborted');
            return null;
          });
          await pause(step);
          if (ending === 'stop') await rig.connection.stop();
          if (ending === 'consumer close') await consumer.close();
          else if (ending !== 'timeout') controller.abort('aborted');
          const message = await receiving;
          if (message) seen.push(message.body);
          await message?.ack();
          await Promise.all([sending, session.close()]);
          rig.connection.start();
        }
        await expectSeenOrUntouched(rig, seen, STEPS);
      });
    }
  }

  for (const level of ['session', 'connection'] as const) {
    lasting(`in 'auto', closing the ${level} during a receive loses nothing`, async (rig) => {
      await Promise.all(range(3 * STEPS).map((n) => rig.connection.send('q', n)));
      await rig.interlude();
      const seen: unknown[] = [];
      for (const step of range(STEPS)) {
        const connection = await rig.connect();
        const session = connection.createSession('auto');
        const receiving = (await session.createConsumer('q')).receiveBatch(2);
        await pause(step);
        await { session, connection }[level].close();
        seen.push(...bodies(await receiving));
      }
      await expectSeenOrUntouched(rig, seen, 3 * STEPS);
    });
  }

  once('a message that an aborted receive never showed goes to one that still waits', async (rig) => {
    const [quitter, stayer] = [await rig.open('q', 'auto'), await rig.open('q', 'auto')];
    const seen: unknown[] = [];
    const staying = (async () => {
      for await (const message of stayer.consumer) seen.push(message.body);
    })();
    for (const step of range(STEPS)) {
      const controller = new AbortController();
      const quitting = quitter.consumer.receive({ signal: controller.signal }).then((m) => seen.push(m!.body), String);
      await rig.connection.send('q', step);
      await pause(step);
      controller.abort();
      await quitting;
      await eventually(() => expect(seen).toEqual(range(step + 1)));
    }
    await stayer.session.close();
    await staying;
  });

  once('a send that meets close is either stored or refused', async (rig) => {
    const confirmed: number[] = [];
    for (const step of range(STEPS)) {
      const connection = await rig.connect();
      const closing = connection.send('busy', 'x').then(() => connection.close());
      await pause(step);
      const [outcome] = await Promise.allSettled([connection.send('q', step), closing]);
      expect(['done', 'CLOSED']).toContain(codeOf(outcome));
      if (outcome.status === 'fulfilled') confirmed.push(step);
    }
    await rig.expectAll('q', confirmed.join(' '));
  });

  once('an ack that meets recover or close holds exactly when it resolves', async (rig) => {
    for (const step of range(STEPS)) {
      await rig.fill('q', 'a');
      const { session, consumer } = await rig.open('q');
      const message = (await consumer.receive())!;
      const interrupting = pause(3).then(() => (step % 2 === 0 ? session.recover() : session.close()));
      const [outcome] = await Promise.allSettled([pause(step).then(() => message.ack()), interrupting]);
      await session.close();
      expect(['done', 'CLOSED', 'ILLEGAL_STATE']).toContain(codeOf(outcome));
      await rig.expectAll('q', outcome.status === 'fulfilled' ? '' : 'a#2R');
    }
  });

  once('what is still being opened when its connection closes leaves nothing behind', async (rig) => {
    const called: Message[] = [];
    for (const step of range(STEPS)) {
      const connection = await rig.connect();
      const session = connection.createSession('auto');
      const opening = Promise.allSettled([
        session.createConsumer(topic('t'), { subscription: 's' }),
        session.createTemporaryQueue(),
        connection.listen('q', (message) => called.push(message)),
      ]);
      await pause(step);
      await connection.close();
      for (const outcome of await opening) expect(['done', 'CLOSED']).toContain(codeOf(outcome));
    }
    await rig.fill('q', 'a');
    await rig.expectAll('q', 'a');
    expect(called).toEqual([]);
    await rig.subscribe(topic('t'), 's');
    await rig.connection.createSession('auto').unsubscribe('s');
  });

  for (const kind of ['listen', 'setListener'] as const) {
    lasting(`${kind}, opened and closed over and over, handles each message once`, async (rig) => {
      const total = 20 * STEPS;
      await Promise.all(range(total).map((n) => rig.connection.send('q', n)));
      await rig.interlude();
      const seen: unknown[] = [];
      for (const step of range(STEPS)) {
        const handler = async (message: Message) => {
          await pause(step % 10);
          seen.push(message.body);
        };
        const opened = kind === 'setListener' ? await rig.open('q', 'auto') : undefined;
        opened?.consumer.setListener(handler);
        const closable = opened?.session ?? (await rig.connection.listen('q', handler, { concurrency: 3 }));
        await pause(step);
        await closable.close();
        const count = seen.length;
        await pause(9);
        expect(seen.length).toBe(count);
      }
      await expectSeenOrUntouched(rig, seen, total);
    });
  }

  once('stop and start in quick turns neither lose nor repeat', async (rig) => {
    const seen: unknown[] = [];
    await rig.connection.listen('q', (message) => seen.push(message.body));
    for (const step of range(STEPS)) {
      await Promise.all(range(3, 3 * step).map((n) => rig.connection.send('q', n)));
      await pause(step);
      const stopping = rig.connection.stop();
      if (step % 2 === 0) await stopping;
      rig.connection.start();
      await stopping;
    }
    await eventually(() => expect(seen).toEqual(range(3 * STEPS)));
  });
}

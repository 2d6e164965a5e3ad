import { expect, vi } from 'vitest';
import { bridge } from '../../src/bridge/index.js';
import type { Connection } from '../../src/index.js';
import { eventually } from '../support/messages.js';

/** Takes the one message of the queue `q` from each connection to the next. */
export async function move(...way: Connection[]): Promise<void> {
  for (let i = 1; i < way.length; i++) {
    const running = await bridge({ connection: way[i - 1], from: 'q' }, { connection: way[i] });
    await eventually(() => expect(running.forwarded).toBe(1));
    await running.close();
  }
}

/** The target stores the message, but the bridge never hears so, and leaves it at the source too. */
export async function moveUnconfirmed(source: Connection, target: Connection): Promise<void> {
  const sendBatch = target.sendBatch.bind(target);
  let isStored = false;
  const spy = vi.spyOn(target, 'sendBatch').mockImplementation(async (...args) => {
    await sendBatch(...args);
    isStored = true;
    return new Promise(() => {});
  });
  const running = await bridge({ connection: source, from: 'q' }, { connection: target });
  await eventually(() => expect(isStored).toBe(true));
  await running.close({ timeout: 1 });
  spy.mockRestore();
}

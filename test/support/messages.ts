import { expect, vi } from 'vitest';
import type { Consumer, Message } from '../../src/index.js';

/** How long to wait for something that must happen. Only a failing test waits that long. */
export const PATIENCE = 30_000;
/** For a delay or a time to live that must not end during a test. */
export const HOUR = 3_600_000;

/** `a` is the body a on its first delivery, and `a#2R` the same with `deliveryCount` 2 and `redelivered` set. */
export function label({ body, deliveryCount, redelivered }: Message): string {
  return deliveryCount === 1 && !redelivered ? String(body) : `${body}#${deliveryCount}${redelivered ? 'R' : ''}`;
}

export const labels = (messages: Message[]) => messages.map(label).join(' ');
export const bodies = <Body>(messages: Message<Body>[]) => messages.map((message) => message.body);
export const words = (text: string) => text.split(' ').filter((word) => word !== '');
export const range = (count: number, from = 0) => Array.from({ length: count }, (_, i) => from + i);

/** Receives a message that must come. */
export async function next<Body>(consumer: Consumer<Body>): Promise<Message<Body>> {
  return (await consumer.receive({ timeout: PATIENCE })) ?? expect.fail('No message came.');
}

/** Receives exactly `count` messages, and acknowledges none. */
export async function take<Body>(consumer: Consumer<Body>, count: number): Promise<Message<Body>[]> {
  const taken: Message<Body>[] = [];
  while (taken.length < count) {
    const batch = await consumer.receiveBatch(count - taken.length, { timeout: PATIENCE });
    if (batch.length === 0) expect.fail(`Only ${taken.length} of ${count} messages came: ${labels(taken)}`);
    taken.push(...batch);
  }
  return taken;
}

/** Receives as many messages as `expected` has labels, and compares. */
export async function expectNext<Body>(consumer: Consumer<Body>, expected: string): Promise<Message<Body>[]> {
  const taken = await take(consumer, words(expected).length);
  expect(labels(taken)).toBe(expected);
  return taken;
}

/** Receives and acknowledges until nothing is available. */
export async function drain<Body>(consumer: Consumer<Body>, timeout = 0): Promise<Message<Body>[]> {
  const drained: Message<Body>[] = [];
  for (;;) {
    const batch = await consumer.receiveBatch(1000, { timeout });
    if (batch.length === 0) return drained;
    drained.push(...batch);
    await Promise.all(batch.map((message) => message.ack()));
  }
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const collected: T[] = [];
  for await (const item of items) collected.push(item);
  return collected;
}

/** Repeats `check` until it no longer throws. */
export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: PATIENCE, interval: 2 });
}

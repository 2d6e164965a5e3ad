import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { bodies, drain, range } from '../support/messages.js';
import type { RabbitCluster } from '../support/rabbitmq.js';
import { tempDirectory } from '../support/temp.js';
import { open, plainChannel } from './subject.js';

const TOTAL = 100_000;
const TIMEOUT_MS = 400_000;

/** A bridge in a process of its own. */
class Hop {
  /** Of its store's queue. */
  depth = NaN;
  readonly #args: string[];
  #child;

  constructor(...args: [direction: 'up' | 'down', directory: string, url: string]) {
    this.#args = args;
    this.#child = this.#start();
    onTestFinished(() => this.kill());
  }

  async kill(): Promise<void> {
    if (this.#child.kill('SIGKILL')) await once(this.#child, 'exit');
  }

  async crash(): Promise<void> {
    await this.kill();
    this.#child = this.#start();
  }

  #start() {
    const child = fork(join(import.meta.dirname, 'fixtures/hop.js'), this.#args, { execArgv: [] });
    return child.on('message', (depth: number) => (this.depth = depth));
  }
}

const until = (condition: () => boolean | Promise<boolean>) =>
  vi.waitUntil(condition, { timeout: TIMEOUT_MS, interval: 10 });

/** It leaves node 0 dead, so it comes last. */
export function pipeline(getCluster: () => RabbitCluster): void {
  test(
    '100,000 messages cross the cluster exactly once, while its leader and both bridges are killed',
    { timeout: TIMEOUT_MS },
    async () => {
      const cluster = getCluster();
      const [source, target] = [tempDirectory(), tempDirectory()];
      const filler = await open(source);
      await filler.sendBatch(
        'pipe',
        range(TOTAL).map((body) => ({ body })),
      );
      await filler.close();
      const declarer = await open(cluster.url('', [0]));
      await declarer.consumerOf('pipe');
      await declarer.close();
      expect(await cluster.control(1, 'list_queues', 'name', 'leader')).toMatch(/^pipe\s+node0@/m);

      // One loses its connection along with the leader, and the other only the leader.
      const up = new Hop('up', source, cluster.url('', [0, 1, 2]));
      const down = new Hop('down', target, cluster.url('', [2, 1, 0]));
      const sent = (share: number) => until(() => up.depth <= TOTAL * (1 - share));
      const arrived = (share: number) => until(() => down.depth >= TOTAL * share);
      await Promise.all([
        (async () => {
          await sent(0.15).then(() => up.crash());
          await sent(0.4).then(() => cluster.kill(0));
          expect(up.depth).toBeGreaterThan(0);
          await sent(0.7).then(() => up.crash());
          await sent(1);
        })(),
        (async () => {
          for (const share of [0.1, 0.6]) await arrived(share).then(() => down.crash());
          await arrived(1);
        })(),
      ]);

      // Repeats may still be on their way. What the last bridge holds returns when it dies, so go on until none does.
      const channel = await plainChannel(cluster, 1);
      await up.kill();
      for (let left = 1; left > 0;) {
        await until(async () => (await channel.checkQueue('pipe')).messageCount === 0);
        await down.kill();
        await until(async () => (await channel.checkQueue('pipe')).consumerCount === 0);
        left = (await channel.checkQueue('pipe')).messageCount;
        if (left > 0) await down.crash();
      }
      const received = await drain(await (await open(target)).consumerOf<number>('pipe'));
      expect(received.length).toBe(TOTAL);
      expect(
        bodies(received)
          .sort((a, b) => a - b)
          .join() === range(TOTAL).join(),
      ).toBe(true);
      expect(received.every(({ body, origin }) => origin?.store === filler.storeId && origin.offset === body + 1)).toBe(
        true,
      );
    },
  );
}

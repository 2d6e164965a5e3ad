import { Queue, Worker } from 'bullmq';
import { startRedis } from '../redis-server.js';

export const isTextOnly = true;

const TOKEN = 'bench';

/** Jobs are added in bulk, and a batch of them is fetched and completed all at once. */
export async function open({ directory, traffic, redis }) {
  const server = await startRedis(redis, directory);
  const queue = new Queue('in', { connection: server.address, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker('in', null, { connection: server.address, autorun: false });
  await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

  const receive = async () => {
    const job = await worker.getNextJob(TOKEN, { block: false });
    if (!job) return 0;
    traffic.check(job.data.body, job.data.options?.properties);
    await job.moveToCompleted(undefined, TOKEN, false);
    return 1;
  };

  return {
    sendBatch: (count) => queue.addBulk(traffic.take(count, (data) => ({ name: 'job', data }))),
    receiveBatch: async (max) => (await Promise.all(Array.from({ length: max }, receive))).filter(Boolean).length,
    depth: () => queue.getJobCountByTypes('waiting', 'active'),
    async close() {
      await Promise.all([queue.close(), worker.close()]);
      await server.stop();
    },
  };
}

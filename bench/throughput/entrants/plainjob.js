import path from 'node:path';
import Database from 'better-sqlite3';
import { JobStatus, better, defineQueue } from 'plainjob';

export const isTextOnly = true;

const ignore = () => {};

export function open({ directory, traffic }) {
  const database = new Database(path.join(directory, 'queue.db'));
  const logger = { debug: ignore, info: ignore, warn: console.error, error: console.error };
  const queue = defineQueue({ connection: better(database), logger });
  // After defineQueue, which sets NORMAL.
  database.pragma('synchronous = FULL');

  return {
    sendBatch: (count) =>
      queue.addMany(
        'in',
        traffic.take(count, (message) => message),
      ),
    receiveBatch: database.transaction((max) => {
      for (let count = 0; count < max; count++) {
        const job = queue.getAndMarkJobAsProcessing('in');
        if (job === undefined) return count;
        const { body, options } = JSON.parse(queue.getJobById(job.id).data);
        traffic.check(body, options?.properties);
        queue.markJobAsDone(job.id);
      }
      return max;
    }),
    depth: () => queue.countJobs() - queue.countJobs({ status: JobStatus.Done }),
    close: () => queue.close(),
  };
}

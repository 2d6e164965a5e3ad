import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { openStore } from '../open.js';
import { type Budget, MAX_WORKLOAD_BYTES, type Measurement, RECORD_BYTES, type Workload, measure } from './rounds.js';

// Each takes a path that does not exist yet, and leaves its files there.

const QUEUE = 'bench';

/** The public API with default options. Bodies are random, so that a compressing file system gains nothing. */
export async function measureStore(path: string, workload: Workload, budget: Budget): Promise<Measurement> {
  const { kind, inFlight, bodyBytes } = workload;
  const bodies = Array.from({ length: inFlight }, () => randomBytes(bodyBytes));
  const connection = await openStore(path, {}, { create: true });
  try {
    const send = (): Promise<unknown> => Promise.all(bodies.map((body) => connection.send(QUEUE, body)));
    if (kind === 'send') return await measure(workload, budget, send);
    const consumer = await connection.createSession('client').createConsumer(QUEUE);
    return await measure(workload, budget, async () => {
      await send();
      for (let left = inFlight; left > 0;) {
        const batch = await consumer.receiveBatch(left);
        await batch[batch.length - 1].ack();
        left -= batch.length;
      }
    });
  } finally {
    await connection.close();
  }
}

/** The same bytes and syncs and nothing else, blocking, into a file that need not grow. */
export async function measureDisk(path: string, workload: Workload, budget: Budget): Promise<Measurement> {
  const { kind, inFlight, bodyBytes } = workload;
  const writes = [randomBytes(inFlight * (bodyBytes + RECORD_BYTES))];
  if (kind === 'cycle') writes.push(randomBytes(RECORD_BYTES));
  const fd = fs.openSync(path, 'wx');
  try {
    fs.ftruncateSync(fd, MAX_WORKLOAD_BYTES);
    return await measure(workload, budget, () => {
      for (const bytes of writes) {
        fs.writeFileSync(fd, bytes);
        fs.fdatasyncSync(fd);
      }
    });
  } finally {
    fs.closeSync(fd);
  }
}

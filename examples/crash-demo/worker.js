// Moves messages from 'in' to 'out'. Each batch is one transaction: its acks and its sends happen together or not at all.
import { once } from 'node:events';
import { connect } from 'spoolmq';

// Only the worker that is to be killed is told the total.
const [store, total = Infinity] = process.argv.slice(2);
const batchSize = Math.min(256, Math.ceil(total / 100));

const opening = performance.now();
const connection = await connect(store);
const opened = performance.now();

const session = connection.createSession('transacted');
const consumer = await session.createConsumer('in');
let moved = 0;
for (let batch; (batch = await consumer.receiveBatch(batchSize, { timeout: 0 })).length > 0;) {
  for (const { body, properties } of batch) await session.send('out', body, { properties });
  moved += batch.length;
  if (moved > total * 0.5) process.send({ midway: true });
  // The kill lands wherever it lands. Should it be slow to come, it finds this transaction open.
  if (moved > total * 0.6) await once(process, 'disconnect').then(() => process.exit(1));
  await session.commit();
}
const movingMs = performance.now() - opened;
await connection.close();
process.send({ moved, movingMs, recoveryMs: opened - opening }, () => process.disconnect());

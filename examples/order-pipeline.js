// Orders are charged and then shipped. Each stage takes a message and sends the next in one transaction.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'spoolmq';

const directory = await mkdtemp(join(tmpdir(), 'orders-'));
const connection = await connect(directory, { policies: { orders: { maxDeliveries: 3, redelivery: { delay: 10 } } } });

const orders = [
  { id: 1, customer: 'c-17', total: 40, card: 'busy' },
  { id: 2, customer: 'c-17', total: 15, card: 'good' },
  { id: 2, customer: 'c-17', total: 15, card: 'good' },
  { id: 3, customer: 'c-42', total: 99, card: 'expired' },
  { id: 4, customer: 'c-42', total: 20, card: 'good' },
];
// `dedupId` drops the order that was submitted twice. `group` keeps each customer's orders in sequence.
for (const order of orders) {
  await connection.send('orders', order, { dedupId: `order-${order.id}`, group: order.customer });
}

await connection.listen(
  'orders',
  async ({ body: order, deliveryCount }, tx) => {
    // A throw takes this send back, so no order is shipped unpaid, or twice.
    await tx.send('shipments', { ...order, attempts: deliveryCount });
    if (order.card === 'expired') throw new Error('The card has expired');
    if (order.card === 'busy' && deliveryCount === 1) throw new Error('The bank did not answer');
  },
  { concurrency: 4, onError: (error, { body }) => console.error(`order ${body.id} failed: ${error.message}`) },
);

const session = connection.createSession('individual');
const shipments = await session.createConsumer('shipments');
for (let i = 0; i < 3; i++) {
  const message = await shipments.receive();
  console.log(`shipped order ${message.body.id} to ${message.body.customer}, paid at attempt ${message.body.attempts}`);
  await message.ack();
}

for await (const { body, properties } of session.browse('DLQ.orders')) {
  console.log(`gave up on order ${body.id} after ${properties.deadLetterDeliveries}: ${properties.deadLetterReason}`);
}

await connection.close();
await rm(directory, { recursive: true });

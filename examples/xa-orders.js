// Each order becomes a row in PostgreSQL and an invoice on a queue: both or neither, whenever this program is killed.
//
//   DATABASE_URL=postgres://localhost/shop node examples/xa-orders.js ./data [--two-phase]
import pg from 'pg';
import { connect } from 'spoolmq';
import { TransactionManager, postgres } from 'spoolmq/xa';

const [directory, way] = process.argv.slice(2);
if (!directory || !process.env.DATABASE_URL) {
  console.error('Usage: DATABASE_URL=postgres://HOST/DATABASE node examples/xa-orders.js DIRECTORY [--two-phase]');
  process.exit(2);
}

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await pool.query('CREATE TABLE IF NOT EXISTS xa_orders (item text, quantity integer CHECK (quantity > 0))');
const connection = await connect(directory, { policies: { orders: { maxDeliveries: 2 } } });

// By the time this resolves, whatever the last run left in doubt has been settled.
const manager = await TransactionManager.open(connection, { db: postgres(pool, { twoPhase: way === '--two-phase' }) });

await connection.sendBatch('orders', [
  { body: { item: 'tea', quantity: 2 } },
  { body: { item: 'cocoa', quantity: 0 } },
  { body: { item: 'coffee', quantity: 1 } },
]);

await manager.listen(
  'orders',
  async ({ body: order }, tx, { db }) => {
    await tx.send('invoices', `${order.quantity} × ${order.item}`);
    // The cocoa fails here, which takes its invoice back.
    await db.query('INSERT INTO xa_orders VALUES ($1, $2)', [order.item, order.quantity]);
  },
  { concurrency: 4, onError: (error, { body }) => console.error(`${body.item} failed: ${error.message}`) },
);

const session = connection.createSession('auto');
const invoices = await session.createConsumer('invoices');
const failures = await session.createConsumer('DLQ.orders');
for (let i = 0; i < 2; i++) console.log(`invoice: ${(await invoices.receive()).body}`);
console.log(`dead letter: ${(await failures.receive()).body.item}`);

const { rows } = await pool.query('SELECT item FROM xa_orders ORDER BY item');
console.log(`rows: ${rows.map(({ item }) => item).join(', ')}`);

await manager.close();
await connection.close();
await pool.end();

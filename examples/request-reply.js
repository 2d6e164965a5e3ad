// A service answers questions about prices. Each caller gets its own reply, in whatever order they are ready.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'spoolmq';

const directory = await mkdtemp(join(tmpdir(), 'prices-'));
const prices = new Map([
  ['tea', 3],
  ['coffee', 4],
]);

const service = await connect(directory);
const listener = await service.listen(
  'prices',
  // A throw would only have the request redelivered, so bad news is a reply too.
  ({ body: item, replyTo, correlationId }, tx) => tx.send(replyTo, prices.get(item) ?? null, { correlationId }),
  { concurrency: 8 },
);

const caller = await connect(directory);
const items = ['tea', 'coffee', 'cocoa'];
const replies = await Promise.all(items.map((item) => caller.request('prices', item, { timeout: 30_000 })));
items.forEach((item, i) => console.log(`${item}: ${replies[i].body ?? 'not sold here'}`));

// With a `ttl`, a request that nobody answers does not outlive its caller's patience.
await listener.close();
await caller.request('prices', 'tea', { timeout: 100, ttl: 100 }).catch((error) => console.log(error.code));

await caller.close();
await service.close();
await rm(directory, { recursive: true });

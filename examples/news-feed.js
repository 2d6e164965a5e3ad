// A durable subscriber reads two genres of news, and misses nothing that is published while it is away.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect, topic } from 'spoolmq';

const directory = await mkdtemp(join(tmpdir(), 'news-'));

async function publish(...stories) {
  const connection = await connect(directory);
  for (const [region, genre, headline] of stories) {
    await connection.send(topic(`news.${region}`), headline, { properties: { genre } });
  }
  await connection.close();
}

async function read() {
  const connection = await connect(directory, { clientId: 'reader' });
  const session = connection.createSession('client');
  const feed = await session.createConsumer(topic('news.*'), {
    subscription: 'morning',
    selector: "genre IN ('science', 'music')",
  });
  const stories = await feed.receiveBatch(100, { timeout: 0 });
  console.log(`${stories.length} new`);
  for (const { destination, properties, body } of stories)
    console.log(`  ${destination.name} [${properties.genre}] ${body}`);
  // In 'client' mode this acknowledges them all.
  await stories.at(-1)?.ack();
  await connection.close();
}

// The first visit makes the subscription. Between the calls below, the store is closed.
await read();
await publish(
  ['europe', 'science', 'A comet is visible at dawn'],
  ['europe', 'sport', 'The final goes to penalties'],
  ['asia', 'music', 'The festival adds a third day'],
);
await read();
await publish(['africa', 'science', 'The new telescope sees first light']);
await read();

await rm(directory, { recursive: true });

import path from 'node:path';
import amqplib from 'amqplib';
import { loadSpoolmq } from '../harness/index.js';

const BODY = Buffer.alloc(256, 'x');
const QUEUE = 'bench';
const WIDTH = 256;

const ENTRANTS = {
  async amqplib(url) {
    const model = await amqplib.connect(url, { noDelay: true });
    const channel = await model.createConfirmChannel();
    const send = () =>
      new Promise((resolve, reject) => {
        channel.sendToQueue(QUEUE, BODY, { persistent: true, mandatory: true }, (nack) =>
          nack ? reject(nack) : resolve(),
        );
      });
    let consumer;
    const consume = async (_, onMessage) => {
      await channel.prefetch(2 * WIDTH);
      consumer = await channel.consume(QUEUE, (message) => {
        onMessage(message.content);
        channel.ack(message);
      });
    };
    const close = async () => {
      // Without the cancel, the broker drops the acks that it has put aside.
      if (consumer !== undefined) await channel.cancel(consumer.consumerTag);
      await channel.close();
      await model.close();
    };
    return { send, consume, close };
  },

  async spoolmq(url) {
    const connection = await (await loadSpoolmq()).connect(url);
    const consume = async ({ mode, width }, onMessage) => {
      const listener = ({ body }) => void onMessage(body);
      if (mode === undefined) await connection.listen(QUEUE, listener, { concurrency: width });
      else (await connection.createSession(mode).createConsumer(QUEUE)).setListener(listener);
    };
    return { send: () => connection.send(QUEUE, BODY), consume, close: () => connection.close() };
  },
};

/** Messages a second, for an entrant on a new quorum queue. */
export function contest({ entrant, workload, url, count }) {
  return withQueue(url, async (depth) => {
    const client = await ENTRANTS[entrant](url);
    const isSend = workload.kind === 'send';
    // The backlog to be received, or a warm-up.
    await repeat(count, isSend ? workload.width : WIDTH, client.send);
    const began = performance.now();
    if (isSend) await repeat(count, workload.width, client.send);
    else await receive(client, workload, count);
    await client.close();
    const rate = (1000 * count) / (performance.now() - began);
    check(await depth(), isSend ? 2 * count : 0);
    return rate;
  });
}

/** Messages a second, for a bridge that moves a backlog. Each end is 'store' or 'cluster'. */
export function bridged({ ends, url, count, directory }) {
  return withQueue(url, async () => {
    const [{ connect }, { bridge }] = [await loadSpoolmq(), await loadSpoolmq('bridge/index.js')];
    const open = (end, name) => connect(end === 'store' ? path.join(directory, name) : url);
    const [feeder, source, target] = [
      await open('store', 'feeder'),
      await open(ends[0], 'a'),
      await open(ends[1], 'b'),
    ];
    const move = async (from, to) => {
      const running = await bridge({ connection: from, from: QUEUE }, { connection: to });
      while (running.forwarded < count) await new Promise((resolve) => setTimeout(resolve, 2));
      await running.close();
      check(running.forwarded, count);
    };
    await repeat(count, WIDTH, () => feeder.send(QUEUE, BODY));
    await move(feeder, source);
    const began = performance.now();
    await move(source, target);
    const rate = (1000 * count) / (performance.now() - began);
    await Promise.all([feeder, source, target].map((connection) => connection.close()));
    return rate;
  });
}

/** Both entrants get the queue as spoolmq declares it. */
async function withQueue(url, use) {
  const declarer = await (await loadSpoolmq()).connect(url);
  await declarer.createSession('auto').createConsumer(QUEUE);
  await declarer.close();
  const model = await amqplib.connect(url, { noDelay: true });
  const channel = await model.createChannel();
  const result = await use(async () => (await channel.checkQueue(QUEUE)).messageCount);
  await channel.deleteQueue(QUEUE);
  await model.close();
  return result;
}

function repeat(count, width, send) {
  const lane = async () => {
    while (count-- > 0) await send();
  };
  return Promise.all(Array.from({ length: width }, lane));
}

function receive(client, workload, count) {
  return new Promise((resolve, reject) => {
    const onMessage = (body) => {
      if (body.length !== BODY.length) reject(new Error(`A body came back with ${body.length} bytes.`));
      if (--count === 0) resolve();
    };
    client.consume(workload, onMessage).catch(reject);
  });
}

function check(actual, expected) {
  if (actual !== expected) throw new Error(`Counted ${actual} messages where there should be ${expected}.`);
}

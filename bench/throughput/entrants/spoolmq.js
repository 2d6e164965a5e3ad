import { loadSpoolmq } from '../../harness/child.js';

const { connect } = await loadSpoolmq();

export async function open({ directory, traffic, workload }) {
  const connection = await connect(directory, workload.options);
  connection.on('warning', (warning) => console.error(warning));
  const check = traffic.hasProperties
    ? (message) => traffic.check(message.body, message.properties)
    : (message) => traffic.check(message.body);
  const entry = traffic.hasProperties
    ? ({ body, options }) => ({ body, properties: options.properties })
    : ({ body }) => ({ body });
  const depth = async (queue = 'in') =>
    (await connection.admin.stats()).queues.find(({ name }) => name === queue)?.depth ?? 0;
  const session = connection.createSession('transacted');
  let batches;

  return {
    depth,
    close: () => connection.close(),
    sendBatch: (count) => connection.sendBatch('in', traffic.take(count, entry)),

    async receiveBatch(max) {
      batches ??= await session.createConsumer('in');
      const messages = await batches.receiveBatch(max, { timeout: 0 });
      for (const message of messages) check(message);
      await session.commit();
      return messages.length;
    },

    async calls() {
      const consumer = workload.kind === 'cycle' && (await connection.createSession('individual').createConsumer('in'));
      return {
        send() {
          const { body, options } = traffic.next();
          return connection.send('in', body, options);
        },
        receive: () => consumer.receive(),
        ack(message) {
          check(message);
          return message.ack();
        },
      };
    },

    async relay(count, concurrency) {
      let listening;
      await new Promise((resolve, reject) => {
        const handler = async (message, tx) => {
          check(message);
          if (traffic.received === count) resolve();
          await tx.send('out', message.body);
        };
        listening = connection.listen('in', handler, { concurrency, onError: reject });
        listening.catch(reject);
      });
      await (await listening).close();
      return depth('out');
    },
  };
}

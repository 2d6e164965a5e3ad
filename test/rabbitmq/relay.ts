import { once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { CREDENTIALS } from '../support/rabbitmq.js';

/** A TCP relay to a node, which stands for the network in between. It lasts for the length of the test. */
export async function relayTo(port: number) {
  const sockets = new Set<Socket>();
  let state: 'up' | 'deaf' | 'down' = 'up';
  const server = createServer({ noDelay: true }, (client) => {
    if (state === 'down') return void client.destroy();
    const node = connect({ port, host: '127.0.0.1', noDelay: true });
    client.pipe(node);
    node.on('data', (chunk) => state === 'up' && client.write(chunk));
    for (const socket of [client, node]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => [client, node].forEach((end) => end.destroy()));
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const cut = () => {
    state = 'down';
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => (cut(), void server.close()));
  return {
    host,
    url: (query = '') => `amqp://${CREDENTIALS}@${host}${query && `?${query}`}`,
    cut,
    /** The node still hears the client, and its answers are lost. */
    deafen: () => void (state = 'deaf'),
    mend: () => void (state = 'up'),
  };
}

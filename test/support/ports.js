import { once } from 'node:events';
import { createServer } from 'node:net';

/** Below the range of outgoing connections, one of which could take the port while its server is down. */
export async function freePort() {
  for (;;) {
    const probe = createServer().listen(10_000 + Math.floor(Math.random() * 15_000), '127.0.0.1');
    try {
      await once(probe, 'listening');
    } catch (error) {
      if (error.code === 'EADDRINUSE') continue;
      throw error;
    }
    const { port } = probe.address();
    await once(probe.close(), 'close');
    return port;
  }
}

import { once } from 'node:events';
import { type Server, createServer } from 'node:net';
import { SpoolError, describeThrown } from '../model/errors.js';

/** Throws unless all of `ports` can be listened on together. It leaves them free. */
export async function checkPorts(address: string, ports: readonly number[]): Promise<void> {
  const probes: Server[] = [];
  try {
    for (const port of ports) probes.push(await listen(address, port));
  } finally {
    await Promise.all(probes.map((probe) => once(probe.close(), 'close')));
  }
}

async function listen(address: string, port: number): Promise<Server> {
  const probe = createServer((socket) => socket.destroy());
  try {
    await once(probe.listen(port, address), 'listening');
    return probe;
  } catch (cause) {
    const code = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE' ? 'CONFLICT' : 'INVALID_ARGUMENT';
    throw new SpoolError(code, `Cannot listen on port ${port} of ${address}: ${describeThrown(cause)}.`, { cause });
  }
}

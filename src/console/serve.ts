import { once } from 'node:events';
import { type Server, createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { type AddressInfo, type Socket, isIP } from 'node:net';
import type { TlsOptions } from 'node:tls';
import type { Connection } from '../client/types.js';
import { SpoolError, describeThrown } from '../model/errors.js';
import { type ConsoleHandler, createConsole } from './handler.js';
import { type ServeConsoleOptions, checkServeOptions } from './options.js';

export interface ConsoleServer extends AsyncDisposable {
  readonly port: number;
  /** Drops the requests under way. The connection stays open. */
  close(): Promise<void>;
}

const DEFAULT_PORT = 8161;
const LOOPBACK = /^(localhost|::1|127(\.\d+){3})$/i;

/** Serves the console, /metrics and /healthz on a port of their own. */
export async function serveConsole(connection: Connection, options: ServeConsoleOptions = {}): Promise<ConsoleServer> {
  checkServeOptions(options);
  const { port = DEFAULT_PORT, host = '127.0.0.1', tls, allowedHosts = [], ...rest } = options;
  if (rest.admin && !LOOPBACK.test(host)) {
    throw new SpoolError(
      'INVALID_ARGUMENT',
      `With admin and the host ${host}, anyone on the network could purge queues. Use authenticate, or a loopback host.`,
    );
  }
  const handler = createConsole(connection, {
    ...rest,
    allowedHosts: isIP(host) === 0 ? [...allowedHosts, host] : allowedHosts,
  });
  const server = tls === undefined ? createServer(handler) : secureServer(tls, handler);
  // closeAllConnections would miss those that have not finished their TLS handshake.
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    const code = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE' ? 'CONFLICT' : 'INVALID_ARGUMENT';
    throw new SpoolError(code, `The console cannot listen on ${host}:${port}: ${describeThrown(cause)}`, { cause });
  }
  server.on('error', (error) => connection.emit('warning', error));
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closed ??= new Promise((resolve) => {
      server.close(() => resolve());
      for (const socket of sockets) socket.destroy();
    }));
  return { port: (server.address() as AddressInfo).port, close, [Symbol.asyncDispose]: close };
}

function secureServer(tls: TlsOptions, handler: ConsoleHandler): Server {
  // Node would listen without them, and fail every handshake.
  if (!(tls?.pfx ?? tls?.SNICallback ?? (tls?.key && tls.cert))) {
    throw new SpoolError('INVALID_ARGUMENT', 'tls needs a key and a cert.');
  }
  try {
    return createSecureServer(tls, handler);
  } catch (cause) {
    const message = `The key and cert of tls cannot be used. Give their PEM text, not paths: ${describeThrown(cause)}`;
    throw new SpoolError('INVALID_ARGUMENT', message, { cause });
  }
}

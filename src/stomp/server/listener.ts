import { once } from 'node:events';
import { type AddressInfo, type Server, type Socket, createServer } from 'node:net';
import { type SecureContext, TLSSocket } from 'node:tls';
import { SpoolError, describeThrown, ignore } from '../../model/errors.js';
import { Channel } from '../channel.js';
import type { Hub } from './hub.js';
import { createUpgrader } from './websocket.js';

/** No command of STOMP begins with it. */
const G_OF_GET = 0x47;
/** So many sockets past the limit are still accepted, to be told why they are refused. */
const SPARE_SOCKETS = 64;
const KEEP_ALIVE_MS = 30_000;
const BACKLOG = 4096;

export interface ListenerSettings {
  readonly port: number;
  readonly address: string;
  readonly tls: SecureContext | undefined;
  readonly origins: readonly string[] | undefined;
}

/** One port for STOMP over TCP and over WebSocket, which it tells apart by the first byte. */
export class Listener {
  readonly #hub: Hub;
  readonly #settings: ListenerSettings;
  readonly #server: Server;
  readonly #upgrade: ReturnType<typeof createUpgrader>;
  /** Those that the hub does not have yet. */
  readonly #arriving: Set<Socket> = new Set();

  constructor(hub: Hub, settings: ListenerSettings) {
    const { limits } = hub.settings;
    const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
    this.#hub = hub;
    this.#settings = settings;
    this.#upgrade = createUpgrader(limits, settings.origins);
    this.#server = createServer(options, (socket) => this.#arrive(socket));
    this.#server.maxConnections = limits.connections + SPARE_SOCKETS;
  }

  /** Resolves with the port. */
  async listen(): Promise<number> {
    const { port, address } = this.#settings;
    try {
      await once(this.#server.listen({ port, host: address, backlog: BACKLOG }), 'listening');
    } catch (cause) {
      const isTaken = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
      const message = `Cannot listen on port ${port} of ${address}: ${describeThrown(cause)}.`;
      throw new SpoolError(isTaken ? 'CONFLICT' : 'INVALID_ARGUMENT', message, { cause });
    }
    // A failed accept, as when descriptors run out, costs that one client.
    this.#server.on('error', ignore);
    return (this.#server.address() as AddressInfo).port;
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#arriving) socket.destroy();
  }

  #arrive(raw: Socket): void {
    const { tls } = this.#settings;
    const socket = tls ? new TLSSocket(raw.on('error', ignore), { isServer: true, secureContext: tls }) : raw;
    const { connectTimeout } = this.#hub.settings.limits;
    const deadline = performance.now() + connectTimeout;
    const drop = (): unknown => socket.destroy();
    const timer = setTimeout(drop, connectTimeout);
    const leave = (): void => {
      clearTimeout(timer);
      this.#arriving.delete(socket);
    };
    const handOver = (channel: Channel): void => {
      leave();
      this.#hub.accept(channel, deadline - performance.now());
    };
    this.#arriving.add(socket);
    socket.on('error', drop).on('end', drop).on('close', leave);
    socket.once('data', (first: Buffer) => {
      socket.off('end', drop).pause().unshift(first);
      if (first[0] === G_OF_GET) this.#upgrade(socket, handOver);
      else handOver(new Channel(socket));
    });
  }
}

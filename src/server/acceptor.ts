import { type Server, type Socket, createServer } from 'node:net';
import { createServer as createSecureServer } from 'node:tls';
import { ignore } from '../model/errors.js';
import { listen } from '../platform/listen.js';
import { clearTimeout, performance, setTimeout } from '../util/timers.js';
import { Channel } from './channel.js';
import type { AcceptorSettings } from './options.js';
import { createUpgrader } from './websocket.js';

/** A protocol on this port must not begin with this byte. */
const G_OF_GET = 0x47;
/** This many sockets past the limit are still accepted, so that their clients get an error. */
const SPARE_SOCKETS = 64;
const KEEP_ALIVE_MS = 30_000;
const BACKLOG = 4096;

/** Takes a new connection. `timeoutMs` is what is left of its `connectTimeout`. */
type OnChannel = (channel: Channel, timeoutMs: number) => void;

/** A connection that has not been handed over yet. */
interface Arrival {
  /** The TCP socket, which lies under that of TLS if there is one. */
  readonly raw: Socket;
  readonly timer: NodeJS.Timeout;
  readonly deadline: number;
}

/** Listens on one port for plain TCP and for WebSocket clients. The first byte shows which a client is. */
export class Acceptor {
  readonly #onChannel: OnChannel;
  readonly #settings: AcceptorSettings;
  readonly #server: Server;
  readonly #upgrade: ReturnType<typeof createUpgrader>;
  /** By their endpoints, since Node shows no other link from a TLS socket to its TCP socket. */
  readonly #arriving: Map<string, Arrival> = new Map();

  constructor(settings: AcceptorSettings, subprotocols: readonly string[], onChannel: OnChannel) {
    const options = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
    this.#onChannel = onChannel;
    this.#settings = settings;
    this.#upgrade = createUpgrader(settings, subprotocols);
    const admit = (socket: Socket): void => this.#admit(socket);
    this.#server =
      settings.tls === undefined
        ? createServer(options, admit)
        : createSecureServer({ ...options, ...settings.tls }, admit).on('tlsClientError', (_error, socket) =>
            socket.destroy(),
          );
    this.#server.prependListener('connection', (raw) => this.#arrive(raw));
    this.#server.maxConnections = settings.limits.connections + SPARE_SOCKETS;
  }

  /** Resolves with the port. */
  async listen(): Promise<number> {
    const { port, address } = this.#settings;
    const bound = await listen(this.#server, { port, host: address, backlog: BACKLOG });
    // A failed accept, as when descriptors run out, costs that one client.
    this.#server.on('error', ignore);
    return bound;
  }

  close(): void {
    this.#server.close();
    for (const { raw } of this.#arriving.values()) raw.destroy();
  }

  /** Starts the `connectTimeout`, which includes the TLS handshake. */
  #arrive(raw: Socket): void {
    const { connectTimeout } = this.#settings.limits;
    const key = endpointsOf(raw);
    const timer = setTimeout(() => raw.destroy(), connectTimeout);
    const arrival = { raw, timer, deadline: performance.now() + connectTimeout };
    this.#arriving.set(key, arrival);
    raw.on('error', ignore).on('close', () => this.#forget(key, arrival));
  }

  /** Requires: TLS, if there is any, has accepted the client. */
  #admit(socket: Socket): void {
    const key = endpointsOf(socket);
    const arrival = this.#arriving.get(key);
    const drop = (): unknown => socket.destroy();
    // This handler is never removed: Node reports too many renegotiations as an error, and leaves the socket open.
    socket.on('error', drop);
    if (arrival === undefined) return void drop();
    const handOver = (channel: Channel): void => {
      this.#forget(key, arrival);
      this.#onChannel(channel, arrival.deadline - performance.now());
    };
    socket.once('data', (first: Buffer) => {
      // From its first byte on, a client that hangs up is still answered.
      socket.allowHalfOpen = true;
      socket.pause().unshift(first);
      if (first[0] === G_OF_GET) this.#upgrade(socket, handOver);
      else handOver(new Channel(socket));
    });
  }

  #forget(key: string, arrival: Arrival): void {
    clearTimeout(arrival.timer);
    if (this.#arriving.get(key) === arrival) this.#arriving.delete(key);
  }
}

function endpointsOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${remoteAddress} ${remotePort}`;
}

/**
 * Serve a store to other machines over STOMP.
 *
 * @module
 */
import { ClientConnection } from '../client/connection.js';
import type { Connection } from '../client/types.js';
import { type SpoolError, ignore } from '../model/errors.js';
import { ConnectionManager } from '../server/connection-manager.js';
import { Acceptor } from '../server/acceptor.js';
import { type ServeOptions, resolveOptions } from '../server/options.js';
import { stompWithRpc } from './rpc/server/handshake.js';
import { SUBPROTOCOLS } from './stomp/frame.js';

export type { Limits } from '../server/limits.js';
export type { ServeOptions } from '../server/options.js';
export { hashPassword } from '../server/passwords.js';
export type { Grant } from '../server/acl.js';
export type { User } from '../server/users.js';

/** A running STOMP server. */
export interface Server extends AsyncDisposable {
  /** The port that the server listens on. */
  readonly port: number;
  /**
   * Stops deliveries, waits up to `limits.drainTimeout` for acknowledgements, answers the calls in progress, and
   * disconnects the clients.
   */
  close(): Promise<void>;
}

/**
 * Serves the store of `connection` over STOMP, on TCP and WebSocket. The store stays open until both the server and the
 * connection are closed.
 */
export async function serve(connection: Connection, options: ServeOptions = {}): Promise<Server> {
  const siblings = ClientConnection.siblingFactory(connection);
  const settings = await resolveOptions(options, siblings.maxMessageBytes);
  const provider = await siblings.open();
  const connections = new ConnectionManager(provider, settings, stompWithRpc());
  const acceptor = new Acceptor(settings, SUBPROTOCOLS, (channel, timeoutMs) => connections.accept(channel, timeoutMs));
  const close = (): Promise<void> => {
    acceptor.close();
    return connections.close();
  };
  try {
    const port = await acceptor.listen();
    const stop = (failure: SpoolError): void => {
      acceptor.close();
      connections.abort(failure);
    };
    provider.watch({ warning: ignore, error: stop });
    return { port, close, [Symbol.asyncDispose]: close };
  } catch (error) {
    await connections.close();
    throw error;
  }
}

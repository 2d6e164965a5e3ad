import { setTimeout as sleep } from 'node:timers/promises';
import { SpoolError, ignore } from '../model/errors.js';
import type { Identity, Provider } from '../model/provider.js';
import { performance } from '../util/timers.js';
import { Acl } from './acl.js';
import type { Channel } from './channel.js';
import { HEAP_WEIGHT, MemoryAccount, MemoryPool } from './memory-pool.js';
import type { ServerSettings } from './options.js';
import { type ProtocolHandler, ServerConnection } from './server-connection.js';
import { ServerSession } from './server-session.js';

const DRAIN_CHECK_MS = 5;
/** What `memoryBytes` counts for a connection that holds nothing. */
const CONNECTION_WEIGHT = HEAP_WEIGHT * 8192;

export interface Login extends Identity {
  readonly user: string | undefined;
  readonly password: string;
}

/** The caller must close the provider of the session that it gets. */
export type LogIn = (login: Login) => Promise<ServerSession>;
export type Protocol = (connection: ServerConnection, logIn: LogIn, settings: ServerSettings) => ProtocolHandler;

/** The connections of one server. Each client that logs in gets a sibling of `provider`, which is closed last. */
export class ConnectionManager {
  readonly #provider: Provider;
  readonly #settings: ServerSettings;
  readonly #protocol: Protocol;
  readonly #memory: MemoryPool;
  readonly #connections: Set<ServerConnection> = new Set();
  readonly #byResumeKey: Map<string, ServerConnection> = new Map();
  #closed: Promise<void> | undefined = undefined;

  constructor(provider: Provider, settings: ServerSettings, protocol: Protocol) {
    this.#provider = provider;
    this.#settings = settings;
    this.#protocol = protocol;
    this.#memory = new MemoryPool(settings.limits.memoryBytes);
  }

  get isClosing(): boolean {
    return this.#closed !== undefined;
  }

  /** `timeoutMs` is the time that the client has left to log in. */
  accept(channel: Channel, timeoutMs: number): void {
    if (this.isClosing) return void channel.socket.destroy();
    const limit = this.#settings.limits.connections;
    const memory = new MemoryAccount(this.#memory);
    const connection = new ServerConnection(channel, memory, timeoutMs, (created) =>
      this.#protocol(created, (login) => this.#logIn(created, login), this.#settings),
    );
    if (this.#connections.size >= limit) {
      return void connection.fail(new SpoolError('BUSY', `The broker has reached its limit of ${limit} connections.`));
    }
    if (!memory.hasRoom(CONNECTION_WEIGHT)) return void connection.fail(memory.refusal('a new connection', 0));
    memory.add(CONNECTION_WEIGHT);
    this.#connections.add(connection);
    void connection.gone.then(() => this.#connections.delete(connection));
  }

  /** Gives clients a while to acknowledge their messages, answers the frames in progress, and hangs up. Never rejects. */
  close(): Promise<void> {
    const reason = new SpoolError('CLOSED', 'The broker is closing.');
    return (this.#closed ??= this.#close(reason, this.#settings.limits.drainTimeout));
  }

  /** `close` without the wait for acknowledgements, for a store that has stopped. */
  abort(reason: SpoolError): void {
    this.#closed ??= this.#close(reason, 0);
  }

  async #logIn(connection: ServerConnection, login: Login): Promise<ServerSession> {
    const { clientId, idPrefix, resumeKey } = login;
    const acl = await this.#authenticate(login);
    if (resumeKey !== undefined) {
      // An earlier connection with the same secret is broken, and is ended first.
      const byKey = this.#byResumeKey;
      await byKey.get(resumeKey)?.fail(new SpoolError('DISCONNECTED', 'The client has connected again.'));
      byKey.set(resumeKey, connection);
      void connection.gone.then(() => byKey.get(resumeKey) === connection && byKey.delete(resumeKey));
    }
    const provider = await this.#provider.sibling({ clientId, idPrefix, resumeKey });
    return new ServerSession(provider, connection, acl, clientId, this.#settings);
  }

  async #authenticate({ user, password }: Login): Promise<Acl> {
    const { users } = this.#settings;
    if (users === undefined) return Acl.ALL;
    if (user === undefined) throw new SpoolError('UNAUTHORIZED', 'This broker needs a user and a password.');
    const acl = await users.authenticate(user, password);
    if (acl === undefined) throw new SpoolError('UNAUTHORIZED', 'The user or the password is wrong.');
    return acl;
  }

  async #close(reason: SpoolError, graceMs: number): Promise<void> {
    for (const connection of this.#connections) connection.isDraining = true;
    const deadline = performance.now() + graceMs;
    const isAnyHolding = (): boolean => [...this.#connections].some((connection) => connection.isHolding);
    while (performance.now() < deadline && isAnyHolding()) await sleep(DRAIN_CHECK_MS);
    await Promise.all([...this.#connections].map((connection) => connection.dismiss(reason)));
    await this.#provider.close().catch(ignore);
  }
}

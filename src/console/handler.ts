import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Connection } from '../client/types.js';
import { invalid } from '../model/checks.js';
import { SpoolError, describeThrown } from '../model/errors.js';
import { type Endpoint, createApi } from './api.js';
import { AccessControl } from './access-control.js';
import { Monitor } from './monitor.js';
import { type ConsoleOptions, checkConsoleOptions } from './options.js';
import { HttpError, type Reply, failure, json, send } from './reply.js';

/** An HTTP request handler. For a path that is not the console's, it calls `next`, or answers 404 without one. */
export type ConsoleHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

const MAX_OPEN_REQUESTS = 256;
const READ_METHODS = ['GET', 'HEAD'];

/**
 * Creates a request handler for the console, `/metrics` and `/healthz`, to mount in your own HTTP server. It does no
 * work between requests, and needs no closing.
 */
export function createConsole(connection: Connection, options: ConsoleOptions = {}): ConsoleHandler {
  if (typeof connection?.admin?.stats !== 'function')
    throw invalid('The connection', 'the result of connect()', connection);
  checkConsoleOptions(options);
  const prefix = new URL(options.prefix ?? '', 'http://localhost').pathname.replace(/\/$/, '');
  const app = new ConsoleApp(connection, options);
  return (request, response, next) => {
    const [, full, query] = /^([^?]*)(.*)$/s.exec(request.url ?? '') as RegExpExecArray;
    const path = `${full}/`.startsWith(`${prefix}/`) ? full.slice(prefix.length) || '/' : '';
    if (!app.has(path) && typeof next === 'function') return next();
    void app.answer(request, path, new URLSearchParams(query)).then((reply) => send(response, reply));
  };
}

class ConsoleApp {
  readonly #connection: Connection;
  readonly #access: AccessControl;
  readonly #monitor: Monitor;
  readonly #api: Map<string, Endpoint>;
  #open: number = 0;

  constructor(connection: Connection, options: ConsoleOptions) {
    this.#connection = connection;
    this.#access = new AccessControl(options);
    this.#monitor = new Monitor(connection);
    this.#api = createApi(connection, this.#monitor);
  }

  has(path: string): boolean {
    return path === '/' || path === '/metrics' || path === '/healthz' || this.#api.has(path);
  }

  /** Never rejects. */
  async answer(request: IncomingMessage, path: string, query: URLSearchParams): Promise<Reply> {
    try {
      if (!this.has(path)) throw new SpoolError('NOT_FOUND', 'The console has /, /metrics and /healthz.');
      const methods = this.#api.get(path)?.isWrite ? ['POST'] : READ_METHODS;
      if (!methods.includes(request.method ?? '')) {
        throw new HttpError(405, 'INVALID_ARGUMENT', `Use ${methods[0]} here.`, { allow: methods.join(', ') });
      }
      return await (path === '/healthz' ? this.#health() : this.#guarded(request, path, query));
    } catch (cause) {
      if (cause instanceof SpoolError) {
        const isForReader = path === '/' && request.headers.accept?.includes('text/html');
        return isForReader ? (await import('./page.js')).refusalPage(failure(cause), cause.message) : failure(cause);
      }
      this.#connection.emit('warning', new Error(`The console failed: ${describeThrown(cause)}`, { cause }));
      return json({ code: 'INTERNAL', message: 'The console failed. The connection has had a warning of why.' }, 500);
    }
  }

  /** Probes have no password and any host name, so they learn no more than a code. */
  async #health(): Promise<Reply> {
    try {
      await this.#monitor.checkHealth();
      return json({ status: 'ok' });
    } catch (error) {
      return json({ status: 'failed', code: (error as SpoolError).code }, 503);
    }
  }

  async #guarded(request: IncomingMessage, path: string, query: URLSearchParams): Promise<Reply> {
    const endpoint = this.#api.get(path);
    this.#access.checkHost(request);
    if (endpoint !== undefined) this.#access.checkSameOrigin(request);
    if (this.#open >= MAX_OPEN_REQUESTS)
      throw new SpoolError('BUSY', `${MAX_OPEN_REQUESTS} requests are open already.`);
    this.#open++;
    try {
      const rights = await this.#access.identify(request);
      if (endpoint !== undefined) return await endpoint.answer(query, rights, request);
      if (path === '/') return (await import('./page.js')).PAGE;
      const { renderMetrics } = await import('./metrics.js');
      return await renderMetrics(await this.#monitor.stats().catch(() => undefined));
    } finally {
      this.#open--;
    }
  }
}

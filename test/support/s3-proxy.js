import { once } from 'node:events';
import { Agent, createServer, request as forward } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

/** Stands between a client and an S3 server on loopback. It can delay each request, and make any of them fail. */
export class S3Proxy {
  endpoint;
  delayMs = 0;
  requests = 0;
  /** Gets each request and its response. It may return `{ status, code }` or `{ status, headers, body }` to answer it, 'drop' to cut it off, or 'lose-reply'. */
  hook = undefined;
  #server;
  #agent = new Agent({ keepAlive: true });

  static async start(targetPort) {
    const proxy = new S3Proxy();
    proxy.#server = createServer((request, response) => void proxy.#handle(targetPort, request, response));
    await once(proxy.#server.listen(0, '127.0.0.1'), 'listening');
    proxy.endpoint = `http://127.0.0.1:${proxy.#server.address().port}`;
    return proxy;
  }

  async stop() {
    this.#server.closeAllConnections();
    this.#agent.destroy();
    await once(this.#server.close(), 'close');
  }

  async #handle(port, request, response) {
    this.requests++;
    const mishap = this.hook?.(request, response);
    if (mishap === 'drop') return response.destroy();
    if (typeof mishap === 'object') {
      const body =
        mishap.body ?? `<Error><Code>${mishap.code}</Code><Message>${request.headers.authorization}</Message></Error>`;
      return request.resume().on('end', () => response.writeHead(mishap.status, mishap.headers).end(body));
    }
    if (this.delayMs > 0) await sleep(this.delayMs);
    const { method, url: path, headers } = request;
    const upstream = forward({ host: '127.0.0.1', port, method, path, headers, agent: this.#agent }, (reply) => {
      if (mishap === 'lose-reply') return reply.resume().on('end', () => response.destroy());
      reply.on('error', () => response.destroy()).pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    response.on('close', () => response.writableFinished || upstream.destroy());
    request.pipe(upstream.on('error', () => response.destroy()));
  }
}

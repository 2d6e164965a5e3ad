import { DONE, Deferred } from '../../../util/deferred.js';
import { type ErrorCode, SpoolError, describeThrown, hasCode, ignore } from '../../../model/errors.js';
import type { Watcher } from '../../../model/provider.js';
import type { Platform } from '../../../platform/platform.js';
import { Interruption } from './rpc-connection.js';
import type { Transport } from './remote-provider.js';

const FIRST_RETRY_MS = 10;
/** A timer that fires this late shows that the event loop was blocked, and so could not reconnect. */
const BLOCKED_MS = 1000;
/** After these, another attempt to connect may succeed. */
const TRANSIENT: readonly ErrorCode[] = ['DISCONNECTED', 'BUSY', 'LOCKED', 'TIMEOUT', 'CLOSED'];

export interface RetrySettings {
  readonly platform: Pick<Platform, 'clock' | 'randomBytes'>;
  /** How long a call waits for a connection before it fails with DISCONNECTED. */
  readonly timeoutMs: number;
  readonly maxRetryMs: number;
}

interface Reconnector extends RetrySettings {
  connect(signal: AbortSignal): Promise<Transport>;
  /** Sets up on a new transport what the last one had. */
  restore(transport: Transport): Promise<void>;
  /** The transport was lost. */
  lost(reason: Interruption): void;
  /** There will be no more transports. */
  failed(): void;
  /** The new transport is in use. */
  restored(): void;
}

interface Waiter {
  readonly serial: number;
  readonly retry: () => void;
  readonly reject: (error: unknown) => void;
}

/** Runs each call on the current transport. When that is lost, calls wait in order while a new one is made. */
export class FailoverTransport {
  /** Undefined between two transports. */
  transport: Transport | undefined = undefined;
  /** When the last transport was lost, by the monotonic clock. */
  lostAt: number = 0;
  readonly #reconnector: Reconnector;
  readonly #waiters: Set<Waiter> = new Set();
  readonly #stop: AbortController = new AbortController();
  #reconnecting: Promise<void> = DONE;
  #watcher: Watcher | undefined = undefined;
  #endPause: () => void = ignore;
  #serial: number = 0;
  #lastError: unknown = undefined;
  #ended: SpoolError | undefined = undefined;

  constructor(reconnector: Reconnector) {
    this.#reconnector = reconnector;
  }

  watch(watcher: Watcher): void {
    this.#watcher = watcher;
    if (this.#ended !== undefined) watcher.error(this.#ended);
  }

  use(transport: Transport): void {
    this.transport = transport;
    transport.watch({
      warning: (warning) => this.#watcher?.warning(warning),
      error: (error) => (error instanceof Interruption ? this.#lose(error) : this.#fail(error)),
    });
  }

  /** Runs `work` at once if it can, and again whenever it is interrupted. Each wait lasts `timeoutMs`, or twice if the event loop was blocked. */
  run<T>(work: (transport: Transport) => Promise<T>, timeoutMs: number = this.#reconnector.timeoutMs): Promise<T> {
    const result = new Deferred<T>();
    const serial = ++this.#serial;
    const attempt = (): void => {
      if (this.#ended !== undefined) return result.reject(this.#ended);
      if (this.transport === undefined) return this.#wait({ serial, retry: attempt, reject: result.reject }, timeoutMs);
      const { transport } = this;
      new Promise<T>((resolve) => resolve(work(transport))).then(result.resolve, (error: unknown) =>
        error instanceof Interruption ? attempt() : result.reject(error),
      );
    };
    attempt();
    return result.promise;
  }

  async close(): Promise<void> {
    this.#end(new SpoolError('CLOSED', 'The connection is closed.'));
    // A takeover that is under way holds the lock until it has ended.
    await this.#reconnecting;
    await this.transport?.close();
  }

  #wait({ serial, retry, reject }: Waiter, timeoutMs: number): void {
    const leave = (): void => {
      timer.cancel();
      this.#waiters.delete(waiter);
    };
    const waiter: Waiter = {
      serial,
      retry: () => (leave(), retry()),
      reject: (error) => (leave(), reject(error)),
    };
    const { clock } = this.#reconnector.platform;
    const blockedAfter = clock.monotonic() + timeoutMs + BLOCKED_MS;
    const timeOut = (): void => {
      const message = `The broker is unreachable, and this call had no effect. ${describeThrown(this.#lastError)}`;
      waiter.reject(new SpoolError('DISCONNECTED', message, { cause: this.#lastError }));
    };
    let timer = clock.timer(timeoutMs, () => {
      if (clock.monotonic() < blockedAfter) return timeOut();
      timer = clock.timer(timeoutMs, timeOut);
      timer.keepAlive(true);
    });
    timer.keepAlive(true);
    this.#waiters.add(waiter);
  }

  #lose(reason: Interruption): void {
    this.transport = undefined;
    this.lostAt = this.#reconnector.platform.clock.monotonic();
    this.#lastError = reason;
    if (this.#ended !== undefined) return;
    this.#reconnecting = this.#reconnect();
    this.#reconnector.lost(reason);
    this.#watcher?.warning(reason);
  }

  async #reconnect(): Promise<void> {
    const { signal } = this.#stop;
    for (let delay = FIRST_RETRY_MS; ; delay = Math.min(2 * delay, this.#reconnector.maxRetryMs)) {
      let transport: Transport | undefined;
      try {
        await this.#pause(delay);
        signal.throwIfAborted();
        transport = await this.#reconnector.connect(signal);
        await this.#reconnector.restore(transport);
        signal.throwIfAborted();
      } catch (error) {
        await transport?.close().catch(ignore);
        this.#lastError = error;
        if (!signal.aborted && TRANSIENT.some((code) => hasCode(error, code))) continue;
        return this.#fail(error as SpoolError);
      }
      this.use(transport);
      for (const waiter of [...this.#waiters].sort((a, b) => a.serial - b.serial)) waiter.retry();
      return this.#reconnector.restored();
    }
  }

  /** Waits for up to `maxMs`, or until the end. The jitter keeps the clients of one broker from all reconnecting at once. */
  #pause(maxMs: number): Promise<void> {
    const { platform } = this.#reconnector;
    return new Promise((resolve) => {
      const timer = platform.clock.timer(maxMs * (0.5 + platform.randomBytes(1)[0] / 512), resolve);
      this.#endPause = () => (timer.cancel(), resolve());
      if (this.#ended !== undefined) this.#endPause();
    });
  }

  #fail(error: SpoolError): void {
    if (this.#ended !== undefined) return;
    this.#end(error);
    this.#reconnector.failed();
    this.#watcher?.error(error);
  }

  #end(reason: SpoolError): void {
    this.#ended ??= reason;
    this.#stop.abort(reason);
    this.#endPause();
    for (const waiter of this.#waiters) waiter.reject(reason);
  }
}

import { ignore } from '../model/errors.js';
import { type Clock, timeoutClock } from '../platform/clock.js';
import { Deferred } from '../util/deferred.js';

// A call such as `close` waits for running handlers, so a handler that awaits it would wait for itself. The async stack
// trace of the call lists the functions that await it, and a marker is a function with a unique name that awaits a
// handler. `AsyncLocalStorage` could tell the same, but before Node 24 it slows every promise of the process.

/** A handler may await the call only some time later, so the check is repeated at these intervals. The last one repeats. */
const CHECK_INTERVALS_MS = [10, 40, 200, 750, 4000];
/** A trace ends at a callback, and at a promise that two wait for. So the caller itself is waited for only this long. */
const CALLER_GRACE_MS = 1000;
const MAX_FRAMES = 1000;

let markers = 0;

/** Shows in the async stack trace of whatever a marked promise waits for. */
export class HandlerMarker {
  readonly name: string = `spoolmqHandler${++markers}`;
  /** Whether the handler is in its first, synchronous part, and so has no promise to mark yet. */
  isStarting: boolean = false;
  /** Requires: nothing else awaits `handling`. A stack trace ends at a promise with several callbacks. */
  readonly mark: <T>(handling: Promise<T>) => Promise<T> = Object.defineProperty(
    async <T>(handling: Promise<T>): Promise<T> => await handling,
    'name',
    { value: this.name },
  );
}

/**
 * A promise that calls `wait` again for each function that awaits it, and for each `then`. A stack trace ends at a plain
 * promise that two functions await. Here each has a promise of its own, so one can resume while the others wait.
 */
export class SharedWait extends Promise<void> {
  readonly #wait: () => Promise<void>;

  constructor(wait: () => Promise<void>) {
    super((resolve) => resolve(wait()));
    this.#wait = wait;
  }

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  /** `await` calls this method, because the promise is of a subclass. */
  override then<A = void, B = never>(
    onResolved?: ((value: void) => A | PromiseLike<A>) | null,
    onRejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    // A failure is this caller's to handle from now on.
    void super.then(undefined, ignore);
    return this.#wait().then(onResolved, onRejected);
  }
}

/**
 * Waits for `work`, which waits for the handlers that `running` marks. If one of those handlers awaits the result, that
 * handler resumes early, and `work` continues. The result also resolves early if one of those handlers made this call,
 * and does not return soon.
 */
export function awaitUnlessDeadlocked(
  clock: Clock,
  work: Promise<unknown>,
  running: () => readonly HandlerMarker[],
): Promise<void> {
  const callers = findBehindThisCall(running());
  return new SharedWait(() => watch(clock, work, running, [...callers, ...findBehindThisCall(running())]));
}

async function watch(
  clock: Clock,
  work: Promise<unknown>,
  running: () => readonly HandlerMarker[],
  callers: readonly HandlerMarker[],
): Promise<void> {
  let pause = new Deferred();
  let isOver = false;
  const end = (): void => {
    isOver = true;
    pause.resolve();
  };
  work.then(end, end);
  clock.defer(pause.resolve);
  await pause.promise;
  for (let checks = 0, waitedMs = 0; !isOver; checks++) {
    const handlers = running();
    if (handlers.length === 0) break;
    const isCallerStuck = waitedMs >= CALLER_GRACE_MS && callers.some((caller) => handlers.includes(caller));
    if (isCallerStuck || findBehindThisCall(handlers).length > 0) return;
    const interval = CHECK_INTERVALS_MS[Math.min(checks, CHECK_INTERVALS_MS.length - 1)];
    waitedMs += interval;
    const timer = timeoutClock(clock).timer(interval, (pause = new Deferred()).resolve);
    await pause.promise;
    timer.cancel();
  }
  await work;
}

/** The handlers that the code which runs now is part of, or is awaited by. */
function findBehindThisCall(handlers: readonly HandlerMarker[]): HandlerMarker[] {
  if (handlers.length === 0) return [];
  const names = new Set(awaitingFunctions());
  return handlers.filter(({ name, isStarting }) => isStarting || names.has(name));
}

function awaitingFunctions(): string[] {
  const [limit, prepare] = [Error.stackTraceLimit, Reflect.get(Error, 'prepareStackTrace') as unknown];
  const holder: { stack?: unknown } = {};
  // `Reflect.set` does not throw under --frozen-intrinsics.
  Reflect.set(Error, 'stackTraceLimit', MAX_FRAMES);
  Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) =>
    sites.map((site) => site.getFunctionName()),
  );
  Error.captureStackTrace(holder);
  const { stack } = holder;
  Reflect.set(Error, 'stackTraceLimit', limit);
  Reflect.set(Error, 'prepareStackTrace', prepare);
  return Array.isArray(stack) ? (stack as string[]) : [];
}

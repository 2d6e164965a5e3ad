import { setImmediate as nextTurn } from 'node:timers/promises';

/** A round does `inFlight` operations at once, and ends when all of them are confirmed. */
export interface Workload {
  /** A cycle is a send, a receive and a durable ack. */
  readonly kind: 'send' | 'cycle';
  readonly inFlight: number;
  readonly bodyBytes: number;
}

export interface Measurement {
  perSecond: number;
  /** Of a round, in milliseconds. */
  p50: number;
  p99: number;
}

export interface Budget {
  readonly duration: number;
  readonly signal: AbortSignal;
}

/** A workload ends early once it has sent this much, so that a fast disk does not fill up. */
export const MAX_WORKLOAD_BYTES = 256 * 2 ** 20;
/** About what the journal adds to a message, and the size of an ack. */
export const RECORD_BYTES = 32;
const WARM_UP_SHARE = 0.2;
const TURN_MS = 50;

export async function measure(workload: Workload, budget: Budget, round: () => unknown): Promise<Measurement> {
  const maxRounds = MAX_WORKLOAD_BYTES / (workload.inFlight * (workload.bodyBytes + RECORD_BYTES));
  const run = (share: number): Promise<number[]> =>
    timeRounds(round, budget.duration * share, maxRounds * share, budget.signal);
  await run(WARM_UP_SHARE);
  const times = Float64Array.from(await run(1 - WARM_UP_SHARE)).sort();
  const percentile = (share: number): number => times[Math.ceil(times.length * share) - 1];
  const perSecond = (1000 * times.length * workload.inFlight) / times.reduce((a, b) => a + b);
  return { perSecond: Math.round(perSecond), p50: percentile(0.5), p99: percentile(0.99) };
}

async function timeRounds(round: () => unknown, ms: number, max: number, signal: AbortSignal): Promise<number[]> {
  const times: number[] = [];
  let now = performance.now();
  const deadline = now + ms;
  let turn = now;
  do {
    // Rounds may never reach the event loop, where signals arrive.
    if (now - turn > TURN_MS) turn = await nextTurn(now);
    signal.throwIfAborted();
    const started = now;
    await round();
    times.push((now = performance.now()) - started);
  } while (now < deadline && times.length < max);
  return times;
}

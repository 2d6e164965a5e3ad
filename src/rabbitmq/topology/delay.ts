import { TOPIC_EXCHANGE } from './names.js';
import type { Route } from './route.js';
import { DUE_EXCHANGE, type Declaration, assertQuorumQueue, bindForDelays, declaration } from './declarations.js';

// A queue expires messages only at its head, so one queue can serve only one delay. Here there is a queue for each
// power of two, and a message waits in those that add up to its delay, longest first. Each dead-letters, at least once,
// into an exchange of its own, where a header of the message names the next stop.

/** Ten years, which is also the most that RabbitMQ takes as a time to live. */
export const MAX_DELAY_MS = 315_360_000_000;
const STEERING_PREFIX = 'spoolmq-after-';

const ENTRANCE = 'start';
/**
 * Receives and drops a copy of each due message. A message that matched no queue would block its delay queue for ever.
 */
const SINK = 'spoolmq.delay.sink';

const stageName = (stage: string): string => `spoolmq.delay.${stage}`;

/**
 * The waits, in milliseconds, that add up to `delay`. The delay is rounded up, so that the shortest queues are not
 * needed.
 */
export function stagesOf(delay: number): number[] {
  const grain = delay > 60_000 ? 1024 : 8;
  const digits = [...(Math.ceil(Math.min(delay, MAX_DELAY_MS) / grain) * grain).toString(2)];
  return digits.flatMap((digit, i) => (digit === '1' ? [2 ** (digits.length - 1 - i)] : []));
}

/** Leads to where `route` does, no sooner than `delay` from now. Requires: `delay` is above 0. */
export function delayed(route: Route, delay: number): Route {
  const stages = stagesOf(delay).map(String);
  const exit = route.exchange === TOPIC_EXCHANGE ? TOPIC_EXCHANGE : DUE_EXCHANGE;
  const stops = [ENTRANCE, ...stages, exit];
  const hops = stops.slice(1).map((to, i) => [stops[i], to] as const);
  // A queue that needs no declaration is temporary, and its owner has bound it.
  const bound = route.needs.length > 0 ? [declaration(`due ${route.key}`, (on) => bindForDelays(on, route.key))] : [];
  return {
    ...route,
    exchange: stageName(ENTRANCE),
    mandatory: true,
    fansOut: false,
    needs: [...route.needs, ...bound, ...hops.map(([from, to]) => hop(from, to, to === exit))],
    headers: Object.fromEntries(hops.map(([from, to]) => [STEERING_PREFIX + from, to])),
  };
}

function hop(from: string, to: string, isExit: boolean): Declaration {
  return declaration(`hop ${from} ${to}`, async (channel) => {
    const [exchange, queue] = [stageName(from), isExit ? SINK : stageName(to)];
    const match = { 'x-match': 'all', [STEERING_PREFIX + from]: to };
    const wait = { 'x-message-ttl': Number(to), 'x-dead-letter-exchange': queue };
    await channel.assertExchange(exchange, 'headers');
    if (isExit) {
      if (to === DUE_EXCHANGE) await channel.assertExchange(to, 'direct');
      await channel.bindExchange(to, exchange, '', match);
    }
    const settings = isExit ? { 'x-message-ttl': 0 } : { ...wait, 'x-dead-letter-strategy': 'at-least-once' };
    await assertQuorumQueue(channel, queue, settings);
    await channel.bindQueue(queue, exchange, '', match);
  });
}

import fc from 'fast-check';
import { DEAD, MODES, QUEUES, SELECTORS, TOPICS } from './setting.js';

const often = <T>(usual: T, ...others: T[]) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 3 }, { arbitrary: fc.constantFrom(...others), weight: 2 });
/** Picks from a list whose length is known only when the step runs. */
const pick = fc.nat(59);
const session = fc.nat(MODES.length - 1);
const selector = often('', ...Object.keys(SELECTORS));
const topics = TOPICS.map((name) => `topic:${name}`);
const subscription = fc.constantFrom('s1', 's2');

const content = fc.record({
  n: fc.nat(3),
  priority: often(4, 0, 4, 9),
  group: fc.constantFrom(undefined, undefined, 'a', 'a', 'b'),
  dedupId: often<string | undefined>(undefined, undefined, 'k', 'l'),
  ttl: often<number | undefined>(undefined, undefined, 0, 1, 2),
  delay: often<number | undefined>(undefined, undefined, 0, 1),
  persistent: often(true, true, false),
  padding: often(0, 100, 700, 3000),
});

/** A plan keeps to a few destinations, so that its steps meet. */
function stepsAmong(destinations: string[]) {
  const to = fc.constantFrom(...destinations);
  const from = fc.constantFrom(
    ...destinations,
    ...destinations,
    DEAD,
    ...(destinations.some((name) => topics.includes(name)) ? ['topic:t.*'] : []),
  );
  const step = <const Op extends string, Fields>(
    weight: number,
    op: Op,
    fields: { [K in keyof Fields]: fc.Arbitrary<Fields[K]> },
  ) => ({ weight, arbitrary: fc.record<Fields>(fields).map((values) => ({ op, ...values })) });
  return fc.oneof(
    step(12, 'send', {
      to,
      session,
      contents: fc.array(content, { minLength: 1, maxLength: 5 }),
      asBatch: fc.boolean(),
    }),
    step(7, 'open', {
      from,
      session,
      selector,
      name: fc.option(subscription, { nil: undefined, freq: 4 }),
      replays: fc.boolean(),
    }),
    step(18, 'receive', { pick, max: often(1, 2, 5, 50) }),
    step(3, 'wait', { pick }),
    step(5, 'ack', { pick }),
    step(5, 'nack', { pick, delay: fc.constantFrom(undefined, 'none' as const, 'long' as const) }),
    step(4, 'commit', { pick }),
    step(6, 'rollBack', { pick }),
    step(2, 'prepare', { pick, xid: fc.constantFrom('x', 'y') }),
    step(2, 'settle', { xid: fc.constantFrom('x', 'y'), commits: fc.boolean() }),
    step(1, 'closeConsumer', { pick }),
    step(1, 'closeSession', { session }),
    step(1, 'listen', { pick, failsBelow: fc.nat(4) }),
    step(1, 'unsubscribe', { name: subscription }),
    step(1, 'purge', { pick, selector }),
    step(1, 'redrive', { selector }),
    step(3, 'tick', {}),
    step(2, 'compact', {}),
    step(2, 'audit', {}),
    step(1, 'reopen', { killed: fc.boolean() }),
  );
}

export function plansAmong(destinations: string[]) {
  return fc.record({
    machine: fc.noShrink(fc.nat()),
    segmentBytes: fc.constantFrom(2 ** 20, 1024, 4096),
    fsync: fc.constantFrom('always' as const, 'never' as const),
    steps: fc.array(stepsAmong(destinations), { maxLength: 250, size: 'max' }),
  });
}

export const SCOPES = [['plain'], ['capped', 'ring'], topics, [...QUEUES, ...topics]];

type Value<A> = A extends fc.Arbitrary<infer T> ? T : never;
export type Content = Value<typeof content>;
export type Plan = Value<ReturnType<typeof plansAmong>>;
export type Step<Op = string> = Extract<Plan['steps'][number], { op: Op }>;

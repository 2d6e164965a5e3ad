import type { AckMode, ConnectOptions, Policy } from '../../src/index.js';

/**
 * Steps happen just after a whole tick, delays end 0.3 of a tick later, and lives and windows 0.6. So the milliseconds
 * that the simulated disk takes decide nothing, and the reference can count in ticks.
 */
export const TICK_MS = 100_000;
export const DUE_PHASE = 0.3;
export const END_PHASE = 0.6;

export const MAX_DELIVERIES = 3;
export const BACK_OFF = DUE_PHASE;
export const DEDUP_WINDOW = 1 + END_PHASE;

export const DEAD = 'dead';
export const EXPIRED = 'expired';
export const QUEUES = ['plain', 'capped', 'ring'];
export const TOPICS = ['t.a', 't.b'];
export const MODES: AckMode[] = ['transacted', 'individual', 'client', 'transacted', 'individual', 'auto', 'dups-ok'];

/** A destination is written as in a policy's key. */
export const POLICIES: Record<string, Policy> = {
  plain: { expiry: EXPIRED },
  capped: { maxMessages: 6 },
  ring: { maxMessages: 5, overflow: 'drop-oldest' },
  'topic:t.a': { expiry: EXPIRED },
  'topic:t.b': { retention: (2 + END_PHASE) * TICK_MS },
};

export const STORED_OPTIONS: ConnectOptions = {
  policy: {
    maxDeliveries: MAX_DELIVERIES,
    redelivery: { delay: BACK_OFF * TICK_MS, factor: 1 },
    deadLetter: DEAD,
    dedupWindow: DEDUP_WINDOW * TICK_MS,
  },
  policies: POLICIES,
};

/** Each selector's meaning, for a message with the property `n`. */
export const SELECTORS: Record<string, (message: { n: number; priority: number; group?: string }) => boolean> = {
  '': () => true,
  'n < 2': ({ n }) => n < 2,
  'n IS NULL OR n > 0': ({ n }) => n > 0,
  "JMSPriority > 4 OR JMSXGroupID <> 'a'": ({ priority, group = 'a' }) => priority > 4 || group !== 'a',
};

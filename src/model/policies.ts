import { type Destination, parseDestination } from './destination.js';
import { type Policy, type Settings, changePolicy } from './policy.js';
import { Pattern } from './wildcard.js';

export const DEFAULT_DEDUP_WINDOW_MS = 10 * 60_000;
const FIRST_BACK_OFF_MS = 100;
const MAX_BACK_OFF_MS = 60_000;

/** Finds the policy of a destination among a store's settings. */
export class Policies {
  /** Whether any policy has `overflow: 'drop-oldest'`. */
  readonly dropsOldest: boolean;
  /** Whether any policy has `rateLimit` or `maxInFlight`. */
  readonly limitsDelivery: boolean;
  /** Whether any policy has `retentionBytes`. */
  readonly capsRetention: boolean;
  readonly #fallback: Record<Destination['kind'], Policy>;
  readonly #exact: Map<string, Policy> = new Map();
  /** The least specific first. */
  readonly #patterns: { kind: Destination['kind']; pattern: Pattern; policy: Policy }[] = [];

  constructor({ policy = {}, policies = {} }: Settings) {
    const all = [policy, ...Object.values(policies)];
    this.dropsOldest = all.some(({ overflow }) => overflow === 'drop-oldest');
    this.limitsDelivery = all.some(limitsDelivery);
    this.capsRetention = all.some(({ retentionBytes }) => retentionBytes !== undefined);
    this.#fallback = { topic: changePolicy({}, policy), queue: changePolicy(policy, { retention: null }) };
    for (const [key, value] of Object.entries(policies)) {
      const { kind, name } = parseDestination(key);
      const pattern = new Pattern(name);
      if (pattern.isLiteral) this.#exact.set(`${kind}:${name}`, value);
      else this.#patterns.push({ kind, pattern, policy: value });
    }
    this.#patterns.sort((a, b) => a.pattern.compare(b.pattern));
  }

  of({ kind, name }: Destination): Policy {
    let merged = this.#fallback[kind];
    for (const rule of this.#patterns) {
      if (rule.kind === kind && rule.pattern.matches(name)) merged = changePolicy(merged, rule.policy);
    }
    const exact = this.#exact.size > 0 ? this.#exact.get(`${kind}:${name}`) : undefined;
    return exact === undefined ? merged : changePolicy(merged, exact);
  }
}

export function limitsDelivery({ rateLimit, maxInFlight }: Policy): boolean {
  return rateLimit !== undefined || maxInFlight !== undefined;
}

/** The most messages that one batch may have under this policy. */
export function largestBatch({ rateLimit, maxInFlight = Infinity }: Policy): number {
  return Math.min(rateLimit?.max ?? Infinity, maxInFlight);
}

/** How long a message rests after its delivery number `deliveries` has failed. `random` gives 0 to 1. */
export function backOff({ redelivery }: Policy, deliveries: number, random: () => number = Math.random): number {
  if (redelivery === undefined) {
    return deliveries <= 1 ? 0 : Math.min(FIRST_BACK_OFF_MS * 2 ** (deliveries - 2), MAX_BACK_OFF_MS);
  }
  const { delay, factor = 2, maxDelay = Math.max(delay, MAX_BACK_OFF_MS), jitter = 0 } = redelivery;
  const wait = delay === 0 ? 0 : Math.min(delay * factor ** (deliveries - 1), maxDelay, Number.MAX_SAFE_INTEGER);
  return jitter === 0 ? wait : wait * (1 - jitter * random());
}

import { checkDuration, checkInteger, checkName, checkOptions, invalid } from './checks.js';
import { parseDestination } from './destination.js';
import { Pattern } from './wildcard.js';

export interface Policy {
  /** A message that fails on this delivery moves to `deadLetter`. Default 10. */
  maxDeliveries?: number;
  /**
   * Back-off after a listener throws or a `nack`. By default the first redelivery comes at once, and
   * later ones after 100 ms, doubling, up to 60 s.
   */
  redelivery?: { delay: number; factor?: number; maxDelay?: number };
  /** A queue name. Default 'DLQ.<queue or subscription name>'. */
  deadLetter?: string;
  /** A queue name for expired messages. By default they are dropped and counted. */
  expiry?: string;
  /** Queues: the greatest depth. `overflow` says what happens there. */
  maxMessages?: number;
  overflow?: 'reject' | 'drop-oldest';
  /** Topics: how long to keep messages that no subscription needs, for `startAt`. */
  retention?: number;
  /** How long a `dedupId` is remembered. Default 10 minutes. */
  dedupWindow?: number;
}

/** The options that a store keeps. */
export interface Settings {
  policy?: Policy;
  policies?: Record<string, Policy>;
  maxBytes?: number;
  segmentBytes?: number;
}

const POLICY_FIELDS = new Set([
  'maxDeliveries',
  'redelivery',
  'deadLetter',
  'expiry',
  'maxMessages',
  'overflow',
  'retention',
  'dedupWindow',
]);
const REDELIVERY_FIELDS = new Set(['delay', 'factor', 'maxDelay']);

export const MIN_SEGMENT_BYTES = 1024;
export const MAX_SEGMENT_BYTES = 2 ** 30;

export function checkSettings({ policy, policies, maxBytes, segmentBytes }: Settings): void {
  checkInteger('maxBytes', maxBytes, 1);
  checkInteger('segmentBytes', segmentBytes, MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES);
  if (policy !== undefined) checkPolicy('policy', policy);
  if (policies === undefined) return;
  if (Object.prototype.toString.call(policies) !== '[object Object]') throw invalid('policies', 'an object', policies);
  for (const [key, value] of Object.entries(policies)) {
    new Pattern(parseDestination(key).name);
    checkPolicy(`policies['${key}']`, value);
  }
}

function checkPolicy(name: string, policy: Policy): void {
  checkOptions(name, policy, POLICY_FIELDS);
  checkInteger(`${name}.maxDeliveries`, policy.maxDeliveries, 1);
  checkInteger(`${name}.maxMessages`, policy.maxMessages, 1);
  checkDuration(`${name}.retention`, policy.retention, Infinity);
  checkDuration(`${name}.dedupWindow`, policy.dedupWindow);
  if (policy.deadLetter !== undefined) checkName(`${name}.deadLetter`, policy.deadLetter);
  if (policy.expiry !== undefined) checkName(`${name}.expiry`, policy.expiry);
  if (policy.overflow !== undefined && policy.overflow !== 'reject' && policy.overflow !== 'drop-oldest') {
    throw invalid(`${name}.overflow`, "'reject' or 'drop-oldest'", policy.overflow);
  }
  if (policy.redelivery === undefined) return;
  checkOptions(`${name}.redelivery`, policy.redelivery, REDELIVERY_FIELDS);
  const { delay, factor, maxDelay } = policy.redelivery;
  checkDuration(`${name}.redelivery.delay`, delay ?? null);
  checkDuration(`${name}.redelivery.maxDelay`, maxDelay, Infinity);
  if (factor !== undefined && !(Number.isFinite(factor) && factor >= 1)) {
    throw invalid(`${name}.redelivery.factor`, 'a number of at least 1', factor);
  }
}

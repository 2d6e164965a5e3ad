import { checkDuration, checkInteger, checkName, checkOptions, invalid, isRecord } from './checks.js';
import { formatDestination, isTemporary, parseDestination, queue } from './destination.js';
import { SpoolError } from './errors.js';
import { Pattern } from './wildcard.js';

/** Retry, retention and limit settings for a queue or topic. */
export interface Policy {
  /** A message moves to `deadLetter` when it fails on this delivery. Default 10. */
  maxDeliveries?: number;
  /**
   * The back-off after a failure. By default the first retry is immediate, and later retries wait 100 ms, doubling up
   * to 60 s. If set, the first retry waits `delay` milliseconds. Each later wait is `factor` times longer (default 2),
   * up to `maxDelay` (default 60,000, or `delay` if larger). `jitter` shortens each wait by a random fraction of up to
   * this value (0 to 1, default 0).
   */
  redelivery?: { delay: number; factor?: number; maxDelay?: number; jitter?: number };
  /** The name of the dead-letter queue. Default: `DLQ.` followed by the name of the queue or subscription. */
  deadLetter?: string;
  /** The name of a queue for expired messages. By default they are dropped and counted. */
  expiry?: string;
  /** For queues: the largest depth. Default: no limit. */
  maxMessages?: number;
  /**
   * What a send does at `maxMessages`: fail with `QUEUE_FULL` (`'reject'`, the default), or drop the oldest message.
   */
  overflow?: 'reject' | 'drop-oldest';
  /**
   * How many milliseconds to keep messages for replay. Default: none. A topic keeps a message this long after the send,
   * for `startAt` and `seek`. A queue keeps a message at least this long after it left the queue, for `replay`. For a
   * queue, set it in `policies`: in the default `policy` it applies only to topics.
   */
  retention?: number;
  /**
   * Above this size, a destination's oldest retained messages are deleted. Waiting messages are never deleted. Default:
   * no limit.
   */
  retentionBytes?: number;
  /** How many milliseconds a `dedupId` is remembered. Default 600,000 (10 minutes). */
  dedupWindow?: number;
  /**
   * At most `max` deliveries start in any `per` milliseconds. The limit covers all consumers of a queue or
   * subscription, in all processes. The count restarts when the store opens. Default: no limit.
   */
  rateLimit?: { max: number; per: number };
  /** How many messages all consumers of a queue or subscription may hold in total. Default: no limit. */
  maxInFlight?: number;
}

/** The options that a store keeps. */
export interface Settings {
  policy?: Policy;
  policies?: Record<string, Policy>;
  maxBytes?: number;
  segmentBytes?: number;
}

/** The result of `Admin.policies`. */
export type StoredPolicies = {
  /** The default policy. */
  policy: Policy;
  /** The policies by name or pattern. */
  policies: Record<string, Policy>;
};

/** A change to a policy. Only the given fields change, and `null` removes a field. */
export type PolicyChange = { [Field in keyof Policy]?: Policy[Field] | null };

/** What a connection asks to change in the settings. What it does not name stays. */
export interface SettingsChange extends Pick<Settings, 'maxBytes' | 'segmentBytes'> {
  policy?: PolicyChange;
  policies?: Record<string, PolicyChange | null>;
}

const POLICY_FIELDS = new Set([
  'maxDeliveries',
  'redelivery',
  'deadLetter',
  'expiry',
  'maxMessages',
  'overflow',
  'retention',
  'retentionBytes',
  'dedupWindow',
  'rateLimit',
  'maxInFlight',
]);
const RATE_LIMIT_FIELDS = new Set(['max', 'per']);
/** The broker keeps one time for each delivery in the window. */
const MAX_RATE = 10_000_000;
const REDELIVERY_FIELDS = new Set(['delay', 'factor', 'maxDelay', 'jitter']);
/** The fields that have no effect on a topic. */
const QUEUE_FIELDS = ['maxMessages', 'overflow'] as const;

export const MIN_SEGMENT_BYTES = 1024;
const MAX_SEGMENT_BYTES = 2 ** 30;

/** For stored settings. A field that has no effect passes, since it must not keep a store from opening. */
export function checkSettings({ policy, policies = {}, maxBytes, segmentBytes }: Settings): void {
  checkInteger('maxBytes', maxBytes, 1);
  checkInteger('segmentBytes', segmentBytes, MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES);
  if (policy !== undefined) checkPolicy('policy', policy);
  for (const [key, value] of checkedEntries(policies)) checkPolicy(`policies['${key}']`, value);
}

export function checkSettingsChange({ policy, policies = {}, maxBytes, segmentBytes }: SettingsChange): void {
  checkSettings({ maxBytes, segmentBytes });
  if (policy !== undefined) checkPolicyChange('policy', policy);
  for (const [key, change] of checkedEntries(policies)) {
    if (change === null) continue;
    const name = `policies['${key}']`;
    const given = checkPolicyChange(name, change);
    const field = QUEUE_FIELDS.find((candidate) => candidate in given);
    if (field === undefined || parseDestination(key).kind === 'queue') continue;
    const message = `${name}.${field} does not apply to a topic. It limits the depth of a queue.`;
    throw new SpoolError('INVALID_ARGUMENT', message);
  }
}

/** The settings that result from `change`. Requires: it has been checked. */
export function changeSettings(stored: Settings, change: SettingsChange): Settings {
  const { maxBytes = stored.maxBytes, segmentBytes = stored.segmentBytes } = change;
  return {
    policy: change.policy === undefined ? stored.policy : changePolicy(stored.policy, change.policy),
    policies: change.policies === undefined ? stored.policies : changePolicies(stored.policies, change.policies),
    maxBytes,
    segmentBytes,
  };
}

export function changePolicy(policy: Policy | undefined, change: PolicyChange): Policy {
  const named = Object.entries(change).filter(([, value]) => value !== undefined);
  const fields = new Map<string, unknown>([...Object.entries(policy ?? {}), ...named]);
  return Object.fromEntries([...fields].filter(([, value]) => value !== null && value !== undefined));
}

function changePolicies(
  stored: Settings['policies'],
  changes: Record<string, PolicyChange | null>,
): Settings['policies'] {
  const entries = new Map<string, Policy>();
  for (const [text, change] of [...Object.entries(stored ?? {}), ...Object.entries(changes)]) {
    // 'mail' and 'queue:mail' are one entry.
    const key = formatDestination(parseDestination(text));
    const policy = change === null ? {} : changePolicy(entries.get(key), change);
    if (Object.keys(policy).length > 0) entries.set(key, policy);
    else entries.delete(key);
  }
  return Object.fromEntries(entries);
}

/** Checks the keys, and leaves the values to the caller. */
function checkedEntries<Value>(policies: Record<string, Value>): [string, Value][] {
  if (!isRecord(policies)) throw invalid('policies', 'an object', policies);
  for (const key of Object.keys(policies)) new Pattern(parseDestination(key).name);
  return Object.entries(policies);
}

/** Returns the fields that it sets. */
function checkPolicyChange(name: string, change: PolicyChange): Policy {
  checkOptions(name, change, POLICY_FIELDS);
  const given = changePolicy(undefined, change);
  checkPolicy(name, given);
  for (const field of ['deadLetter', 'expiry'] as const) {
    const target = given[field];
    if (target !== undefined && isTemporary(queue(target))) {
      throw invalid(`${name}.${field}`, 'a queue that is not temporary', target);
    }
  }
  return given;
}

function checkPolicy(name: string, policy: Policy): void {
  checkOptions(name, policy, POLICY_FIELDS);
  checkInteger(`${name}.maxDeliveries`, policy.maxDeliveries, 1);
  checkInteger(`${name}.maxMessages`, policy.maxMessages, 1);
  checkDuration(`${name}.retention`, policy.retention, Infinity);
  checkInteger(`${name}.retentionBytes`, policy.retentionBytes, 1);
  checkDuration(`${name}.dedupWindow`, policy.dedupWindow);
  if (policy.deadLetter !== undefined) checkName(`${name}.deadLetter`, policy.deadLetter);
  if (policy.expiry !== undefined) checkName(`${name}.expiry`, policy.expiry);
  if (policy.overflow !== undefined && policy.overflow !== 'reject' && policy.overflow !== 'drop-oldest') {
    throw invalid(`${name}.overflow`, "'reject' or 'drop-oldest'", policy.overflow);
  }
  checkInteger(`${name}.maxInFlight`, policy.maxInFlight, 1);
  if (policy.rateLimit !== undefined) {
    checkOptions(`${name}.rateLimit`, policy.rateLimit, RATE_LIMIT_FIELDS);
    const { max, per } = policy.rateLimit;
    checkInteger(`${name}.rateLimit.max`, max ?? null, 1, MAX_RATE);
    checkDuration(`${name}.rateLimit.per`, per ?? null);
    if (per === 0) throw invalid(`${name}.rateLimit.per`, 'more than 0', per);
  }
  if (policy.redelivery === undefined) return;
  checkOptions(`${name}.redelivery`, policy.redelivery, REDELIVERY_FIELDS);
  const { delay, factor, maxDelay, jitter } = policy.redelivery;
  checkDuration(`${name}.redelivery.delay`, delay ?? null);
  checkDuration(`${name}.redelivery.maxDelay`, maxDelay, Infinity);
  if (jitter !== undefined && !(typeof jitter === 'number' && jitter >= 0 && jitter <= 1)) {
    throw invalid(`${name}.redelivery.jitter`, 'a number from 0 to 1', jitter);
  }
  if (factor !== undefined && !(Number.isFinite(factor) && factor >= 1)) {
    throw invalid(`${name}.redelivery.factor`, 'a number of at least 1', factor);
  }
}

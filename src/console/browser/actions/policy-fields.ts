import bytes from 'bytes';
import ms from 'ms';
import { formatDuration, formatSize } from './exact.js';

type Value = string | number | undefined;
export type PolicyValues = Record<string, Value | Record<string, Value>>;

export interface PolicyField {
  /** The field of the policy, or `field.part`. */
  readonly path: string;
  readonly unit: keyof typeof UNITS;
  readonly help: string;
  /** What applies if no policy sets it. */
  readonly fallback: string;
  readonly isForQueues?: true;
}

const UNITS = {
  text: { format: String, parse: (text: string) => text, example: '' },
  number: { format: String, parse: Number, example: 'a number' },
  duration: {
    format: (value: string | number) => (value === Infinity ? 'forever' : formatDuration(Number(value))),
    parse: (text: string) => (text === 'forever' ? Infinity : ms(text as ms.StringValue)),
    example: 'a duration such as 30s, 10m, 12h or 7d',
  },
  size: {
    format: (value: string | number) => formatSize(Number(value)),
    parse: (text: string) => (/^\d+(\.\d+)? *([kmgt]?b)?$/i.test(text) ? bytes.parse(text) : undefined),
    example: 'a size such as 500MB',
  },
};

function field(path: string, unit: PolicyField['unit'], fallback: string, help: string): PolicyField {
  return { path, unit, fallback, help };
}

export const POLICY_SECTIONS: Record<string, PolicyField[]> = {
  Retention: [
    field('retention', 'duration', 'none', 'How long messages are kept for a replay or a rewind. 0 keeps none.'),
    field('retentionBytes', 'size', 'no limit', 'Above this size, the oldest retained messages are dropped.'),
  ],
  Limits: [
    { ...field('maxMessages', 'number', 'no limit', 'The greatest depth of the queue.'), isForQueues: true },
    { ...field('overflow', 'text', 'reject', 'At maxMessages: reject, or drop-oldest.'), isForQueues: true },
    field('maxInFlight', 'number', 'no limit', 'How many messages all consumers may hold together.'),
    field('rateLimit.max', 'number', 'no limit', 'At most this many deliveries start…'),
    field('rateLimit.per', 'duration', '', '…in any period of this length.'),
    field('dedupWindow', 'duration', '10m', 'How long a dedupId is remembered.'),
  ],
  Failures: [
    field('maxDeliveries', 'number', '10', 'A message that fails on this delivery is dead-lettered.'),
    field('deadLetter', 'text', 'DLQ.<name>', 'The queue for dead letters.'),
    field('expiry', 'text', 'none', 'The queue for expired messages. Without it they are dropped.'),
    field('redelivery.delay', 'duration', '0, then 100ms', 'The wait before the first retry.'),
    field('redelivery.factor', 'number', '2', 'Each wait is this many times the one before.'),
    field('redelivery.maxDelay', 'duration', '1m', 'The longest wait.'),
    field('redelivery.jitter', 'number', '0', 'From 0 to 1: the share by which a wait is shortened at random.'),
  ],
};

/** Empty if the policy does not set the field. */
export function textOf(policy: PolicyValues, { path, unit }: PolicyField): string {
  const [name, part] = path.split('.');
  const whole = policy[name];
  const value = typeof whole === 'object' ? whole[part] : whole;
  return value === undefined ? '' : UNITS[unit].format(value);
}

/** The fields whose text differs from the stored policy. An emptied field is null. Throws if a text cannot be read. */
export function changeOf(own: PolicyValues, typed: Record<string, string | undefined>): Record<string, unknown> {
  const fields = Object.values(POLICY_SECTIONS).flat();
  const nameOf = ({ path }: PolicyField): string => path.split('.')[0];
  const current = (field: PolicyField): string => typed[field.path] ?? textOf(own, field);
  const changed = new Set(fields.filter((field) => current(field) !== textOf(own, field)).map(nameOf));
  const valueOf = (name: string): unknown => {
    const given = fields.filter((field) => nameOf(field) === name && current(field).trim() !== '');
    if (given.length === 0) return null;
    if (given[0].path === name) return parse(given[0], current(given[0]));
    return Object.fromEntries(given.map((field) => [field.path.split('.')[1], parse(field, current(field))]));
  };
  return Object.fromEntries([...changed].map((name) => [name, valueOf(name)]));
}

function parse({ path, unit }: PolicyField, text: string): string | number {
  const value = UNITS[unit].parse(unit === 'text' ? text : text.trim());
  const isForever = value === Infinity && text.trim() === 'forever';
  if (typeof value === 'string' || Number.isFinite(value) || isForever) return value as string | number;
  throw new Error(`${path} must be ${UNITS[unit].example}, not '${text}'.`);
}

import { checkTiming } from '../../model/schedule/calendar.js';
import { checkOptions, invalid } from '../../model/checks.js';
import { Content } from '../../model/codec/content.js';
import { isTemporary, schemaOf, toDestination } from '../../model/destination.js';
import { SpoolError } from '../../model/errors.js';
import type { SendOptions } from '../../model/options.js';
import { type Schedule, type ScheduleSpec, fromEncodedBody, toEncodedBody } from '../../model/schedule/spec.js';
import { parseBody } from '../../model/schema.js';
import { withoutUndefined } from '../../util/objects.js';
import { checkKeyUse, checkSendOptions, headersOf } from './message-encoder.js';

/** The store keeps the messages of its schedules in memory. */
const MAX_SCHEDULED_BYTES = 2 ** 20;
const FIELDS = new Set(['cron', 'every', 'timezone', 'missed', 'to', 'body', 'options']);

/** Checks and encodes what an application gives to `schedule`. */
export function toScheduleSpec(schedule: Schedule, maxMessageBytes: number): ScheduleSpec {
  checkOptions('the schedule', schedule, FIELDS);
  const { cron, every, timezone = 'UTC', missed = 'last', body } = schedule;
  const timing = { ...withoutUndefined({ cron, every }), timezone };
  checkTiming(timing);
  if (!['last', 'all', 'none'].includes(missed)) throw invalid('missed', "'last', 'all' or 'none'", missed);
  if (schedule.to === undefined) throw invalid('to', 'a destination', schedule.to);
  const to = toDestination(schedule.to);
  if (isTemporary(to)) throw invalid('to', 'a destination that is not temporary', to.name);
  const options: SendOptions = schedule.options === undefined ? {} : schedule.options;
  checkSendOptions(options);
  for (const field of ['dedupId', 'origin', 'deadLetter'] as const) {
    if (options[field] === undefined) continue;
    throw new SpoolError(
      'INVALID_ARGUMENT',
      `options.${field} applies to a single message, so a schedule cannot have it.`,
    );
  }
  const schema = schemaOf(schedule.to);
  if (schema !== undefined) parseBody(schema, body, 'The message');
  const headers = withoutUndefined(headersOf(options) ?? {});
  const maxBytes = Math.min(maxMessageBytes, MAX_SCHEDULED_BYTES);
  // The limit applies to the body and the headers together.
  Content.encode(body, headers, maxBytes);
  const { priority, ttl, delay, persistent, onDuplicate } = options;
  checkKeyUse(to, options.key, onDuplicate);
  const delivery = withoutUndefined({ priority, ttl, delay, persistent, onDuplicate });
  return { timing, missed, to, body: toEncodedBody(Content.encode(body)), headers, delivery };
}

/** The result shares nothing with `spec`. */
export function fromScheduleSpec({ timing, missed, to, body, headers, delivery }: ScheduleSpec): Schedule {
  const options = structuredClone({ ...headers, ...delivery });
  return {
    ...timing,
    missed,
    to: toDestination(to),
    body: fromEncodedBody(body).copy().decodeBody(),
    ...(Object.keys(options).length > 0 && { options }),
  };
}

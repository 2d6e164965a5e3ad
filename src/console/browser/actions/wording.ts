import type { Count, CountedAction } from '../../wire.js';
import type { Query } from '../client.js';
import { formatBytes, formatCount, plural } from '../format.js';
import { showName } from '../names.js';
import type { Action } from './action.js';

type Endpoint = Action['endpoint'];

const messages = (count: number, state: string = ''): string => plural(count, `${state} message`.trim());
const are = (count: number): string => (count === 1 ? 'is' : 'are');
const LATER = 'Messages that arrive from now on stay.';
const IN_FLIGHT = 'A message that a consumer holds is not counted.';

/** The title of the dialog, and its button. */
export function headingOf({ endpoint, subject = '', query }: Action): [title: string, verb: string] {
  const isOne = query?.id !== undefined;
  const headings: Partial<Record<Endpoint, [string, string]>> = {
    purge: isOne ? ['Delete this message?', 'Delete'] : [`Purge ${subject}?`, 'Purge'],
    redrive: [isOne ? 'Redrive this message?' : `Redrive from ${subject}?`, 'Redrive'],
    move: [isOne ? 'Move this message' : `Move messages from ${subject}`, 'Move'],
    replay: [`Replay ${subject}`, 'Replay'],
    seek: [`Rewind ${subject}`, 'Rewind'],
    delete: [`Delete the queue ${subject}?`, 'Delete'],
    policy: [`Change the policy of ${subject}?`, 'Save'],
    send: [`Send a message to ${subject}`, 'Send'],
    unschedule: [`Remove the schedule ${subject}?`, 'Remove'],
  };
  return headings[endpoint] ?? ['', ''];
}

/** What an action will do: the count first, and then its conditions. */
export const QUESTIONS: Record<CountedAction, (count: Count, query: Query) => [string, string]> = {
  purge: ({ count }) => [`${messages(count)} will be purged.`, `${IN_FLIGHT} ${LATER}`],
  redrive: ({ count }) => [
    `${messages(count)} will go back to where ${count === 1 ? 'it' : 'they'} failed.`,
    count === 0 ? 'A dead letter stays if its source was deleted, or while a consumer holds it.' : LATER,
  ],
  move: ({ count }, { to }) => [`${messages(count)} will move to ${showName(String(to))}.`, `${IN_FLIGHT} ${LATER}`],
  replay: ({ count }, { name, to = name }) => [
    `${messages(count)} will be sent again to ${showName(String(to))}.`,
    'Consumers will handle each message a second time. Messages that leave the queue from now on are not replayed.',
  ],
  seek: ({ count, dropped = 0 }) => [
    `The backlog will be ${messages(count, 'retained')}. ${
      dropped === 0 ? 'No waiting message is dropped.' : `${messages(dropped, 'waiting')} will be dropped.`
    }`,
    `Consumers will handle these messages, also if they have done so before. ${LATER}`,
  ],
  delete: (count) => [
    count.count === 0 ? 'The queue holds no messages.' : `${lossOf(count)} will be deleted for good.`,
    'If another message arrives before you confirm, the queue is not deleted. Its policy is kept.',
  ],
  policy: (count) => [
    count.count === 0 ? 'No message is dropped by this change.' : `${lossOf(count)} will be dropped for good.`,
    count.count === 0
      ? 'From then on the policy drops messages as they pass its limits.'
      : 'The policy also drops each message that passes its limits from now on, even before you confirm.',
  ],
};

function lossOf({ count, retained = 0 }: Count): string {
  const parts = [
    count > retained && messages(count - retained, 'waiting'),
    retained > 0 && messages(retained, 'retained'),
  ];
  return parts.filter(Boolean).join(' and ');
}

export const OUTCOMES: Record<Endpoint, (result: { count: number; id: string }) => string> = {
  purge: ({ count }) => `Purged ${messages(count)}.`,
  redrive: ({ count }) => `Redrove ${messages(count)}.`,
  move: ({ count }) => `Moved ${messages(count)}.`,
  replay: ({ count }) => `Replayed ${messages(count)}.`,
  seek: ({ count }) => `Rewound the subscription. ${messages(count)} ${are(count)} in its backlog.`,
  delete: ({ count }) => `Deleted the queue and ${messages(count)}.`,
  policy: ({ count }) => `Saved the policy.${count === 0 ? '' : ` It drops ${messages(count)}.`}`,
  send: ({ id }) => `Sent the message ${id}.`,
  pause: () => 'Paused. Sends continue, and nothing is delivered until you resume.',
  resume: () => 'Resumed.',
  unschedule: () => 'Removed the schedule.',
  compact: ({ count }) => `Compaction freed ${formatBytes(count)}.`,
};

export function shortfallOf(missing: number): string {
  return `${formatCount(missing)} of the counted messages had left, or ${missing === 1 ? 'was' : 'were'} in flight.`;
}

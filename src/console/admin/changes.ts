import { ClientConnection } from '../../client/connection.js';
import { checkChange } from '../../client/plans.js';
import type { Connection } from '../../client/types.js';
import type { Change } from '../../model/admin/plan.js';
import { checkOptions, invalid } from '../../model/checks.js';
import { queue } from '../../model/destination.js';
import { SpoolError } from '../../model/errors.js';
import type { Selection, StartAt } from '../../model/options.js';
import type { PolicyChange } from '../../model/policy.js';
import { oneMessage } from '../messages.js';
import type { ConsoleRights } from '../options.js';
import { destinationOf, integerOf, scopeOf, subscriptionOf } from '../query.js';
import { parseJson } from './json.js';
import { checkRight } from './rights.js';
import type { Count, CountedAction, Outcome } from '../wire.js';

const SELECTION = ['subscription', 'clientId', 'selector', 'id', 'offset'];

/** Besides `name` and `ticket`. A misspelt parameter is refused, so that it never widens an action. */
export const PARAMETERS: Record<CountedAction, string[]> = {
  purge: SELECTION,
  redrive: SELECTION,
  move: [...SELECTION, 'to'],
  replay: ['since', 'until', 'selector', 'to'],
  seek: ['subscription', 'clientId', 'time', 'offset'],
  delete: [],
  policy: ['kind', 'policy'],
};

/** Counts the messages that a change would take. Its ticket binds the change to those messages, and to its user. */
export async function countChange(connection: Connection, change: Change, rights: ConsoleRights): Promise<Count> {
  const { ticket, count, retained, dropped, sources, targets } =
    await ClientConnection.planner(connection).plan(change);
  // Only the broker knows the topics behind a wildcard, and where each dead letter returns to.
  for (const source of sources) checkSource(rights, change, source);
  for (const target of targets) checkRight(rights, 'write', target);
  return { ticket, count, retained, dropped };
}

/** Without a ticket, it takes the messages that are there now. */
export async function applyChange(
  connection: Connection,
  change: Change,
  rights: ConsoleRights,
  ticket: string | null,
): Promise<Outcome> {
  ticket ??= (await countChange(connection, change, rights)).ticket;
  return { count: await ClientConnection.planner(connection).applyPlan(change, ticket) };
}

/** The change that a query asks for, if the visitor has the rights to what the query names. */
export function permittedChange(action: CountedAction, query: URLSearchParams, rights: ConsoleRights): Change {
  checkRight(rights, 'admin', destinationOf(query));
  checkOptions('the query', Object.fromEntries(query), new Set(['name', 'ticket', ...PARAMETERS[action]]));
  const change = checkChange(changeOf(action, query));
  checkSource(rights, change, change.from);
  if (query.has('to')) checkRight(rights, 'write', queue(query.get('to') ?? ''));
  return change;
}

function checkSource(rights: ConsoleRights, change: Change, source: Change['from']): void {
  checkRight(rights, 'admin', source);
  // These can put messages into a queue that the visitor may read.
  const reroutes = change.action === 'policy' && (change.policy.deadLetter ?? change.policy.expiry ?? null) !== null;
  if (reroutes || change.action === 'move' || change.action === 'replay') checkRight(rights, 'read', source);
}

function changeOf(action: CountedAction, query: URLSearchParams): Change {
  const from = destinationOf(query);
  const to = query.get('to');
  switch (action) {
    case 'purge':
    case 'redrive':
      return { action, from, selection: selectionOf(query) };
    case 'move':
      return { action, from, selection: selectionOf(query), to: queue(to ?? '') };
    case 'replay': {
      if (!query.has('since')) throw invalid('since', 'a time in epoch milliseconds', undefined);
      const until = query.has('until') ? integerOf(query, 'until') : undefined;
      const request = { since: integerOf(query, 'since'), until, selector: query.get('selector') ?? undefined };
      return { action, from, request: { ...request, to: to === null ? from : queue(to) } };
    }
    case 'seek':
      return { action, from, options: { subscription: '', ...subscriptionOf(query), to: startOf(query) } };
    case 'delete':
      return { action, from };
    case 'policy':
      return { action, from, policy: parseJson('The policy', query.get('policy') ?? '', JSON.parse) as PolicyChange };
  }
}

/** A malformed selection is refused, and never means the whole backlog. */
function selectionOf(query: URLSearchParams): Selection {
  const scope = scopeOf(query);
  if (!query.has('id') && !query.has('offset')) return scope.selection;
  const id = query.get('id');
  if (!id || !query.get('offset') || query.has('selector')) {
    throw new SpoolError('INVALID_ARGUMENT', 'To choose one message, give its id and its offset, and no selector.');
  }
  return oneMessage(scope, id, integerOf(query, 'offset')).selection;
}

function startOf(query: URLSearchParams): StartAt {
  if (query.has('time') && query.has('offset')) {
    throw new SpoolError('INVALID_ARGUMENT', 'Rewind to a time or to an offset, not to both.');
  }
  if (query.has('time')) return { time: integerOf(query, 'time') };
  return query.has('offset') ? { offset: integerOf(query, 'offset') } : 'earliest';
}

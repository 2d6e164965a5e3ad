import type { IncomingMessage } from 'node:http';
import type { Connection, Message } from '../client/types.js';
import { checkOptions } from '../model/checks.js';
import type { Destination } from '../model/destination.js';
import { performance } from '../util/timers.js';
import { forbidden, loginOf } from './access-control.js';
import { PARAMETERS, applyChange, countChange, permittedChange } from './admin/changes.js';
import { checkRight, mayRead } from './admin/rights.js';
import { sendDraft } from './admin/send.js';
import { describeDestination, listSchedules, removeSchedule } from './admin/settings.js';
import { wholeOf } from './body.js';
import { groupByReason } from './dead-letters.js';
import { describeMessage, findMessage, listMessages, oneMessage, openMessage } from './messages.js';
import type { Monitor } from './monitor.js';
import type { ConsoleRights } from './options.js';
import { destinationOf, integerOf, scopeOf, subscriptionOf } from './query.js';
import { type Reply, json } from './reply.js';
import { Scanner, type Scope } from './scanner.js';
import { type CountedAction, MAX_SKIP, type Outcome, type Overview } from './wire.js';

const PAUSE_PARAMETERS = new Set(['name', 'subscription', 'clientId']);
const SEND_PARAMETERS = new Set(['name', 'kind']);

/** Arguments come in the query, so that a service's body parser has nothing to take away. Each checks its own rights. */
type Answer<Result> = (query: URLSearchParams, rights: ConsoleRights, request: IncomingMessage) => Promise<Result>;

export interface Endpoint {
  /** Those that change something are posted. */
  readonly isWrite: boolean;
  readonly answer: Answer<Reply>;
}

const read = (answer: Answer<unknown>): Endpoint => ({
  isWrite: false,
  answer: async (...call) => json(await answer(...call)),
});
const write = (answer: Answer<object>): Endpoint => ({ ...read(answer), isWrite: true });

/** What the page calls, by path. */
export function createApi(connection: Connection, monitor: Monitor): Map<string, Endpoint> {
  const { admin, storeId } = connection;
  const scanner = new Scanner(connection);
  const message = (query: URLSearchParams, rights: ConsoleRights): Promise<Message> =>
    openMessage(scanner, oneMessage(readable(query, rights), query.get('id') ?? '', integerOf(query, 'offset')));
  const setPaused = (call: 'pause' | 'resume'): Endpoint =>
    write(async (query, rights) => {
      await admin[call](administered(query, rights, PAUSE_PARAMETERS), subscriptionOf(query));
      return {};
    });
  const endpoints: Record<string, Endpoint> = {
    '/api/overview': read(async (_, rights): Promise<Overview> => {
      const stats = await monitor.statsFor(rights);
      return {
        storeId,
        isAdmin: rights.admin === true,
        isLocalAdmin: rights.mayAdminister !== undefined,
        time: performance.now(),
        stats,
      };
    }),
    '/api/destination': read((query, rights) => describeDestination(connection, destinationOf(query), rights)),
    '/api/messages': read((query, rights) =>
      listMessages(scanner, readable(query, rights), integerOf(query, 'skip', MAX_SKIP)),
    ),
    '/api/message': read(async (query, rights) =>
      describeMessage(await message(query, rights), integerOf(query, 'part'), rights),
    ),
    '/api/body': {
      isWrite: false,
      answer: async (query, rights) => ({
        type: 'application/octet-stream',
        body: wholeOf((await message(query, rights)).body),
      }),
    },
    '/api/find': read((query, rights) =>
      findMessage(connection, scanner, readable(query, rights), query.get('text') ?? ''),
    ),
    '/api/reasons': read((query, rights) => groupByReason(scanner, readable(query, rights), rights)),
    '/api/schedules': read((_, rights) => listSchedules(connection, rights)),
    '/api/unschedule': write(async (query, rights) => {
      await removeSchedule(connection, query.get('schedule') ?? '', rights);
      return {};
    }),
    '/api/send': write(async (query, rights, request) => ({
      id: await sendDraft(connection, administered(query, rights, SEND_PARAMETERS), request),
    })),
    '/api/pause': setPaused('pause'),
    '/api/resume': setPaused('resume'),
    '/api/compact': write(async (_, rights): Promise<Outcome> => {
      if (rights.admin !== true) throw forbidden('You need admin rights to the whole store.');
      const before = await admin.stats();
      await admin.compact();
      return { count: Math.max(before.diskBytes - (await admin.stats()).diskBytes, 0) };
    }),
  };
  for (const action of Object.keys(PARAMETERS) as CountedAction[]) {
    const counted = (run: typeof applyChange | typeof countChange): Endpoint =>
      write(async (query, rights, request) => {
        const change = { ...permittedChange(action, query, rights), user: loginOf(request)?.user };
        return run(connection, change, rights, query.get('ticket'));
      });
    endpoints[`/api/${action}/count`] = counted(countChange);
    endpoints[`/api/${action}`] = counted(applyChange);
  }
  return new Map(Object.entries(endpoints));
}

function administered(query: URLSearchParams, rights: ConsoleRights, known: ReadonlySet<string>): Destination {
  const destination = destinationOf(query);
  checkRight(rights, 'admin', destination);
  checkOptions('the query', Object.fromEntries(query), known);
  return destination;
}

function readable(query: URLSearchParams, rights: ConsoleRights): Scope {
  const scope = scopeOf(query);
  checkRight(rights, 'read', scope.from);
  // A name with a wildcard stands for several topics, so each message is checked as well.
  return { ...scope, isVisible: ({ destination }) => mayRead(rights, destination) };
}

import { BODIES } from './traffic.js';

/** `share` shortens the turns of those far behind, and `backlog` their drains, so that a run takes minutes. */
export const ENTRANTS = [
  { name: 'spoolmq', title: 'spoolmq', share: 1, backlog: 1 },
  { name: 'sqlite', title: 'SQLite', isPeer: true, share: 1, backlog: 1 },
  { name: 'sqlite-rows', title: 'SQLite by row', isPeer: true, share: 1 },
  { name: 'lmdb', title: 'LMDB', isPeer: true, share: 1, backlog: 1 },
  { name: 'plainjob', title: 'plainjob', isPeer: true, share: 0.3, backlog: 0.02 },
  { name: 'redis', title: 'Redis Streams', isPeer: true, needsRedis: true, share: 0.3, backlog: 0.02 },
  { name: 'bullmq', title: 'BullMQ', isPeer: true, needsRedis: true, share: 0.3, backlog: 0.002 },
  { name: 'disk', title: 'Disk limit', share: 0.5 },
];

const ALL = ENTRANTS.map(({ name }) => name).filter((name) => name !== 'sqlite-rows');
const WITH_ROWS = [...ALL, 'sqlite-rows'];
const KINDS = ['send', 'cycle'];
const overPeers = (ratio) => ({ ratio, against: ENTRANTS.filter(({ isPeer }) => isPeer).map(({ name }) => name) });

/** `measure` names an export of measure.js. It runs for `duration` ms, or over `count` messages, `repeats` times a round. */
function workload(fields) {
  return { measure: 'steady', body: '256B', width: 256, duration: 1000, repeats: 1, entrants: ALL, ...fields };
}

const inFlight = (kind, width) => ({ name: `${kind}-${width}`, title: `${kind}, ${width} in flight`, kind, width });

export const HEADLINE = [
  // Long enough for a store to turn over several segments, in the warm-up as well.
  ...KINDS.map((kind) =>
    workload({ ...inFlight(kind, 256), duration: 3000, repeats: 2, entrants: WITH_ROWS, target: overPeers(2) }),
  ),
  ...KINDS.map((kind) => workload({ ...inFlight(kind, 1), entrants: WITH_ROWS, target: overPeers(1.1) })),
  ...KINDS.map((kind) =>
    workload({
      name: `${kind}-batch`,
      title: `${kind}, batches of 1,000`,
      kind,
      width: 1000,
      batched: true,
      target: overPeers(2),
    }),
  ),
  workload({
    name: 'listen',
    title: 'listen and forward, 64 at once',
    measure: 'relay',
    width: 64,
    count: 400_000,
    entrants: ['spoolmq', 'sqlite'],
    target: { ratio: 2, against: ['sqlite'] },
  }),
  workload({
    name: 'drain',
    title: 'reopen and drain a backlog',
    measure: 'drainBacklog',
    width: 1000,
    count: 1_000_000,
    entrants: ALL.filter((name) => name !== 'disk'),
    target: overPeers(2),
  }),
];

export const BY_BODY = ['64B', 'text', 'object', '4KiB', '1MiB'].flatMap((body) =>
  KINDS.map((kind) => {
    const width = body === '1MiB' ? 16 : 256;
    const title = `${kind} ${BODIES[body].title}, ${width} in flight`;
    const fields = { name: `${kind}-${body}`, title, kind, body, width, duration: 700 };
    if (kind !== 'send' || BODIES[body].bytes < 4096) return workload(fields);
    return workload({ ...fields, duration: 1000, target: { ratio: 0.7, against: ['disk'] } });
  }),
);

export const BY_POLICY = Object.entries({ interval: { interval: 100 }, never: 'never' }).flatMap(([policy, fsync]) =>
  KINDS.flatMap((kind) =>
    [1, 256].map((width) => {
      const { name, title } = inFlight(kind, width);
      const own = { name: `${name}-${policy}`, title: `${policy}: ${title}`, options: { fsync } };
      return workload({ ...own, kind, width, duration: 700, entrants: ['spoolmq'] });
    }),
  ),
);

export const ON_SLOW_DISK = [1, 16, 256, 4096].map((width) =>
  workload({
    name: `slow-${width}`,
    title: `send, ${width} in flight, 10 ms syncs`,
    measure: 'onSlowDisk',
    kind: 'send',
    width,
    syncDelay: 10,
    duration: 400,
    entrants: ['spoolmq'],
  }),
);

export const WORKLOADS = [...HEADLINE, ...BY_BODY, ...BY_POLICY, ...ON_SLOW_DISK];

/** What must hold against SQLite alone, whatever features are added. */
export const FLOORS = HEADLINE.slice(0, 4).flatMap((headline) =>
  ['sqlite-rows', 'sqlite'].map((rival) => ({
    ...headline,
    target: { ratio: headline.width === 1 ? 0.9 : 1.5, against: [rival] },
  })),
);

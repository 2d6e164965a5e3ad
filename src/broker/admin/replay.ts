import type { Destination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import { SpoolError, show } from '../../model/errors.js';
import type { ReplayRequest } from '../../model/options.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { compileSelection } from '../../selector/selector.js';
import { RETENTION_ID, type ReadonlyLog } from '../../store/api/catalog.js';
import { Durability, type MessageStore } from '../../store/api/message-store.js';
import type { ReadonlyOffsetSet } from '../../util/offset-set.js';
import { IdSet } from '../history/id-set.js';
import { noDestination } from './backlog-finder.js';
import { Copier, type CopyServices } from './copier.js';
import { findRetained } from './dry-run.js';
import type { MessageSet } from './message-set.js';

const BATCH_BYTES = 256 * 1024;

/**
 * Sends copies of what a queue retains, in many transactions. A failure does not undo the earlier ones.
 * With `counted`, a dry run only fills that set, whatever room the target has now, and a real run sends only its members.
 * Requires: all accepted commits have taken effect, and no other replay, move or redrive is under way.
 */
export async function replay(
  services: CopyServices,
  from: Destination,
  request: ReplayRequest,
  counted?: MessageSet,
): Promise<number> {
  const { store, committer } = services;
  const { since, until = Infinity, to = from, dryRun } = request;
  const selector = compileSelection(request);
  const log = findSource(services, from);
  // What leaves the queue from now on, as the copies soon may, is not part of this call.
  const retained = (dryRun ? undefined : counted?.in(log)) ?? (await findRetained(services, log));
  const slice = new TimeSlice(store.clock, store);
  const taken = await findWaiting(store, store.catalog.findLog(to), since, until, slice);
  const copier = new Copier(services, dryRun);
  const offsets = offsetsSentBetween(log, retained, since, until);
  for (let next = offsets.next(); !next.done && !copier.hasMetFullQueue; await slice.next()) {
    const builder = committer.begin();
    const goesOn = (): boolean => builder.bytes < BATCH_BYTES && !copier.hasMetFullQueue && !slice.isOver();
    for (; !next.done && goesOn(); next = offsets.next()) {
      const message = readIfSentBetween(store, log, next.value, since, until);
      if (message === undefined || taken.has(message) || !(selector?.(message) ?? true)) continue;
      taken.add(message);
      if (dryRun && counted) counted.in(log).add(next.value);
      else copier.add(builder, copyOf(store.read(log, next.value), to));
    }
    if (!dryRun) await builder.write(Durability.policy);
  }
  return copier.conclude(
    'replayed',
    'Raise the limit, and replay again before the replayed messages are consumed, or they are sent twice.',
  );
}

function findSource({ store, router }: CopyServices, from: Destination): ReadonlyLog {
  const log = router.isDeleted(from) ? undefined : store.catalog.findLog(from);
  if (log === undefined) throw noDestination(from);
  if (router.policies.of(from).retention && !log.temporary) return log;
  const problem = `The queue ${show(from.name)} has no retention, so it keeps no messages to replay.`;
  throw new SpoolError('ILLEGAL_STATE', `${problem} Set retention in an entry of policies.`);
}

/** The ids that wait in the target. A copy has the time of its original, so only that span of time is read. */
async function findWaiting(
  store: MessageStore,
  target: ReadonlyLog | undefined,
  since: number,
  until: number,
  slice: TimeSlice,
): Promise<IdSet> {
  const ids = new IdSet();
  if (target?.queue === undefined) return ids;
  for (const offset of offsetsSentBetween(target, target.queue.unacked.clone(), since, until)) {
    const message = readIfSentBetween(store, target, offset, since, until);
    if (message !== undefined) ids.add(message);
    if (slice.isOver()) await slice.next();
  }
  return ids;
}

/** Leaves out each block of the index whose messages were all sent at other times. */
function* offsetsSentBetween(
  log: ReadonlyLog,
  offsets: ReadonlyOffsetSet,
  since: number,
  until: number,
): Generator<number, void> {
  for (let block = log.blockFrom(offsets.next(0)); block !== undefined;) {
    const end = block.last + 1;
    // After compaction a block may begin among offsets that were visited. Their ids are known by then.
    if (block.lastSent >= since && block.firstSent <= until) yield* offsets.values(block.first, end);
    block = log.blockFrom(end);
  }
}

/** Without its body. Undefined also if the message has been dropped meanwhile. */
function readIfSentBetween(
  store: MessageStore,
  log: ReadonlyLog,
  offset: number,
  since: number,
  until: number,
): Envelope | undefined {
  const isStored = log.queue?.unacked.has(offset) || log.ackStates.get(RETENTION_ID)?.unacked.has(offset);
  const message = isStored && !log.isDeleted ? store.read(log, offset, false) : undefined;
  return message !== undefined && message.timestamp >= since && message.timestamp <= until ? message : undefined;
}

/** In another queue a dead letter becomes an ordinary message, as after a move. */
function copyOf(message: Envelope, to: Destination): Envelope {
  const failure = to.name === message.destination.name ? message.headers.failure : undefined;
  const copy = message.forward(to, { ...message.headers, failure, origin: undefined, firstHand: undefined });
  copy.expiration = copy.due = 0;
  return copy;
}

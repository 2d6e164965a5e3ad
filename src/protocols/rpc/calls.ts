import {
  MAX_KEY_BYTES,
  checkMove,
  checkPause,
  checkRef,
  checkRemoval,
  checkSeek,
  toReplayRequest,
  checkXid,
} from '../../client/arguments.js';
import { checkChange } from '../../client/plans.js';
import { copyPlace } from '../../client/send/message-encoder.js';
import { selectionIn } from '../../model/admin/plan.js';
import { checkDuration, checkName, checkType, invalid } from '../../model/checks.js';
import { type Destination, type Target, isTemporary, toDestination } from '../../model/destination.js';
import type { Envelope } from '../../model/envelope.js';
import type { MessageRef } from '../../model/headers.js';
import { checkSettingsChange } from '../../model/policy.js';
import type * as model from '../../model/provider.js';
import { OBJECTS_WEIGHT } from '../../server/limits.js';
import type { ServerSession } from '../../server/server-session.js';
import { unsupported } from '../stomp/frame-handler.js';
import type { ClientClock } from './server/client-clock.js';
import type { Consumers } from './server/consumers.js';
import type { DeliveryTags } from './server/delivery-tags.js';
import { allowedTargets, readSchedule } from './server/schedules.js';
import { readSends } from './server/sends.js';
import { writeDeliveries } from './wire.js';

// The table of all calls. The server dispatches by it, and the client takes its methods and their types from it.
// To add a call, add it to an interface in model/provider.ts and to `FORWARDED` below.

export interface CallContext {
  readonly session: ServerSession;
  readonly tags: DeliveryTags;
  readonly consumers: Consumers;
  readonly clock: ClientClock;
}

export interface CallSpec<Args extends unknown[] = never[], Result = unknown> {
  /** A second attempt could apply it twice, or get another result. After a lost connection it fails with IN_DOUBT. */
  readonly isUnrepeatable?: true;
  /** It concerns the whole store, so it needs the admin right to every destination. */
  readonly isForAdmins?: true;
  /** Only a few such calls of a client run at a time. */
  readonly hasLargeReply?: true;
  /**
   * Checks the arguments, which come from the wire and may have any type. It must reach the provider before it awaits
   * anything, so that calls take effect in order. A first argument or a result that is a Buffer is a list of messages.
   */
  serve(context: CallContext, ...args: Args): Promise<Result> | Result;
}

/** The methods of a provider whose arguments and results cross the wire as they are. */
export type ForwardedCalls = Readonly<
  Required<
    Omit<model.AdminProvider & model.BridgeProvider & model.CoordinationProvider & model.XaProvider, 'prepare'>
  > &
    model.ScheduleProvider &
    Pick<model.MessagingProvider, 'policyOf' | 'cancel' | 'unsubscribe' | 'createTemporaryQueue'>
>;
export type ForwardedName = keyof ForwardedCalls;
type SpecOf<Method> = Method extends (...args: infer Args) => Promise<infer Result> ? CallSpec<Args, Result> : never;

export const FORWARDED: { readonly [Name in ForwardedName]: SpecOf<ForwardedCalls[Name]> } = {
  policyOf: {
    async serve({ session }, target) {
      const from = toDestination(target);
      if (!isTemporary(from)) session.acl.check('read', from);
      return session.provider.policyOf(from);
    },
  },
  cancel: {
    isUnrepeatable: true,
    serve: ({ session }, target, ref) => session.provider.cancel(...refer(session, target, ref)),
  },
  unsubscribe: { isUnrepeatable: true, serve: ({ session }, name) => session.unsubscribe(name) },
  createTemporaryQueue: {
    serve({ session }, key) {
      checkName('A key', key);
      return session.createTemporaryQueue(key);
    },
  },
  settle: {
    isUnrepeatable: true,
    isForAdmins: true,
    serve({ session }, xid, outcome, release) {
      checkXid(xid);
      if (outcome !== 'commit' && outcome !== 'rollback') throw invalid('The outcome', 'commit or rollback', outcome);
      return session.provider.settle(xid, outcome, release === undefined ? undefined : checkedRelease(release));
    },
  },
  listPrepared: { isForAdmins: true, hasLargeReply: true, serve: ({ session }) => session.provider.listPrepared() },
  remember: {
    isForAdmins: true,
    serve({ session }, key, value) {
      checkName('A value', value, 16 * MAX_KEY_BYTES);
      return session.provider.remember(checked('A key', key), value);
    },
  },
  forget: { isForAdmins: true, serve: ({ session }, key) => session.provider.forget(checked('A key', key)) },
  claim: {
    isForAdmins: true,
    serve: ({ session }, name, again) => session.claim(checked('A name', name), again === true),
  },
  unclaim: { isForAdmins: true, serve: ({ session }, name) => session.unclaim(name) },
  settledOffset: {
    serve({ session }, source, subscription) {
      if (subscription !== null) checkName('subscription', subscription);
      return session.provider.settledOffset(permitted(session, 'read', source), subscription);
    },
  },
  settleOrigin: {
    serve: ({ session }, target, settled) =>
      session.provider.settleOrigin(permitted(session, 'write', target), copyPlace('The settled place', settled)),
  },
  configure: {
    serve({ session: { acl, provider } }, { policy, policies, maxBytes, segmentBytes }, fsync) {
      const settings = { policy, policies, maxBytes, segmentBytes };
      if (Object.values(settings).some((value) => value !== undefined)) acl.checkAdmin();
      checkSettingsChange(settings);
      if (typeof fsync === 'object') checkDuration('fsync.interval', fsync.interval ?? null);
      if (provider.configure === undefined) throw unsupported('store options on a broker that has no store');
      return provider.configure(settings, fsync);
    },
  },
  ping: { serve: ({ session }) => session.provider.ping() },
  stats: { isForAdmins: true, hasLargeReply: true, serve: ({ session }) => session.provider.stats() },
  compact: { isForAdmins: true, serve: ({ session }) => session.provider.compact() },
  backup: {
    isUnrepeatable: true,
    isForAdmins: true,
    serve({ session }, directory) {
      if (typeof directory === 'string' && /^[^\0]+$/.test(directory)) return session.provider.backup(directory);
      throw invalid('The backup directory', 'a path', directory);
    },
  },
  policies: { isForAdmins: true, hasLargeReply: true, serve: ({ session }) => session.provider.policies() },
  plan: {
    isForAdmins: true,
    hasLargeReply: true,
    serve({ session }, given) {
      const change = checkChange(given);
      return session.withSelector(selectionIn(change), () => session.provider.plan(change));
    },
  },
  applyPlan: {
    isUnrepeatable: true,
    isForAdmins: true,
    serve: ({ session }, change, ticket) =>
      session.provider.applyPlan(checkChange(change), checked('A ticket', ticket)),
  },
  setPaused: {
    serve({ session }, target, options, isPaused) {
      const from = permitted(session, 'admin', target);
      checkPause(from, options);
      return session.provider.setPaused(from, options, isPaused === true);
    },
  },
  deleteDestination: {
    isUnrepeatable: true,
    serve: ({ session }, target, force) =>
      session.provider.deleteDestination(permitted(session, 'admin', target), force === true),
  },
  replay: {
    isUnrepeatable: true,
    serve({ session }, source, options) {
      const from = permitted(session, 'admin', source);
      const request = toReplayRequest(from, options);
      if (request.to !== undefined && request.to.name !== from.name) session.acl.check('write', request.to);
      return session.withSelector(request, () => session.provider.replay(from, request));
    },
  },
  seek: {
    isUnrepeatable: true,
    serve({ session }, source, options) {
      const from = permitted(session, 'admin', source);
      checkSeek(from, options);
      return session.provider.seek(from, options);
    },
  },
  move: {
    isUnrepeatable: true,
    serve({ session }, source, target, options) {
      const [from, to] = [permitted(session, 'admin', source), permitted(session, 'write', target)];
      checkMove(from, to, options);
      return session.withSelector(options, () => session.provider.move(from, to, options));
    },
  },
  schedule: {
    serve: ({ session }, name, spec, allowed) =>
      session.provider.schedule(
        checked('A schedule name', name),
        readSchedule(session, spec),
        allowedTargets(session, allowed),
      ),
  },
  unschedule: {
    isUnrepeatable: true,
    serve: ({ session }, name, allowed) =>
      session.provider.unschedule(checked('A schedule name', name), allowedTargets(session, allowed)),
  },
  schedules: { isForAdmins: true, hasLargeReply: true, serve: ({ session }) => session.provider.schedules() },
  purge: {
    isUnrepeatable: true,
    serve({ session }, target, selection) {
      const from = permitted(session, 'admin', target);
      checkRemoval(from, selection);
      return session.withSelector(selection, () => session.provider.purge(from, selection));
    },
  },
  redrive: {
    isUnrepeatable: true,
    serve({ session }, target, selection) {
      const from = permitted(session, 'admin', target);
      checkRemoval(from, selection);
      if (from.kind !== 'queue') throw invalid('The source of a redrive', 'a dead-letter queue', from);
      return session.withSelector(selection, () => session.provider.redrive(from, selection));
    },
  },
};

/** A batch that weighs less is taken even while the server's memory is full. */
const FREE_BATCH_BYTES = 1000 * OBJECTS_WEIGHT;

const OUTCOMES: readonly model.Release['outcome'][] = [
  'unseen',
  'refused',
  'closed',
  'rolled-back',
  'failed',
  'postponed',
  'rejected',
];

/** The other calls carry messages, or name deliveries by their tags and consumers by their ids. */
export const CALLS = {
  ...FORWARDED,
  commit: {
    isUnrepeatable: true,
    serve: (context, sends: Buffer, acks: number[], lazy: boolean) =>
      transact(context, sends, acks, (...parts) => context.session.provider.commit(...parts, lazy === true)),
  },
  commitTransaction: {
    isUnrepeatable: true,
    serve: (context, sends: Buffer, acks: number[]) =>
      transact(context, sends, acks, (...parts) => context.session.provider.commitTransaction(...parts)),
  },
  prepare: {
    isUnrepeatable: true,
    isForAdmins: true,
    serve(context, sends: Buffer, acks: number[], xid: string) {
      checkXid(xid);
      return transact(context, sends, acks, (...parts) => context.session.provider.prepare(xid, ...parts));
    },
  },
  release: { serve: ({ tags }, held: number[], release: model.Release) => tags.release(held, checkedRelease(release)) },
  resume: { serve: ({ tags }, held: number[]) => tags.resume(held) },
  markSeen: { serve: ({ tags }, seen: number[]) => tags.markSeen(seen) },
  subscribe: { serve: ({ consumers }, ...args: Parameters<Consumers['subscribe']>) => consumers.subscribe(...args) },
  poll: {
    hasLargeReply: true,
    serve: ({ consumers }, ...args: Parameters<Consumers['poll']>) => consumers.poll(...args),
  },
  fetchAhead: { hasLargeReply: true, serve: ({ consumers }, id: number, max: number) => consumers.fetchAhead(id, max) },
  bookBatch: { serve: ({ consumers }, id: number) => consumers.bookBatch(id) },
  closeFeed: { serve: ({ consumers }, id: number) => consumers.closeFeed(id) },
  browse: {
    hasLargeReply: true,
    serve: ({ consumers }, ...args: Parameters<Consumers['browse']>) => consumers.browse(...args),
  },
  get: {
    hasLargeReply: true,
    async serve({ session }, target: Target, ref: MessageRef) {
      const found = await session.provider.get(...refer(session, target, ref));
      return writeDeliveries(found === undefined ? [] : [found], 0);
    },
  },
  page: { hasLargeReply: true, serve: ({ consumers }, id: number) => consumers.page(id) },
  closeBrowser: { serve: ({ consumers }, id: number) => consumers.closeBrowser(id) },
} satisfies Record<string, CallSpec>;

export type CallName = keyof typeof CALLS;
type Serve<Name extends CallName> = (typeof CALLS)[Name]['serve'];
export type ArgsOf<Name extends CallName> = Parameters<Serve<Name>> extends [CallContext, ...infer Args] ? Args : never;
export type ResultOf<Name extends CallName> = Awaited<ReturnType<Serve<Name>>>;

/** If a send was a duplicate, resolves with the `duplicateOf` of each send. */
async function transact(
  { session, tags, clock }: CallContext,
  messages: Buffer,
  acks: number[],
  write: (sends: Envelope[], deliveries: model.Delivery[]) => Promise<void>,
): Promise<(string | undefined)[] | undefined> {
  const sends = readSends(session, clock, messages);
  // The call itself is counted as one message. A lone batch may be as large as a transaction, so this is no `take`.
  const memoryBytes = Math.max(sends.length - 1, 0) * OBJECTS_WEIGHT;
  if (memoryBytes > FREE_BATCH_BYTES && session.memory.isPoolFull) throw session.memory.refusal('this batch', 0);
  session.memory.add(memoryBytes);
  try {
    await tags.settle(acks, (deliveries) => write(sends, deliveries));
  } finally {
    session.memory.add(-memoryBytes);
  }
  return sends.some(({ duplicateOf }) => duplicateOf !== undefined)
    ? sends.map(({ duplicateOf }) => duplicateOf)
    : undefined;
}

function checked(what: string, key: string): string {
  checkName(what, key, MAX_KEY_BYTES);
  return key;
}

function checkedRelease({ outcome, delay, reason, error, isCrash, isTimeout }: model.Release): model.Release {
  if (!OUTCOMES.includes(outcome)) throw invalid('The outcome', OUTCOMES.join(' or '), outcome);
  checkDuration('delay', delay);
  checkType('reason', reason, 'string');
  checkType('error', error, 'string');
  checkType('isCrash', isCrash, 'boolean');
  checkType('isTimeout', isTimeout, 'boolean');
  return { outcome, delay, reason, error, isCrash, isTimeout };
}

function refer(session: ServerSession, target: Target, ref: MessageRef): [Destination, MessageRef] {
  const from = permitted(session, 'read', target);
  return [from, checkRef(from, ref)];
}

function permitted({ acl }: ServerSession, right: 'read' | 'write' | 'admin', target: Target): Destination {
  const destination = toDestination(target);
  acl.check(right, destination);
  return destination;
}

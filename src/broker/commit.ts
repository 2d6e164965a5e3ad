import { DONE } from '../model/deferred.js';
import type { Envelope } from '../model/envelope.js';
import { MESSAGE_OVERHEAD_BYTES } from '../model/provider.js';
import type { Log } from '../store/log.js';
import { Reason } from '../store/records.js';
import { Durability } from '../store/store.js';
import type { Broker } from './broker.js';
import type { LocalDelivery } from './delivery.js';
import { Draft } from './draft.js';

/** While more than this waits for the disk, a non-persistent send waits too. It also lets the event loop turn. */
const MAX_UNAWAITED_BYTES = 2 ** 20;

/** Applies an application's sends and acknowledgements as one transaction. It may throw as well as reject. */
export function commit(
  broker: Broker,
  sends: readonly Envelope[],
  acks: readonly LocalDelivery[],
  clientId: string | undefined,
  lazy: boolean,
): Promise<void> {
  const { store } = broker;
  const durability = lazy ? Durability.written : Durability.policy;
  // A lone acknowledgement and a lone, plain send are most of all traffic, and need no draft.
  if (sends.length === 0 && acks.length === 1) {
    return store.writer.acknowledge(acks[0].dispatcher.backlog, acks[0].envelope.offset, durability);
  }
  if (sends.length === 1 && acks.length === 0 && isPlain(sends[0])) {
    const envelope = sends[0];
    const { log, cap } = broker.routes.to(envelope.destination);
    if (cap === Infinity) {
      const bytes = envelope.bytes + MESSAGE_OVERHEAD_BYTES;
      store.space.admit(bytes, 'send');
      store.writer.begin(bytes, false).message(log as Log, envelope);
      return store.writer.commit(durability);
    }
  }

  const draft = new Draft(broker);
  let isPersistent = acks.length > 0;
  for (const envelope of sends) {
    draft.send(envelope, clientId);
    isPersistent ||= envelope.persistent || envelope.headers.b !== undefined;
  }
  for (const { dispatcher, envelope } of acks) draft.remove(dispatcher.backlog, Reason.acknowledged, envelope.offset);
  draft.checkCaps();
  if (isPersistent) return draft.write(acks.length > 0 ? 'move' : 'send', durability);
  return withoutWaiting(broker, sends, draft.write('send', Durability.written));
}

function isPlain({ destination, persistent, dedupId, headers }: Envelope): boolean {
  return destination.kind === 'queue' && persistent && dedupId === undefined && headers.b === undefined;
}

/** The sender goes on at once, so it is the consumers who wait for the write. */
function withoutWaiting(broker: Broker, sends: readonly Envelope[], write: Promise<void>): Promise<void> {
  if (write === DONE || broker.store.pendingBytes > MAX_UNAWAITED_BYTES) return write;
  for (const { destination } of sends) {
    const { log, subscribers } = broker.routes.to(destination);
    if (log?.queue !== undefined) broker.queues.sourceOf(log).holdPollsFor(write);
    for (const { source } of subscribers) source.holdPollsFor(write);
  }
  broker.warnIfRefused(write);
  return DONE;
}

import { MAX_KEY_BYTES, checkRef } from '../../../client/arguments.js';
import {
  checkKeyUse,
  fitsTransaction,
  headersOf,
  heapBytesOf,
  transactionTooLarge,
} from '../../../client/send/message-encoder.js';
import { checkInteger, checkName, invalid } from '../../../model/checks.js';
import { BodyKind } from '../../../model/codec/content.js';
import { MAX_KEY_LIST_BYTES } from '../../../model/codec/key-list.js';
import { tooLarge } from '../../../model/codec/refusal.js';
import { MAX_KEY_LISTS } from '../../../model/codec/tags.js';
import { fromSourceHeader } from '../../../model/dead-letter.js';
import { toDestination } from '../../../model/destination.js';
import { type Envelope, hashKey } from '../../../model/envelope.js';
import { MESSAGE_OVERHEAD_BYTES } from '../../../model/provider.js';
import type { ServerSession } from '../../../server/server-session.js';
import { ListReader } from '../wire.js';
import type { ClientClock } from './client-clock.js';

const MAX_48_BITS = 2 ** 48 - 1;
/** Headers of up to this size are cheap to decode, whatever they hold. */
const UNCHECKED_HEADER_BYTES = 4096;

/** Makes envelopes of a list of messages from the wire. The store trusts envelopes, so every field is checked here. */
export function readSends(session: ServerSession, clock: ClientClock, messages: Buffer): Envelope[] {
  if (!Buffer.isBuffer(messages)) throw invalid('The sends', 'a list of messages', messages);
  const reader = new ListReader(messages, session.provider.idPrefix);
  const clientTime = reader.double();
  checkInteger("The client's time", clientTime, 0, MAX_48_BITS);
  const isSameClock = clientTime === 0;
  if (!isSameClock) clock.compare(clientTime);
  const sends: Envelope[] = [];
  for (let bytes = 0, heapBytes = 0; reader.hasMore;) {
    const envelope = reader.message(isSameClock ? undefined : clock);
    checkEnvelope(envelope, session.maxMessageBytes);
    session.checkSend(envelope);
    bytes += envelope.bytes + MESSAGE_OVERHEAD_BYTES;
    if (!fitsTransaction(bytes, (heapBytes += heapBytesOf(envelope)))) throw transactionTooLarge(bytes);
    sends.push(envelope);
  }
  return sends;
}

function checkEnvelope(envelope: Envelope, maxBytes: number): void {
  const { content, priority, expiration, due, dedupId } = envelope;
  envelope.destination = toDestination(envelope.destination);
  checkInteger('The serial of an id', envelope.serial, 0, MAX_48_BITS);
  checkInteger('A timestamp', envelope.timestamp, 0, MAX_48_BITS);
  checkInteger('priority', priority, 0, 9);
  if (!(Math.min(expiration, due) >= 0 && Math.max(expiration, due) <= MAX_48_BITS)) {
    throw invalid('The times of a message', 'in range', [expiration, due]);
  }
  checkInteger('The kind of a body', content.bodyKind, BodyKind.text, BodyKind.data);
  checkInteger('The length of the headers', content.headerBytes, 0, content.length);
  if (content.keyLists.length > MAX_KEY_LISTS || envelope.bytes - content.length > MAX_KEY_LIST_BYTES) {
    throw invalid('The key lists', 'within their limits', content.keyLists.length);
  }
  // Data that no consumer could decode would otherwise be stored.
  if (content.checkBody() > maxBytes) throw tooLarge('The body', maxBytes);
  if (dedupId !== undefined) checkName('dedupId', dedupId, MAX_KEY_BYTES);
  if (content.headerBytes === 0) return checkKeyUse(envelope.destination, undefined, envelope.onDuplicate);

  // The headers are encoded again, without those that only the broker may set.
  if (content.headerBytes > UNCHECKED_HEADER_BYTES) content.checkHeaders();
  const given = content.decodeHeaders();
  if (given.cancel !== undefined) return envelope.setHeaders({ cancel: checkRef(envelope.destination, given.cancel) });
  const headers = headersOf(given.failure ? { ...given, deadLetter: fromSourceHeader(given.failure) } : given) ?? {};
  if (given.firstHand && headers.origin !== undefined) headers.firstHand = true;
  checkKeyUse(envelope.destination, headers.key, envelope.onDuplicate);
  envelope.setHeaders(headers);
  if (headers.group !== undefined) envelope.groupHash = hashKey(headers.group);
}

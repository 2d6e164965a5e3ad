import { SpoolError, describeThrown, ignore, show } from '../../../model/errors.js';
import { CONSUMER_LOST } from '../../../model/provider.js';
import { OVERHEAD_BYTES } from '../../../server/limits.js';
import type { ServerConnection } from '../../../server/server-connection.js';
import type { ServerSession } from '../../../server/server-session.js';
import { HEAP_BUDGET_BYTES } from '../../../util/heap.js';
import { type FrameHandler, unsupported } from '../../stomp/frame-handler.js';
import type { Frame } from '../../stomp/frame.js';
import { type Packet, PacketBatch, PacketKind, packet, readPackets, sizeOf, valueOf } from '../batch.js';
import { CALLS, type CallContext, type CallName, type CallSpec } from '../calls.js';
import { type AnswerLog, isNotable } from '../last-answers.js';
import { ClientClock } from './client-clock.js';
import { Consumers, REPLY_BYTES } from './consumers.js';
import { DeliveryTags } from './delivery-tags.js';

/** A byte of MessagePack may become an object. */
const MAX_ARGUMENT_BYTES = Math.floor(HEAP_BUDGET_BYTES / 32);

/** Serves spoolmq's own client: it runs the calls in each frame, and sends their replies in batches. */
export class RpcHandler implements FrameHandler {
  readonly #connection: ServerConnection;
  readonly #replies: PacketBatch;
  readonly #context: CallContext;
  readonly #answers: AnswerLog | undefined;
  #calls: Iterator<Packet, void> | undefined = undefined;

  constructor(session: ServerSession, connection: ServerConnection, answers: AnswerLog | undefined) {
    this.#answers = answers;
    this.#connection = connection;
    this.#replies = new PacketBatch('MESSAGE', (frame) => connection.write(frame));
    const tags = new DeliveryTags(session);
    const consumers = new Consumers(session, tags, this.#replies, () => connection.isDraining);
    this.#context = { session, tags, consumers, clock: new ClientClock() };
  }

  get isHolding(): boolean {
    return this.#context.session.heldBytes > 0;
  }

  handle({ command, body }: Frame): undefined {
    if (command !== 'SEND') throw unsupported(`${command} from a spoolmq client`);
    this.#calls = readPackets(body);
  }

  continueFrame(): boolean {
    const call = this.#calls?.next().value;
    if (call === undefined) this.#calls = undefined;
    else if (call.kind === PacketKind.read) this.#answers?.unread.delete(call.id);
    else void this.#serve(call);
    return call !== undefined;
  }

  async close(isGraceful: boolean): Promise<void> {
    const { tags, consumers } = this.#context;
    const isHandedOver = isGraceful && this.#connection.isDraining && tags.suspend();
    const released = isHandedOver ? undefined : tags.releaseAll(isGraceful ? { outcome: 'closed' } : CONSUMER_LOST);
    // If the answers cannot be saved, the socket may still bring them.
    const saved = isHandedOver ? this.#answers?.save().catch(ignore) : undefined;
    await Promise.all([released, saved, consumers.close()]);
    this.#replies.flush();
  }

  async #serve(call: Packet): Promise<void> {
    let weight = 0;
    if (this.#answers !== undefined) this.#answers.callsRun++;
    try {
      if (call.value.length > MAX_ARGUMENT_BYTES) {
        const limit = `The arguments of a call may take at most ${MAX_ARGUMENT_BYTES} bytes, given the broker's heap size`;
        throw new SpoolError('MESSAGE_TOO_LARGE', `${limit}. Use a shorter selector, or acknowledge more often.`);
      }
      const [name, ...args] = valueOf(call) as [CallName, ...unknown[]];
      if (!Object.hasOwn(CALLS, name)) throw unsupported(`the call ${show(name)}`);
      // The client polls again on its next connection. An empty reply would say that the queue is empty.
      if (name === 'poll' && this.#connection.isDraining) return;
      const spec: CallSpec = CALLS[name];
      this.#connection.beginWork((weight = sizeOf(call) + (spec.hasLargeReply ? REPLY_BYTES : OVERHEAD_BYTES)));
      if (spec.isForAdmins) this.#context.session.acl.checkAdmin();
      if (call.messages.length > 0) args.unshift(call.messages);
      const result = await spec.serve(this.#context, ...(args as never[]));
      const reply = Buffer.isBuffer(result) ? ([undefined, result] as const) : ([result, undefined] as const);
      this.#reply(packet(PacketKind.result, call.id, ...reply), spec);
    } catch (error) {
      const { code, permanent } = error instanceof SpoolError ? error : { code: 'INVALID_ARGUMENT', permanent: false };
      this.#reply(packet(PacketKind.error, call.id, [code, describeThrown(error), permanent]));
    } finally {
      if (weight > 0) this.#connection.endWork(weight);
    }
  }

  #reply(reply: Packet, spec?: CallSpec): void {
    if (isNotable(spec, reply)) this.#answers?.unread.set(reply.id, reply);
    this.#replies.add(reply);
  }
}

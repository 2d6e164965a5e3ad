import type { Socket } from 'node:net';
import { type ErrorCode, SpoolError, describeThrown, ignore } from '../../../model/errors.js';
import { type Clock, yieldTurn } from '../../../platform/clock.js';
import { Deferred } from '../../../util/deferred.js';
import { ErrorHeader, type Frame, type HeaderList, encodeFrame } from '../../stomp/frame.js';
import { Heartbeat, parseHeartbeat } from '../../stomp/heartbeat.js';
import { FrameParser } from '../../stomp/parser.js';
import { type Packet, PacketBatch, PacketKind, packet, readPackets, sizeOf, valueOf } from '../batch.js';
import { type ArgsOf, CALLS, type CallName, type CallSpec, type ResultOf } from '../calls.js';
import { Header, PROTOCOL, UPGRADE_STEP } from '../headers.js';
import { type AnswerFile, isNotable, readLastAnswers } from '../last-answers.js';

const LIMITS = { headerBytes: 2 ** 20, headers: 100, bodyBytes: 2 ** 30 };
/** The id under which the reply to CONNECT or DISCONNECT is awaited. */
const HANDSHAKE = -1;

/** A broker that hangs up leaves its socket open for twice this long. */
const STALE_MS = 500;

/** The connection was lost, and the call may be made again on the next. */
export class Interruption extends SpoolError {
  constructor(message: string, options?: ErrorOptions) {
    super('DISCONNECTED', message, options);
  }
}

interface Pending {
  readonly call: CallName | undefined;
  readonly reply: Deferred<unknown>;
  /** How many frames had been made when the call was made. The call is in the next one. */
  readonly framesBefore: number;
  readonly callsBefore: number;
}

/** One socket to a spoolmq broker. It matches replies to calls, and keeps the process alive only while it awaits one. */
export class RpcConnection {
  /** Names the broker in error messages. */
  readonly name: string;
  readonly clock: Clock;
  onWake: (feed: number) => void = ignore;
  onSeek: (feed: number) => void = ignore;
  onLost: (reason: Interruption) => void = ignore;
  lost: Interruption | undefined = undefined;
  readonly #socket: Socket;
  readonly #calls: PacketBatch = new PacketBatch('SEND', (frame) => this.#send(frame));
  readonly #parser: FrameParser = new FrameParser(LIMITS);
  readonly #heartbeat: Heartbeat = new Heartbeat();
  readonly #pending: Map<number, Pending> = new Map();
  readonly #answerFile: AnswerFile | undefined;
  /** Set if the broker will save its last answers. */
  #answersToken: string | undefined = undefined;
  #lastId: number = 0;
  #callsMade: number = 0;
  #framesMade: number = 0;
  #framesSent: number = 0;
  #lastReadAt: number;
  /** Frames that wait until the socket has been read. */
  #deferred: { readonly frames: Buffer[]; readonly sent: Promise<void> } | undefined = undefined;

  constructor(socket: Socket, name: string, clock: Clock, answerFile?: AnswerFile) {
    this.#answerFile = answerFile;
    this.name = name;
    this.clock = clock;
    this.#lastReadAt = clock.monotonic();
    this.#socket = socket;
    const end = (): void => this.abort('it was closed by the other side');
    socket.on('error', (error) => this.abort(error)).on('data', (chunk) => this.#read(chunk));
    socket.on('end', end).on('close', end).resume();
  }

  /** Resolves with the headers of CONNECTED. */
  async open(headers: HeaderList, timeout: number, signal?: AbortSignal): Promise<Frame['headers']> {
    const timer = this.clock.timer(timeout, () => this.abort(`there was no answer within ${timeout} ms`));
    timer.keepAlive(true);
    const greeting = { 'accept-version': '1.2', [Header.protocol]: PROTOCOL, ...headers };
    const abort = (): void => this.abort(signal?.reason);
    signal?.addEventListener('abort', abort);
    try {
      signal?.throwIfAborted();
      this.#socket.write(encodeFrame('1.0', 'CONNECT', greeting));
      const connected = (await this.#expect(HANDSHAKE, undefined)) as Frame['headers'];
      if (connected.get(Header.protocol) !== PROTOCOL) {
        throw new SpoolError('UNSUPPORTED', `${this.name} is not a spoolmq broker. Use a STOMP client for it.`);
      }
      const [theirs, mine] = parseHeartbeat(connected.get('heart-beat'));
      this.#heartbeat.send(mine, () => this.#socket.write('\n'));
      this.#heartbeat.expect(theirs, () => this.abort('its heart-beats stopped'));
      this.#calls.maxBytes = Number(connected.get(Header.frameBytes));
      this.#answersToken = connected.get(Header.answers);
      return connected;
    } catch (error) {
      this.abort(error);
      throw error;
    } finally {
      timer.cancel();
      signal?.removeEventListener('abort', abort);
    }
  }

  /** The arguments are copied before it returns. The call is sent with the others of this turn. */
  call<Name extends CallName>(name: Name, ...args: ArgsOf<Name>): Promise<ResultOf<Name>> {
    if (this.lost !== undefined) return Promise.reject(this.lost);
    const messages = Buffer.isBuffer(args[0]) ? (args.shift() as Buffer) : undefined;
    do this.#lastId = (this.#lastId + 1) >>> 0;
    while (this.#pending.has(this.#lastId));
    const call = packet(PacketKind.call, this.#lastId, [name, ...args], messages);
    if (sizeOf(call) > this.#calls.maxBytes) {
      const limit = `${this.name} takes at most ${this.#calls.maxBytes} bytes in one send, batch or transaction`;
      return Promise.reject(new SpoolError('MESSAGE_TOO_LARGE', `${limit}. Split it, or raise its limits.frameBytes.`));
    }
    this.#calls.add(call);
    const reply = this.#expect(call.id, name);
    this.#callsMade++;
    return reply as Promise<ResultOf<Name>>;
  }

  /** Resolves once the operating system has the calls made so far, so that they arrive even if this process dies. */
  async flush(): Promise<void> {
    this.#calls.flush();
    if (this.#deferred !== undefined) await this.#deferred.sent;
    const socket = this.#socket;
    if (socket.writableLength > 0) await new Promise((resolve) => socket.write('\n', resolve));
    if (socket.errored !== null) this.abort(socket.errored);
    if (this.lost !== undefined) throw this.lost;
  }

  /** Resolves once the broker has released all that this connection held, or is out of reach. */
  async close(): Promise<void> {
    if (this.lost !== undefined) return;
    this.onLost = ignore;
    this.#calls.flush();
    this.#send(Buffer.from(encodeFrame('1.2', 'DISCONNECT', { receipt: 'close' })));
    await this.#expect(HANDSHAKE, undefined).catch(ignore);
    this.abort('it was closed');
  }

  /** With `isGraceful`, the broker has promised that no unanswered call took effect. */
  abort(cause: unknown, isGraceful: boolean = false): void {
    if (this.lost !== undefined) return;
    const what = `The connection to ${this.name} ${this.#parser.version === undefined ? 'failed' : 'was lost'}`;
    const options = cause instanceof Error ? { cause } : undefined;
    const lost = (this.lost = new Interruption(`${what}: ${describeThrown(cause)}.`, options));
    this.#heartbeat.stop();
    this.#socket.destroy();
    isGraceful ||= this.#settleFromFile();
    this.onLost(lost);
    for (const { call, reply, framesBefore } of this.#pending.values()) {
      const mayHaveRun = call !== undefined && !isGraceful && framesBefore < this.#framesSent;
      reply.reject(mayHaveRun && specOf(call)?.isUnrepeatable ? inDoubt(call, lost) : lost);
    }
    this.#pending.clear();
  }

  /** Answers the unrepeatable calls that a holder ran before it closed. False if it has saved no answers. */
  #settleFromFile(): boolean {
    const [file, token] = [this.#answerFile, this.#answersToken];
    const saved = file && token !== undefined ? readLastAnswers(file, token) : undefined;
    if (saved === undefined) return false;
    for (const reply of saved.replies) if (this.#pending.has(reply.id)) this.#settle(reply);
    for (const [id, { call, callsBefore }] of this.#pending) {
      if (callsBefore < saved.callsRun && specOf(call)?.isUnrepeatable) this.#answered(id).resolve(undefined);
    }
    return true;
  }

  /**
   * A write to a closed socket discards its unread input. If this process was busy, that may be the answers of a broker
   * that has closed since, and the calls would be left in doubt. So after a pause the socket is read first.
   */
  #send(frame: Buffer): void {
    this.#framesMade++;
    if (this.#deferred !== undefined) return void this.#deferred.frames.push(frame);
    if (this.clock.monotonic() - this.#lastReadAt < STALE_MS) return this.#write(frame);
    const frames = [frame];
    const sendAll = (): void => {
      this.#deferred = undefined;
      this.#lastReadAt = this.clock.monotonic();
      for (const waiting of frames) this.#write(waiting);
    };
    // The first turn may come before the event loop next polls for input.
    this.#deferred = {
      frames,
      sent: yieldTurn(this.clock)
        .then(() => yieldTurn(this.clock))
        .then(sendAll),
    };
  }

  #write(frame: Buffer): void {
    const socket = this.#socket;
    if (!socket.writable) return;
    socket.write(frame);
    // A write that fails at once, as to a Unix socket whose process has gone, has sent nothing.
    if (!socket.destroyed && socket.errored === null) this.#framesSent++;
  }

  #expect(id: number, call: CallName | undefined): Promise<unknown> {
    const reply = new Deferred<unknown>();
    this.#pending.set(id, { call, reply, framesBefore: this.#framesMade, callsBefore: this.#callsMade });
    if (this.#pending.size === 1) this.#socket.ref();
    return reply.promise;
  }

  #answered(id: number): Deferred<unknown> {
    const pending = this.#pending.get(id);
    if (pending === undefined) throw new Error('it answered a call that was not made');
    this.#pending.delete(id);
    if (this.#pending.size === 0) this.#socket.unref();
    return pending.reply;
  }

  #read(chunk: Buffer): void {
    this.#heartbeat.heard();
    this.#lastReadAt = this.clock.monotonic();
    this.#parser.push(chunk);
    try {
      for (let frame; this.lost === undefined && (frame = this.#parser.next()) !== undefined;) this.#handle(frame);
    } catch (error) {
      this.abort(error);
    }
  }

  #handle({ command, headers, body }: Frame): void {
    if (command === 'MESSAGE') {
      for (const reply of readPackets(body)) this.#handleReply(reply);
      return;
    }
    if (command === 'CONNECTED' || command === 'RECEIPT') {
      this.#parser.version = '1.2';
      return this.#answered(HANDSHAKE).resolve(headers);
    }
    const message = body.toString() || (headers.get('message') ?? 'it does not speak STOMP');
    const isGraceful = headers.has(ErrorHeader.gracefulClose);
    if (command !== 'ERROR' || this.#parser.version !== undefined || isGraceful) {
      return this.abort(message.replace(/\.$/, ''), isGraceful);
    }
    const code = headers.get(ErrorHeader.code) as ErrorCode | undefined;
    // A broker of another release may not say what to do about it.
    const lacksStep = code === 'UNSUPPORTED' && message.includes('protocol') && !message.includes(UPGRADE_STEP);
    this.#answered(HANDSHAKE).reject(
      new SpoolError(code ?? 'UNSUPPORTED', lacksStep ? `${message} ${UPGRADE_STEP}` : message),
    );
  }

  #handleReply(reply: Packet): void {
    const { kind, id } = reply;
    if (kind === PacketKind.wake) return this.onWake(id);
    if (kind === PacketKind.seek) return this.onSeek(id);
    if (this.#answersToken !== undefined && isNotable(specOf(this.#pending.get(id)?.call), reply))
      this.#calls.add(packet(PacketKind.read, id));
    this.#settle(reply);
  }

  #settle(reply: Packet): void {
    const { kind, id, messages } = reply;
    const value = valueOf(reply);
    if (kind === PacketKind.result) return this.#answered(id).resolve(messages.length > 0 ? messages : value);
    const [code, message, permanent] = value as [ErrorCode, string, boolean];
    this.#answered(id).reject(new SpoolError(code, message, { permanent }));
  }
}

function specOf(call: CallName | undefined): CallSpec | undefined {
  return call && CALLS[call];
}

function inDoubt(call: CallName, cause: Interruption): SpoolError {
  const what = call === 'commitTransaction' ? 'commit' : call;
  const advice = what === 'commit' ? ' A send with a dedupId is safe to repeat.' : '';
  return new SpoolError('IN_DOUBT', `${cause.message} The ${what} may or may not have taken effect.${advice}`, {
    cause,
  });
}

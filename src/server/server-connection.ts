import { setImmediate as nextTurn } from 'node:timers/promises';
import { SpoolError, ignore } from '../model/errors.js';
import { DONE, Deferred } from '../util/deferred.js';
import { TaskGroup } from '../util/task-group.js';
import { clearTimeout, performance, setImmediate, setTimeout } from '../util/timers.js';
import type { Channel, OnWritten } from './channel.js';
import { OBJECTS_WEIGHT } from './limits.js';
import type { MemoryAccount } from './memory-pool.js';

const KiB = 1024;
/** While the frames in progress hold this much memory, the next frame waits. */
const MAX_WORK_BYTES = 8192 * KiB;
/** While this much output is unsent, no message is delivered. */
const DELIVERY_BACKLOG_BYTES = 256 * KiB;
/** While this much output is unsent, the next frame waits. */
const MAX_BACKLOG_BYTES = 8192 * KiB;
/** While frames wait, the socket is read this far ahead, so that heart-beats are still heard. */
const READ_AHEAD_BYTES = 256 * KiB;
/** The most that a client may send before it has logged in. A WebSocket buffers whole messages, out of a parser's sight. */
const MAX_UNCONNECTED_BYTES = 4096 * KiB;
/** While the connection is past its share of memory, this replaces the two limits of 8 MiB. */
const TIGHT_BYTES = 64 * KiB;
const FRAMES_PER_TURN = 512;
/** Large frames end a turn sooner: selectors may take long over one. */
const TURN_MS = 10;
/** A socket that is closed with unread input is reset, and the client could lose the last frames. */
const LINGER_MS = 1000;
/** A client that has stopped reading gets this long to read on, and so to learn why it was disconnected. */
const UNREAD_LINGER_MS = 120_000;

/** A wire protocol's side of one connection. The connection decides when the next frame may be handled. */
export interface ProtocolHandler {
  /** Received, and not yet handled. */
  readonly bufferedBytes: number;
  /** Whether the client has messages or transactions that it may still finish. */
  readonly isHolding: boolean;
  push(chunk: Buffer): void;
  /**
   * Starts to handle the next frame, or returns false if none is complete. If it returns a promise, later frames wait
   * for it. A throw or a rejection ends the connection.
   */
  next(): Promise<void> | boolean;
  /** The client has read its backlog, so delivery may go on. */
  resume(): void;
  /** The last frame of a connection that the server ends. `isGraceful` promises that unanswered frames had no effect. */
  encodeError(error: unknown, isGraceful: boolean): string | Buffer;
  /** Releases all that the client holds. Requires: no frame is in progress. */
  close(isGraceful: boolean): Promise<void>;
}

/** One client's connection: its lifetime, and the flow control that bounds its cost. */
export class ServerConnection {
  /** Resolves once all that the client held is released, and its socket is closed. */
  readonly gone: Promise<void>;
  /** Set when the server begins to close. No message is delivered after that. */
  isDraining: boolean = false;
  readonly memory: MemoryAccount;
  readonly #channel: Channel;
  readonly #protocol: ProtocolHandler;
  readonly #deadline: NodeJS.Timeout;
  readonly #gone: Deferred = new Deferred();
  /** What the next frame waits for. It never rejects. */
  #blocker: Promise<void> | undefined = undefined;
  #workBytes: number = 0;
  readonly #work: TaskGroup = new TaskGroup();
  /** What `memory` has for the buffers and the work. */
  #countedBytes: number = 0;
  #isWaitingForWork: boolean = false;
  #framesThisTurn: number = 0;
  #msThisTurn: number = 0;
  #isPaused: boolean = false;
  #isInputOver: boolean = false;
  #closed: Promise<void> | undefined = undefined;

  constructor(
    channel: Channel,
    memory: MemoryAccount,
    timeoutMs: number,
    createHandler: (connection: ServerConnection) => ProtocolHandler,
  ) {
    this.gone = this.#gone.promise;
    this.#channel = channel;
    this.memory = memory;
    void this.gone.then(() => memory.close());
    this.#protocol = createHandler(this);
    const late = (): void =>
      void this.fail(new SpoolError('TIMEOUT', 'The client did not log in within connectTimeout.'));
    this.#deadline = setTimeout(late, timeoutMs).unref();
    channel.socket.on('error', ignore).on('drain', () => setImmediate(this.#drained));
    channel.socket.on('data', this.#limitUnconnected);
    channel.read({ data: (chunk) => this.#read(chunk), end: () => this.#endInput() });
  }

  get isHolding(): boolean {
    return this.#protocol.isHolding;
  }

  /** While the socket is not read, silence says nothing about the client. */
  get isPaused(): boolean {
    return this.#isPaused;
  }

  get backlogBytes(): number {
    return this.#channel.backlogBytes;
  }

  /** Whether to deliver now. If the client is merely slow, the protocol is resumed later. */
  get isReceptive(): boolean {
    const isOver = this.#closed !== undefined || this.#isInputOver || this.isDraining;
    return !isOver && this.#channel.backlogBytes < DELIVERY_BACKLOG_BYTES;
  }

  /** Lifts the limits on time and input that apply until login. False if the connection has ended meanwhile. */
  markLoggedIn(): boolean {
    clearTimeout(this.#deadline);
    this.#channel.socket.off('data', this.#limitUnconnected);
    return this.#closed === undefined;
  }

  write(frame: string | Buffer, onWritten?: OnWritten): void {
    this.#channel.write(frame, onWritten);
    this.#recount();
  }

  /** Counts work that holds about `bytes` of memory until `endWork`. Closing waits for the work. */
  beginWork(bytes: number): void {
    this.#workBytes += bytes;
    this.#work.enter();
  }

  endWork(bytes: number): void {
    this.#workBytes -= bytes;
    this.#work.leave();
    this.#recount();
    if (!this.#isWaitingForWork || this.#workBytes >= this.#limit(MAX_WORK_BYTES)) return;
    this.#isWaitingForWork = false;
    setImmediate(this.#pump);
  }

  /** Ends the connection with an error. Resolves once all that the client held is released. */
  fail(error: unknown): Promise<void> {
    return this.close(false, this.#protocol.encodeError(error, false));
  }

  /** Ends the connection because the server is closing. */
  async dismiss(reason: SpoolError): Promise<void> {
    await this.close(true, this.#protocol.encodeError(reason, true));
    const { socket } = this.#channel;
    socket.ref();
    const linger = setTimeout(() => socket.destroy(), LINGER_MS);
    await this.gone;
    clearTimeout(linger);
  }

  /** Finishes the frames in progress, releases all that the client holds, writes `last` and hangs up. */
  close(isGraceful: boolean, last?: string | Buffer): Promise<void> {
    return (this.#closed ??= DONE.then(async () => {
      clearTimeout(this.#deadline);
      this.#setPaused(false);
      await this.#blocker;
      // A protocol may acknowledge a message once it is written, and the writes of this turn have not finished.
      await nextTurn();
      while (this.#work.size > 0) await this.#work.idle();
      await this.#protocol.close(isGraceful).catch(ignore);
      if (last !== undefined) this.write(last);
      this.#hangUp();
    }));
  }

  #read(chunk: Buffer): void {
    if (this.#closed !== undefined) return;
    this.#protocol.push(chunk);
    this.#pump();
    // To stop reading in the middle of a frame would free nothing.
    const bytes = this.#inputBytes;
    if (this.#isPaused || bytes <= 2 * READ_AHEAD_BYTES || this.memory.fits(bytes)) return;
    void this.fail(this.memory.refusal('a frame this large', bytes));
  }

  /** Frames that have arrived are still handled: a client may send and hang up without waiting. */
  #endInput(): void {
    this.#isInputOver = true;
    this.#pump();
  }

  readonly #limitUnconnected = (): void => {
    if (this.#channel.socket.bytesRead > MAX_UNCONNECTED_BYTES) this.#channel.socket.destroy();
  };

  readonly #drained = (): void => {
    this.#recount();
    this.#protocol.resume();
    this.#pump();
  };

  readonly #nextTurn = (): void => {
    this.#framesThisTurn = this.#msThisTurn = 0;
    this.#pump();
  };

  get #mustWait(): boolean {
    if (this.#blocker !== undefined || this.#framesThisTurn >= FRAMES_PER_TURN) return true;
    this.#recount();
    if (this.#workBytes >= this.#limit(MAX_WORK_BYTES)) return (this.#isWaitingForWork = true);
    return this.#channel.backlogBytes >= this.#limit(MAX_BACKLOG_BYTES) && !this.#isInputOver;
  }

  get #inputBytes(): number {
    return this.#protocol.bufferedBytes + this.#channel.bufferedBytes;
  }

  #limit(usualBytes: number): number {
    return this.memory.hasRoom() ? usualBytes : TIGHT_BYTES;
  }

  #recount(): void {
    const bytes = this.#inputBytes + this.#channel.backlogBytes + this.#workBytes + this.#work.size * OBJECTS_WEIGHT;
    this.memory.add(bytes - this.#countedBytes);
    this.#countedBytes = bytes;
  }

  readonly #pump = (): void => {
    try {
      while (this.#closed === undefined) {
        if (this.#mustWait) return this.#setPaused(this.#protocol.bufferedBytes >= READ_AHEAD_BYTES);
        const start = performance.now();
        const handled = this.#protocol.next();
        if (handled === false) return this.#isInputOver ? void this.close(false) : this.#setPaused(false);
        this.#msThisTurn += performance.now() - start;
        this.#framesThisTurn = this.#msThisTurn > TURN_MS ? FRAMES_PER_TURN : this.#framesThisTurn + 1;
        if (this.#framesThisTurn === FRAMES_PER_TURN) setImmediate(this.#nextTurn);
        if (handled !== true) this.#blocker = handled.then(this.#unblock, (error: unknown) => void this.fail(error));
      }
    } catch (error) {
      void this.fail(error);
    }
  };

  readonly #unblock = (): void => {
    this.#blocker = undefined;
    this.#pump();
  };

  #setPaused(isPaused: boolean): void {
    if (isPaused !== this.#isPaused) this.#channel.setPaused((this.#isPaused = isPaused));
  }

  #hangUp(): void {
    const { socket } = this.#channel;
    if (socket.destroyed) return this.#gone.resolve();
    const deadline = performance.now() + UNREAD_LINGER_MS;
    const linger = setTimeout(() => {
      if (socket.writableLength > 0 && performance.now() < deadline) linger.refresh();
      else socket.destroy();
    }, LINGER_MS).unref();
    socket.once('close', () => {
      clearTimeout(linger);
      this.#gone.resolve();
    });
    this.#channel.end();
  }
}

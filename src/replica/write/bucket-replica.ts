import { SpoolError, describeThrown, ignore } from '../../model/errors.js';
import type { Wait } from '../../model/options.js';
import type { ReplicaStats } from '../../model/stats.js';
import type { Clock, Timer } from '../../platform/clock.js';
import { within } from '../../platform/deadline.js';
import type { Platform } from '../../platform/platform.js';
import type { Replica, ReplicatedStore } from '../../store/replication.js';
import { DONE, Deferred } from '../../util/deferred.js';
import type { BucketClient } from '../bucket/bucket-client.js';
import { BaseScheduler } from './base-scheduler.js';
import { BaseWriter } from './base-writer.js';
import type { LogWriter } from './log-writer.js';

/** How often a close that is past its time looks for a stuck upload. */
const CLOSE_POLL_MS = 50;

export interface BucketReplicaOptions {
  readonly platform: Platform;
  readonly directory: string;
  readonly client: BucketClient;
  readonly log: LogWriter;
  readonly keptAside: Replica['keptAside'];
  /** Called once the bucket has its first base. */
  readonly onSeeded: () => Promise<void>;
}

/** The replica of an open store. */
export class BucketReplica implements Replica {
  readonly keptAside: Replica['keptAside'];
  readonly #client: BucketClient;
  readonly #clock: Clock;
  readonly #log: LogWriter;
  readonly #bases: BaseWriter;
  readonly #scheduler: BaseScheduler;
  readonly #onSeeded: () => Promise<void>;
  #store!: ReplicatedStore;
  /** False in an empty prefix until the first snapshot, which holds all that was written before it. */
  #isShipping: boolean;
  #compactions: number = 0;
  /** Resolves when the close under way has run out of time. */
  #closeIsLate: Promise<void> | undefined = undefined;
  #released: Promise<void> | undefined = undefined;

  constructor({ platform, directory, client, log, keptAside, onSeeded }: BucketReplicaOptions) {
    this.keptAside = keptAside;
    this.#client = client;
    this.#clock = platform.clock;
    this.#log = log;
    this.#onSeeded = onSeeded;
    this.#isShipping = log.head.contents !== undefined;
    this.#bases = new BaseWriter(platform, directory, client, log);
    const onError = (error: unknown): void => {
      const problem = `${client.url} keeps growing, because a new base snapshot could not be uploaded.`;
      this.#store.warn(new Error(`${problem} ${describeThrown(error)}`));
    };
    this.#scheduler = new BaseScheduler(
      platform.clock,
      (onFreeze) => this.#bases.write(this.#store, onFreeze),
      onError,
    );
  }

  get lagBytes(): number {
    return this.#log.lagBytes;
  }

  get isLeased(): boolean {
    return this.#log.isLeased;
  }

  attach(store: ReplicatedStore): void {
    this.#store = store;
  }

  async start(): Promise<void> {
    const [log, store] = [this.#log, this.#store];
    const { contents } = log.head;
    const found = contents && (await this.#bases.inherit(contents.base));
    const isSound = found !== undefined && !(found instanceof Error);
    if (!isSound) await this.#bases.write(store, () => (this.#isShipping = true));
    if (found === undefined) await this.#onSeeded();
    if (found instanceof Error) store.warn(new Error(`The replica was repaired from the directory. ${found.message}`));
    if (log.failure !== undefined) throw log.failure;
    log.listener = {
      accepted: (bytes) => this.#scheduler.noteLogObject(bytes),
      warning: (warning) => store.warn(warning),
      failed: (error) => store.fail(error),
    };
    this.#client.keepsAlive = false;
    this.#scheduler.start(isSound ? found : { objects: 0, bytes: 0 });
  }

  append(segment: number, position: number, bytes: Uint8Array): void {
    if (this.#isShipping) this.#log.append(segment, position, bytes);
  }

  sync(): Promise<void> {
    return this.#keepingAlive(this.#log.sync());
  }

  renewLease(): Promise<void> {
    return this.#keepingAlive(this.#log.write());
  }

  whenLeased(): Promise<void> | undefined {
    return this.isLeased ? undefined : this.renewLease().then(() => this.whenLeased());
  }

  stats(): ReplicaStats {
    return this.#log.stats();
  }

  noteCompaction(compactions: number): void {
    if (compactions !== this.#compactions) this.#scheduler.noteCompaction();
    this.#compactions = compactions;
  }

  catchUp(): Promise<void> {
    return this.#keepingAlive(this.#scheduler.catchUp());
  }

  watchClose({ timeout = Infinity, signal }: Wait, onStall: (error: SpoolError) => void): () => void {
    const late = new Deferred();
    this.#closeIsLate = late.promise;
    const check = (): void => {
      timer.cancel();
      late.resolve();
      if (!this.#log.isStuck) return void (timer = this.#clock.timer(CLOSE_POLL_MS, check));
      end();
      onStall(this.#closeFailure());
    };
    let timer: Timer = this.#clock.timer(signal?.aborted ? 0 : Math.min(timeout, this.#log.head.lease), check);
    const end = (): void => {
      timer.cancel();
      signal?.removeEventListener('abort', check);
    };
    signal?.addEventListener('abort', check);
    return end;
  }

  async finishUpkeep(): Promise<void> {
    const caughtUp = Promise.race([this.#scheduler.catchUp(), this.#closeIsLate ?? new Deferred().promise]);
    await within(this.#clock, this.#log.head.lease / 2, caughtUp, ignore);
    this.#scheduler.stop();
  }

  close(isHandedOver: boolean): Promise<void> {
    return this.#keepingAlive(isHandedOver ? this.#log.write() : this.#log.end('closed'));
  }

  stop(reason: SpoolError): void {
    this.#scheduler.stop();
    if (this.#log.listener === undefined) void this.release(reason);
    else this.#log.stop(reason);
  }

  release(reason: SpoolError): Promise<void> {
    return (this.#released ??= this.#log.release(reason));
  }

  /** Retries alone keep no process alive, but a caller who waits for them does. */
  #keepingAlive(work: Promise<void>): Promise<void> {
    if (work === DONE) return work;
    const timer = this.#clock.timer(Infinity, ignore);
    timer.keepAlive(true);
    return work.finally(() => timer.cancel());
  }

  #closeFailure(): SpoolError {
    const { lagBytes, error = 'The bucket does not answer.' } = this.#log.stats();
    return new SpoolError(
      'IO_FAILED',
      `The upload to ${this.#client.url} did not finish before the store closed, and the replica lacks ${lagBytes} bytes. ` +
        `Open the same directory again to upload them. ${error}`,
    );
  }
}

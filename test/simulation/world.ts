import { connectOn } from '../../src/connect/connect.js';
import type { Connection } from '../../src/index.js';
import { Deferred } from '../../src/util/deferred.js';
import { SpoolError, hasCode } from '../../src/model/errors.js';
import type { ConnectOptions } from '../../src/model/options.js';
import {
  type FaultHook,
  type PowerCutOptions,
  SimulatedCrash,
  SimulatedMachine,
  type SimulatedProcess,
  type System,
} from '../support/simulated/index.js';
import { Application, type Surroundings } from './application.js';
import { type Contents, audit, explain, readContents } from './audit.js';
import { MAX_DELAY_MS, MAX_TTL_MS, PLACES, POLICIES, SUBSCRIPTIONS } from './layout.js';
import { type Transaction, Violation, isConfirmed } from './ledger.js';
import { Branch, Model, Passer, check } from './model.js';
import type { Remote } from './remote.js';

export const DIRECTORY = '/var/store';
/** A sync that an interval's end asks for may wait its turn behind a roll or a batch: this many calls' worth. */
const INTERVAL_SLACK_CALLS = 40;
/** On Windows, a roll may also wait for a virus scanner. */
const INTERVAL_SLACK_SCANS = 6;

/** One store on one simulated machine, through all its lives, with the model that it is held to. */
export class World implements Surroundings {
  readonly machine: SimulatedMachine;
  readonly model: Model;
  /** Decides the faults. It is not asked during an audit. */
  mishaps: FaultHook | undefined;
  /** Set it before the first open, to give the store a replica. */
  remote: Remote | undefined;
  /** Whether the disk or the quota may have been full in this life. */
  isCramped = false;
  /** Whether the store has said in this life that it has stopped. */
  hasFailed = false;
  /** When a call first failed in this life. */
  #faultedAt = Infinity;
  #isAuditing = false;
  /** Since the last audit. */
  #hasLostPower = false;
  #process: SimulatedProcess | undefined;
  #isOpen = false;
  #violation = new Deferred<never>();

  constructor(
    seed: number,
    readonly options: ConnectOptions,
    system: System = 'posix',
  ) {
    this.machine = new SimulatedMachine(seed);
    this.machine.drive.system = system;
    this.model = new Model(() => this.machine.clock.now());
    this.#violation.promise.catch(() => {});
    this.machine.drive.hook = (operation) => {
      const fault = this.#isAuditing ? undefined : this.mishaps?.(operation);
      if (fault && 'crash' in fault) this.#noteCrash(fault.crash === 'power');
      if (fault && 'error' in fault) this.#faultedAt = Math.min(this.#faultedAt, this.model.now());
      return fault;
    };
  }

  accountsFor({ code }: SpoolError): boolean {
    if (code === 'STORE_FULL' && this.isCramped) return true;
    return this.#faultedAt < Infinity && ['STORE_FULL', 'IO_FAILED', 'ROLLED_BACK', 'CLOSED'].includes(code);
  }

  fail(error: unknown): void {
    this.#violation.reject(error);
  }

  /** Runs `work` until it is done or the process dies. Undefined in the second case. */
  async run<T>(work: () => Promise<T>): Promise<{ value: T } | undefined> {
    try {
      const outcome = await this.machine.runUntilCrash(() => Promise.race([work(), this.#violation.promise]));
      return outcome.crashed ? undefined : outcome;
    } catch (error) {
      // A timer's callback that was making a blocking call when its process died.
      if (error instanceof SimulatedCrash) return undefined;
      throw error;
    }
  }

  /** Opens the store, in the last process if that is alive, and audits it. Undefined if a mishap came between. */
  async open(options: ConnectOptions = {}): Promise<Application | undefined> {
    const process = (this.#process = this.#process?.alive ? this.#process : this.machine.boot());
    const { remote } = this;
    if (remote !== undefined) process.openBucket = () => remote.bucket.client(process.clock);
    options = { ...POLICIES, ...this.options, ...remote?.options, ...options };
    this.#faultedAt = Infinity;
    this.hasFailed = false;
    const opened = await this.run(() => connectOn(process, DIRECTORY, options).catch((error) => this.#excuse(error)));
    const connection = opened?.value;
    if (connection === undefined) return undefined;
    this.#isOpen = true;
    this.#watch(connection, process);
    // A fault may have struck the upkeep that the store has begun by itself.
    const contents = await this.#inspect(() => readContents(connection, this.model).catch((e) => this.#excuse(e)));
    if (contents === undefined) return void this.crash('kill');
    await this.#checkBackup(process);
    audit(this.model, contents, this.#hasLostPower ? isDurable : isConfirmed);
    this.#hasLostPower = false;
    this.model.fsync = options.fsync ?? 'always';
    return new Application(process, connection, this.model, this);
  }

  /** Makes the subscriptions that the model relies on. False if a mishap came between. */
  async furnish(): Promise<boolean> {
    const application = await this.open();
    if (application === undefined) return false;
    const made = await this.run(async () => {
      try {
        const session = application.connection.createSession('individual');
        for (const { from, options } of SUBSCRIPTIONS) await session.createConsumer(from, options);
        return true;
      } catch (error) {
        return this.#excuse(error);
      }
    });
    return made !== undefined && (await this.close(application)) && made.value === true;
  }

  /** False if the process died, or the store had failed. */
  async close({ connection }: Application): Promise<boolean> {
    const closed = await this.run(() => connection.close().catch((error) => this.#excuse(error) ?? 'failed'));
    if (closed === undefined) return false;
    const { counters } = this.machine.drive;
    const { openFiles, operations } = counters;
    await this.machine.clock.advance(0);
    check(counters.operations === operations, () => 'A closed store went on using the disk.');
    check(openFiles === 0, () => `${openFiles} files were left open.`);
    check(!this.machine.clock.keptAlive, () => 'A closed store keeps the process alive.');
    const isClean = closed.value === undefined && !this.hasFailed;
    if (isClean) this.model.ledger.harden(() => true);
    else this.#noteCrash(false);
    this.#isOpen = false;
    return isClean;
  }

  crash(how: 'kill' | 'power', options?: PowerCutOptions): void {
    this.#noteCrash(how === 'power');
    if (how === 'kill') this.machine.kill();
    else this.machine.cutPower(options);
  }

  /** The store goes on in an empty directory, with what the replica has. */
  loseMachine(): void {
    this.crash('power');
    if (this.machine.drive.exists(DIRECTORY)) this.machine.drive.delete(DIRECTORY);
    this.remote!.lostMachines++;
  }

  /** Another program takes all but `blocks` of the disk. */
  fillDisk(blocks: number): void {
    const { drive } = this.machine;
    this.isCramped = true;
    drive.capacityBlocks = drive.usedBlocks + blocks;
  }

  freeDisk(): void {
    this.machine.drive.capacityBlocks = 2 ** 28;
  }

  /** With the mishaps over: all that the store counts and shows can be received, and then nothing is left. */
  async drain(): Promise<void> {
    this.mishaps = undefined;
    if (this.remote !== undefined) this.remote.bucket.hook = undefined;
    const application = await this.open();
    check(application !== undefined, () => 'The store does not open.');
    const { model } = this;
    await this.run(async () => {
      for (const branch of model.itemsOf(Branch)) await application!.settle(branch, 'commit');
      for (const passer of model.itemsOf(Passer)) await application!.unsubscribe(passer);
    });
    await this.machine.clock.advance(MAX_TTL_MS + MAX_DELAY_MS + 2000);
    await this.run(async () => {
      const count = ({ messages }: Contents) => [...messages.values()].flat().length;
      const shown = count(await readContents(application!.connection, model));
      let drained = 0;
      for (const place of PLACES) {
        for (let more; (more = await application!.consumeTogether(place, 100)) > 0;) drained += more;
      }
      check(drained === shown, () => `A browser showed ${shown} messages, and ${drained} could be received.`);
    });
    await this.close(application!);
    this.crash('power');
    await this.close((await this.open())!);
    const left = model.copies.find((copy) => !copy.mayLapse());
    check(left === undefined, () => `${left!.key} is left in a drained store.`);
  }

  #noteCrash(losesPower: boolean): void {
    const { model, machine } = this;
    const { fsync } = model;
    // The mishaps of a bucket can delay a sync for any time.
    if (this.#isOpen && typeof fsync === 'object' && this.remote === undefined) {
      const { sync, write, other } = machine.drive.latency;
      const scans = machine.drive.system === 'windows' ? INTERVAL_SLACK_SCANS * machine.drive.handles.maxScanMs : 0;
      const slack = 2 + scans + INTERVAL_SLACK_CALLS * (Math.max(sync, write, other) + machine.clock.readingMs);
      const syncedUntil = Math.min(model.now(), this.#faultedAt) - fsync.interval - slack;
      model.ledger.harden(({ time }) => time < syncedUntil);
    }
    model.noteCrash(losesPower && fsync !== 'always');
    this.#hasLostPower ||= losesPower;
    this.#isOpen = false;
  }

  #watch(connection: Connection, process: SimulatedProcess): void {
    const hear = (error: Error, isHarmless: boolean): void => {
      if (this.remote !== undefined && /new base snapshot could not be uploaded/.test(error.message))
        isHarmless ||= this.#faultedAt < Infinity;
      if (!process.alive || isHarmless || (error instanceof SpoolError && this.accountsFor(error))) return;
      this.fail(new Violation(`The store complained for no reason: ${error}`, { cause: error }));
    };
    connection.on('warning', (warning) =>
      hear(
        warning,
        /torn tail|not taking writes|restored from its replica|expires before it is due/.test(warning.message),
      ),
    );
    connection.on('error', (error) => {
      this.hasFailed ||= process.alive;
      hear(error, false);
    });
  }

  /** A backup holds all that was confirmed before it was asked for, and only whole transactions. */
  async #checkBackup(process: SimulatedProcess): Promise<void> {
    const { model, machine } = this;
    const { backup } = model;
    if (backup !== undefined) {
      const { capacityBlocks } = machine.drive;
      machine.drive.capacityBlocks = Infinity;
      const contents = await this.#inspect(async () => {
        const connection = await connectOn(process, backup.directory, { create: false });
        this.#watch(connection, process);
        return readContents(connection, model).finally(() => connection.close());
      });
      explain(model, contents!, (transaction) => transaction.serial <= backup.serial && isConfirmed(transaction));
      machine.drive.capacityBlocks = capacityBlocks;
    }
    model.backup = undefined;
    if (machine.drive.exists('/backups')) machine.drive.delete('/backups');
  }

  async #inspect<T>(look: () => Promise<T>): Promise<T | undefined> {
    this.#isAuditing = true;
    const result = await this.run(look);
    this.#isAuditing = false;
    return result?.value;
  }

  /** Only an injected fault excuses a failure here: a full disk does not. */
  #excuse(error: unknown): undefined {
    // A restore needs room, and a close gives up on a bucket that is slow for a whole lease.
    const isOfReplica = hasCode(error, 'STORE_FULL')
      ? this.isCramped && !this.#isOpen
      : /did not finish before the store closed/.test(`${error}`);
    if (this.remote !== undefined && isOfReplica) return undefined;
    if (error instanceof SpoolError && this.#faultedAt < Infinity && this.accountsFor(error)) return undefined;
    throw error;
  }
}

function isDurable({ fate }: Transaction): boolean {
  return fate === 'durable';
}

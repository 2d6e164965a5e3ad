import { connectOn } from '../../../src/connect/connect.js';
import type { ConnectOptions, Connection } from '../../../src/index.js';
import { dumpJournal } from '../../../src/store/salvage/dump.js';
import { Examination, type RepairOptions, type SalvageOptions } from '../../../src/store/salvage/examine.js';
import { repairStore } from '../../../src/store/salvage/repair.js';
import { verifyStore } from '../../../src/store/salvage/verify.js';
import { readContents } from './contents.js';
import { appendFrame, editCheckpoint, frameWith, segmentsOf } from './layout.js';
import { type Files, STORE, newMachine } from './specimen.js';

export const REPAIRED = '/repaired';

/** A simulated machine with a copy of a store, to damage and to examine. */
export class Site {
  readonly machine = newMachine(2);
  readonly drive = this.machine.drive;
  readonly platform = this.machine.boot();
  readonly warnings: Error[] = [];

  readonly #pristine: Files;

  constructor(files: Files) {
    this.#pristine = files;
    this.drive.makeDirectory(STORE);
    for (const [name, bytes] of files) this.write(name, bytes);
  }

  files(directory = STORE): Files {
    return new Map(this.drive.list(directory).map((name) => [name, this.drive.read(`${directory}/${name}`)]));
  }

  /** The names of the store's files that are not as in `before`. */
  changedSince(before: Files): string[] {
    const now = this.files();
    const isSame = (name: string) => now.has(name) && before.get(name)?.equals(now.get(name)!);
    return [...new Set([...before.keys(), ...now.keys()])].filter((name) => !isSame(name));
  }

  write(name: string, bytes: Buffer): this {
    this.drive.write(`${STORE}/${name}`, bytes);
    return this;
  }

  flip(name: string, position: number, bit = 0): this {
    const path = `${STORE}/${name}`;
    this.drive.overwrite(path, Buffer.of(this.drive.read(path)[position] ^ (1 << bit)), position);
    return this;
  }

  /** Flips a bit in the first frame that holds `text`. */
  spoil(text: string): this {
    const { file, end } = frameWith(this.#pristine, text);
    return this.flip(file, end - 1);
  }

  /** Adds records that the store did not write, with valid checksums, to the end of the journal. */
  append(...records: Buffer[]): this {
    const files = this.files();
    const last = segmentsOf(files).at(-1)!;
    return this.write(last, appendFrame(files.get(last)!, records));
  }

  /** Changes both checkpoints, and keeps their checksums valid. */
  editCheckpoints(edit: Parameters<typeof editCheckpoint>[1]): this {
    const edited = editCheckpoint(this.#pristine.get('checkpoint-a')!, edit);
    return this.write('checkpoint-a', edited).write('checkpoint-b', edited);
  }

  /** Stops at the end of the file. */
  zero(name: string, position: number, length: number): this {
    const path = `${STORE}/${name}`;
    this.drive.overwrite(path, Buffer.alloc(Math.min(length, this.drive.size(path) - position)), position);
    return this;
  }

  resize(name: string, size: number): this {
    this.drive.resize(`${STORE}/${name}`, size);
    return this;
  }

  delete(...names: string[]): this {
    for (const name of names) this.drive.delete(`${STORE}/${name}`);
    return this;
  }

  deleteCheckpoints(): this {
    return this.delete('checkpoint-a', 'checkpoint-b');
  }

  verify(directory = STORE, options?: SalvageOptions) {
    return this.machine.run(verifyStore(this.platform, directory, options));
  }

  repair(options?: RepairOptions, target = REPAIRED) {
    return this.machine.run(repairStore(this.platform, STORE, target, options));
  }

  async dump() {
    const examination = await this.machine.run(Examination.begin(this.platform, STORE));
    return { entries: [...dumpJournal(examination)], damage: examination.findings.damage };
  }

  async use<T>(directory: string, work: (connection: Connection) => Promise<T>, options?: ConnectOptions): Promise<T> {
    const connection = await this.machine.run(connectOn(this.platform, directory, { create: false, ...options }));
    connection.on('warning', (warning) => this.warnings.push(warning));
    try {
      return await this.machine.run(work(connection));
    } finally {
      await this.machine.run(connection.close());
    }
  }

  /** Those of all queues and subscriptions. */
  async bodies(directory = STORE): Promise<unknown[]> {
    return (await this.contents(directory)).messages.map(({ body }) => body);
  }

  contents(directory = STORE, options?: ConnectOptions) {
    return this.use(directory, readContents, options);
  }
}

import { connectOn } from '../../src/connect/connect.js';
import type { AckMode, Connection, ConnectOptions, ConsumerOptions, Target } from '../../src/index.js';
import { SimulatedMachine } from '../support/simulated/index.js';

/** A store on a simulated machine, where an hour takes no time. */
export class Stage {
  readonly machine = new SimulatedMachine(1);
  readonly clock = this.machine.clock;
  readonly warnings: Error[] = [];
  connection!: Connection;

  async open(options?: ConnectOptions): Promise<void> {
    this.connection = await connectOn(this.machine.boot(), '/store', options);
    this.connection.on('warning', (warning) => this.warnings.push(warning));
  }

  async restart(): Promise<void> {
    await this.connection.close();
    await this.open();
  }

  async crash(): Promise<void> {
    this.machine.kill();
    await this.open();
  }

  consumer<Body = unknown>(from: Target, mode: AckMode = 'individual', options?: ConsumerOptions) {
    return this.connection.createSession(mode).createConsumer<Body>(from, options);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.clock.timer(ms, resolve));
  }

  /** Returns a function that gives the milliseconds since this call. */
  stopwatch(): () => number {
    const start = this.clock.monotonic();
    return () => this.clock.monotonic() - start;
  }

  async queue(name: string) {
    return (await this.connection.admin.stats()).queues.find((row) => row.name === name);
  }
}

/** Makes the body of a test. */
export function staged(options: ConnectOptions, play: (stage: Stage) => Promise<void>): () => Promise<void> {
  return () => {
    const stage = new Stage();
    return stage.machine.run(stage.open(options).then(() => play(stage)));
  };
}

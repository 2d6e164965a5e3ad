import type { Delivery, Release } from '../../model/provider.js';
import type { Clock } from '../../platform/clock.js';
import { type ConnectionChild, type ConnectionContext, NO_SENDS } from '../connection-context.js';
import type { Fetcher } from './fetcher.js';
import { ReceiveQueue } from './receive-queue.js';

/** A consumer with no session and no ack mode. Its owner acknowledges or releases each delivery itself. */
export class RawConsumer {
  readonly clock: Clock;
  readonly #connection: ConnectionContext;
  readonly #fetcher: Fetcher;
  readonly #receives: ReceiveQueue;

  constructor(connection: ConnectionContext, fetcher: Fetcher) {
    this.clock = connection.clock;
    this.#connection = connection;
    this.#fetcher = fetcher;
    this.#receives = new ReceiveQueue(connection, fetcher, { size: 0, epoch: 0 });
    fetcher.onWake = () => this.resume();
  }

  /** False between `connection.stop()` and `connection.start()`. */
  get isStarted(): boolean {
    return this.#connection.isStarted;
  }

  /** Runs the owner's loop, and then closes the consumer. Meanwhile `owner` stops, fails and closes with the connection. */
  async run(owner: ConnectionChild, loop: () => Promise<void>): Promise<void> {
    this.#connection.children.add(owner);
    this.#connection.addWaiting(1);
    await loop();
    await this.#fetcher.close();
    this.#connection.addWaiting(-1);
    this.#connection.children.delete(owner);
  }

  /** Waits for at least one message. No application sees them, so a crash does not count as their delivery. */
  receive(max: number): Promise<Delivery[]> {
    return this.#receives.receive({ max, acksFirst: true, accept: (deliveries) => deliveries }, undefined);
  }

  resume(): void {
    this.#receives.dispatch();
  }

  /** A `receive` that is waiting resolves with no messages. */
  cancelReceive(): void {
    this.#receives.end();
  }

  /** Never rejects. After a failure it warns, and the messages are delivered again. */
  acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    return this.#connection.commit(NO_SENDS, deliveries).catch((error: unknown) => {
      this.warn(error);
      return this.release(deliveries, { outcome: 'unseen' });
    });
  }

  /** Never rejects. */
  release(deliveries: readonly Delivery[], release: Release): Promise<void> {
    return this.#connection.handBack(deliveries, release);
  }

  warn(error: unknown): void {
    this.#connection.warn(error);
  }
}

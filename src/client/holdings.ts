import { DONE } from '../model/deferred.js';
import { SpoolError, ignore } from '../model/errors.js';
import type { AckMode } from '../model/options.js';
import type { Delivery, Release } from '../model/provider.js';
import { type Link, NO_SENDS, closed } from './link.js';
import { type Acknowledger, NO_ACKNOWLEDGER, ReceivedMessage } from './message.js';
import type { Message } from './types.js';

/** The messages that a session has given to the application and not yet settled, and the rules of its ack mode. */
export class Holdings implements Acknowledger {
  readonly mode: AckMode;
  /** Whether the session acknowledges by itself. */
  readonly isAutomatic: boolean;
  /** Changes whenever messages go back, so that a poll from before then knows that it may be out of order. */
  epoch: number = 0;
  isClosed: boolean = false;
  readonly #link: Link;
  readonly #acknowledger: Acknowledger;
  #held: Set<Delivery> = new Set();
  readonly #handedBack: WeakSet<Delivery> = new WeakSet();
  /** The last write of acknowledgements, and those that share it. */
  #write: Promise<void> = DONE;
  #writing: Delivery[] = [];
  #written: Promise<unknown> = DONE;

  constructor(link: Link, mode: AckMode) {
    this.mode = mode;
    this.isAutomatic = mode === 'auto' || mode === 'dups-ok';
    this.#link = link;
    this.#acknowledger = mode === 'individual' || mode === 'client' ? this : NO_ACKNOWLEDGER;
  }

  get size(): number {
    return this.#held.size;
  }

  /** The application is about to see it. */
  hold<Body>(delivery: Delivery): Message<Body> {
    this.#held.add(delivery);
    return new ReceivedMessage<Body>(delivery, this.#acknowledger);
  }

  takeAll(): Delivery[] {
    const all = [...this.#held];
    this.#held = new Set();
    return all;
  }

  ack(delivery: Delivery): Promise<void> {
    if (this.isClosed) return Promise.reject(closed('session'));
    if (this.#link.ended !== undefined) return Promise.reject(this.#link.ended);
    if (this.mode === 'individual' && this.#held.delete(delivery)) return this.acknowledge([delivery]);
    if (this.#handedBack.has(delivery)) return Promise.reject(handedBack());
    return this.mode === 'client' && this.#held.size > 0 ? this.acknowledge(this.takeAll()) : this.#write;
  }

  async nack(delivery: Delivery, delay: number | undefined): Promise<void> {
    if (this.isClosed) throw closed('session');
    this.#link.check();
    if (this.#held.delete(delivery)) {
      return this.release([delivery], { outcome: 'failed', delay, reason: 'The consumer refused it with nack' });
    }
    if (this.#handedBack.has(delivery)) throw handedBack();
    throw new SpoolError('ILLEGAL_STATE', 'This message is acknowledged already.');
  }

  /** In the automatic modes: the application is done with the message, unless `failure` says otherwise. */
  finish(delivery: Delivery, failure?: Release): Promise<void> {
    if (!this.isAutomatic || !this.#held.delete(delivery) || this.#link.ended !== undefined) return DONE;
    if (failure !== undefined) return this.release([delivery], failure);
    const write = this.acknowledge([delivery]);
    return this.mode === 'auto' ? write : DONE;
  }

  /** Requires: they are no longer held. If the write fails they are held again, or in an automatic mode go back. */
  acknowledge(deliveries: readonly Delivery[]): Promise<void> {
    const write = this.#link.provider.commit(NO_SENDS, deliveries, this.mode === 'dups-ok');
    // Acknowledgements that share a write share its promise, so one handler serves them all.
    if (write !== this.#write) {
      const writing: Delivery[] = (this.#writing = []);
      this.#write = write;
      this.#written = write.then(
        () => (writing.length = 0),
        (error: unknown) => this.#restore(write, writing, error),
      );
    }
    for (const delivery of deliveries) this.#writing.push(delivery);
    return write;
  }

  /** Requires: they are no longer held. */
  release(deliveries: readonly Delivery[], release: Release): Promise<void> {
    if (deliveries.length === 0) return DONE;
    this.epoch++;
    if (this.mode === 'individual' || this.mode === 'client')
      for (const delivery of deliveries) this.#handedBack.add(delivery);
    return this.#link.provider.release(deliveries, release);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([this.#link.handBack(this.takeAll(), { outcome: 'closed' }), this.#written.catch(ignore)]);
  }

  #restore(write: Promise<void>, deliveries: readonly Delivery[], error: unknown): Promise<void> {
    if (this.#write === write) this.#write = DONE;
    if (this.mode === 'dups-ok') this.#link.warn(error);
    if (this.isAutomatic || this.isClosed) return this.#link.handBack(deliveries, { outcome: 'closed' });
    for (const delivery of deliveries) this.#held.add(delivery);
    return DONE;
  }
}

function handedBack(): SpoolError {
  return new SpoolError('ILLEGAL_STATE', 'This message was handed back. Settle it when it is delivered again.');
}

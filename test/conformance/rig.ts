import { expect } from 'vitest';
import { connect } from '../../src/index.js';
import type { AckMode, Connection, ConnectOptions, Consumer, ConsumerOptions, Message } from '../../src/index.js';
import type { Selection, SendOptions, Target } from '../../src/index.js';
import { collect, drain, labels, next, range, words } from '../support/messages.js';
import type { Deployment, StoreOptions, Subject, Variant } from './subject.js';

export const SMALL_SEGMENT_BYTES = 1024;

/** What a scenario works with: a broker of its own, a connection to it, and shorthands over the public API. */
export class Rig {
  /** A restart replaces it. */
  connection!: Connection;
  /** The 'warning' events of all connections. */
  readonly warnings: Error[] = [];
  readonly errors: Error[] = [];
  readonly #connections: Connection[] = [];
  readonly #subject: Subject;
  readonly #deployment: Deployment;
  readonly #variant: Variant;

  constructor(subject: Subject, deployment: Deployment, variant: Variant) {
    this.#subject = subject;
    this.#deployment = deployment;
    this.#variant = variant;
  }

  get url(): string {
    return this.#deployment.url;
  }

  get connectOptions(): ConnectOptions {
    return { ...this.#deployment.connectOptions };
  }

  /** A further connection, which is closed with the rest. */
  async connect(options: ConnectOptions = {}): Promise<Connection> {
    const connection = await connect(this.url, { ...this.connectOptions, ...options });
    connection.on('warning', (warning) => this.warnings.push(warning));
    connection.on('error', (error) => this.errors.push(error));
    this.#connections.push(connection);
    return connection;
  }

  async disconnect(): Promise<void> {
    await Promise.all(this.#connections.splice(0).map((connection) => connection.close()));
  }

  async restart(options: StoreOptions = {}): Promise<void> {
    await this.disconnect();
    await this.#deployment.restart(options);
    this.connection = await this.connect();
  }

  /** Where the variants differ. Nothing that was opened before it may be used after it. */
  async interlude(): Promise<void> {
    if (this.#variant === 'live') return;
    if (this.#variant === 'on disk') await this.#bury();
    await this.restart();
  }

  /** Seals the open segment behind dead filler, so that compaction rewrites what is live. */
  async #bury(): Promise<void> {
    const connection = await this.connect();
    for (const i of range(2)) await connection.send('filler', Buffer.alloc(2 * SMALL_SEGMENT_BYTES, i));
    await drain(await connection.createSession('individual').createConsumer('filler'), this.#subject.quietMs);
    if (!this.#subject.lacks?.includes('compact')) await connection.admin.compact();
  }

  /** Sends each word as a message, in order. */
  fill(to: Target, text: string, options?: SendOptions): Promise<string[]> {
    return Promise.all(words(text).map((word) => this.connection.send(to, word, options)));
  }

  /** Sends the bodies in order: as one batch, where the provider has atomic ones. */
  sendAll(to: Target, all: unknown[]): Promise<string[]> {
    const { connection } = this;
    if (!connection.capabilities.atomicTransactions) return Promise.all(all.map((body) => connection.send(to, body)));
    return connection.sendBatch(
      to,
      all.map((body) => ({ body })),
    );
  }

  /** The labels of messages that a consumer may have had fetched for it, and never saw. */
  labelsOfUnseen(messages: Message[]): string {
    return this.#subject.countsUnseen ? messages.map((message) => message.body).join(' ') : labels(messages);
  }

  /** A consumer on a session of its own. */
  async open<Body = unknown>(from: Target, mode: AckMode = 'individual', options?: ConsumerOptions) {
    const session = this.connection.createSession(mode);
    return { session, consumer: await session.createConsumer<Body>(from, options) };
  }

  /** Makes a durable subscription and leaves it without a consumer. */
  async subscribe(from: Target, subscription: string, options?: ConsumerOptions): Promise<void> {
    const { session } = await this.open(from, 'individual', { subscription, ...options });
    await session.close();
  }

  /** Asserts that nothing is available to `consumer`. */
  async expectNothing(consumer: Consumer<unknown>): Promise<void> {
    expect(labels(await consumer.receiveBatch(10, { timeout: this.#subject.quietMs ?? 0 }))).toBe('');
  }

  /** Receives and acknowledges `count` messages, one by one, and asserts that no more are available. */
  async consume<Body = unknown>(from: Target, count: number, options?: ConsumerOptions): Promise<Message<Body>[]> {
    const { session, consumer } = await this.open<Body>(from, 'individual', options);
    const messages: Message<Body>[] = [];
    const acks: Promise<void>[] = [];
    while (messages.length < count) {
      messages.push(await next(consumer));
      acks.push(messages.at(-1)!.ack());
    }
    await Promise.all(acks);
    await this.expectNothing(consumer);
    await session.close();
    return messages;
  }

  /** Consumes all that is available, and compares it with labels such as 'a#2R b'. */
  async expectAll(from: Target, expected: string, options?: ConsumerOptions): Promise<Message[]> {
    const messages = await this.consume(from, words(expected).length, options);
    expect(labels(messages)).toBe(expected);
    return messages;
  }

  /** The bodies that a browser shows, as words. */
  async browse(from: Target, selection?: Selection): Promise<string> {
    const session = this.connection.createSession('auto');
    const messages = await collect(session.browse(from, selection));
    await session.close();
    return messages.map((message) => message.body).join(' ');
  }

  async queueStats(name: string) {
    return (await this.connection.admin.stats()).queues.find((row) => row.name === name);
  }
}

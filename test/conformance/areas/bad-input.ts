import { expect } from 'vitest';
import { SpoolError, queue, topic } from '../../../src/index.js';
import { collect, expectNext, next } from '../../support/messages.js';
import { rejectsWith } from '../../support/temp.js';
import type { Scenarios } from '../scenario.js';

const BAD_NAMES: any[] = ['', 'x'.repeat(256), 'é'.repeat(128), '\uD800', 7, null, undefined];
const BAD_TARGETS: any[] = [...BAD_NAMES, {}, { kind: 'pipe', name: 'q' }, { kind: 'topic', name: '' }];

const BAD_SEND_OPTIONS: [string, unknown[]][] = [
  ['priority', [-1, 10, 1.5, NaN, '4', null]],
  ['ttl', [-1, NaN, '5']],
  ['delay', [-1, NaN, Infinity, '5']],
  ['persistent', ['yes', 0]],
  ['type', [5]],
  ['correlationId', [5]],
  ['group', [5]],
  ['dedupId', [5]],
  ['priorty', [4]],
];

const BAD_CONSUMER_OPTIONS: [string, unknown[]][] = [
  ['selector', [5]],
  ['subscription', ['', 5]],
  ['noLocal', ['yes']],
  ['prefetch', [-1, 1.5]],
  ['startAt', ['oldest', 5, {}, { offset: -1 }, { offset: 1.5 }, { time: 'noon' }, { offset: 1, time: 1 }]],
  ['durable', [true]],
];

function cases(table: [string, unknown[]][]): [string, any][] {
  return table.flatMap(([name, values]) => values.map((value): [string, any] => [name, { [name]: value }]));
}

function expectThrow(call: () => unknown, code: string): void {
  expect(call).toThrow(expect.objectContaining({ name: 'SpoolError', code }));
}

export function badInput({ once }: Scenarios): void {
  once('a bad destination is refused everywhere', async ({ connection }) => {
    const session = connection.createSession('auto');
    for (const name of BAD_NAMES) {
      expectThrow(() => queue(name), 'INVALID_ARGUMENT');
      expectThrow(() => topic(name), 'INVALID_ARGUMENT');
    }
    for (const target of BAD_TARGETS) {
      expectThrow(() => session.createProducer(target), 'INVALID_ARGUMENT');
      await rejectsWith(connection.send(target, 'a'), 'INVALID_ARGUMENT');
      await rejectsWith(connection.sendBatch(target, [{ body: 'a' }]), 'INVALID_ARGUMENT');
      await rejectsWith(connection.request(target, 'a'), 'INVALID_ARGUMENT');
      await rejectsWith(connection.listen(target, String), 'INVALID_ARGUMENT');
      await rejectsWith(session.createConsumer(target), 'INVALID_ARGUMENT');
      await rejectsWith((async () => collect(session.browse(target)))(), 'INVALID_ARGUMENT');
      await rejectsWith(connection.admin.purge(target), 'INVALID_ARGUMENT');
    }
  });

  once('a bad send option is refused by name, and nothing is stored', async (rig) => {
    for (const [name, options] of cases(BAD_SEND_OPTIONS)) {
      await rejectsWith(rig.connection.send('q', 'a', options), 'INVALID_ARGUMENT', name);
      const batch = [{ body: 'a' }, { body: 'b', ...options }];
      await rejectsWith(rig.connection.sendBatch('q', batch), 'INVALID_ARGUMENT', name);
    }
    for (const options of [5, 'urgent', [], { replyTo: '' }] as any[]) {
      await rejectsWith(rig.connection.send('q', 'a', options), 'INVALID_ARGUMENT');
    }
    for (const batch of [undefined, 5, 'ab', [null], ['a']] as any[]) {
      await rejectsWith(rig.connection.sendBatch('q', batch), 'INVALID_ARGUMENT');
    }
    await rig.expectAll('q', '');
  });

  once('a body that would lose its content is refused with its path', async (rig) => {
    const cycle: any = { inner: {} };
    cycle.inner.back = cycle;
    const refused = [new Map(), new Set(), () => 1, Symbol('s'), /x/, new Error('e'), 2n ** 64n, new Float64Array(1)];
    for (const value of refused) {
      await rejectsWith(rig.connection.send('q', value), 'INVALID_MESSAGE');
      await rejectsWith(rig.connection.send('q', { items: [0, { value }] }), 'INVALID_MESSAGE', 'items[1].value');
    }
    await rejectsWith(rig.connection.send('q', cycle), 'INVALID_MESSAGE', 'inner.back');
    const deep = JSON.parse('['.repeat(5000) + ']'.repeat(5000));
    await rejectsWith(rig.connection.send('q', deep), 'INVALID_MESSAGE');
    await rig.expectAll('q', '');
  });

  once('property names must be selector identifiers, and values simple', async (rig) => {
    for (const name of ['', 'a-b', 'a.b', '1st', 'two words', 'NULL', 'like']) {
      await rejectsWith(rig.connection.send('q', 'a', { properties: { [name]: 1 } }), 'INVALID_MESSAGE', name);
    }
    for (const value of [null, {}, [1], 1n, new Date(), Buffer.of(1)] as any[]) {
      await rejectsWith(rig.connection.send('q', 'a', { properties: { odd: value } }), 'INVALID_MESSAGE', 'odd');
    }
    for (const properties of ['text', ['a'], new Map([['a', 1]])] as any[]) {
      await rejectsWith(rig.connection.send('q', 'a', { properties }), 'INVALID_MESSAGE');
    }
    await rig.expectAll('q', '');
  });

  once('a message over maxMessageBytes is refused, and its neighbours go', { maxMessageBytes: 1000 }, async (rig) => {
    const before = rig.connection.send('q', 'a');
    for (const body of [Buffer.alloc(1001), 'é'.repeat(501), { text: 'x'.repeat(1001) }]) {
      await rejectsWith(rig.connection.send('q', body), 'MESSAGE_TOO_LARGE', '1000');
    }
    await rejectsWith(rig.connection.send('q', '', { properties: { p: 'x'.repeat(1001) } }), 'MESSAGE_TOO_LARGE');
    await Promise.all([before, rig.connection.send('q', 'x'.repeat(1000))]);
    await rig.expectAll('q', `a ${'x'.repeat(1000)}`);
  });

  once('a bad consumer option is refused by name', async ({ connection }) => {
    const session = connection.createSession('auto');
    for (const [name, options] of cases(BAD_CONSUMER_OPTIONS)) {
      await rejectsWith(session.createConsumer(topic('t'), options), 'INVALID_ARGUMENT', name);
      await rejectsWith(connection.listen(topic('t'), String, options), 'INVALID_ARGUMENT', name);
    }
    await rejectsWith(session.createConsumer('q', { subscription: 's' }), 'INVALID_ARGUMENT', 'subscription');
    await rejectsWith(session.createConsumer('q', { startAt: 'earliest' }), 'INVALID_ARGUMENT', 'startAt');
    await rejectsWith(session.createConsumer(topic('a.>.b')), 'INVALID_ARGUMENT', '>');
    await rejectsWith(session.unsubscribe(''), 'INVALID_ARGUMENT');
  });

  once('a bad selector is refused with its position, and makes no subscription', async ({ connection }) => {
    const session = connection.createSession('auto');
    const options = { selector: 'total != 100', subscription: 's' };
    await rejectsWith(session.createConsumer(topic('t'), options), 'INVALID_SELECTOR', 'position 7');
    await rejectsWith(connection.listen(topic('t'), String, options), 'INVALID_SELECTOR', 'position 7');
    await rejectsWith(session.unsubscribe('s'), 'NOT_FOUND');
  });

  once('a bad listener is refused', async (rig) => {
    await rejectsWith(rig.connection.listen('q', undefined as any), 'INVALID_ARGUMENT');
    const table: [string, unknown[]][] = [
      ['concurrency', [0, 1.5, '2']],
      ['timeout', [-1, NaN]],
      ['onError', ['log']],
    ];
    for (const [name, options] of cases(table)) {
      await rejectsWith(rig.connection.listen('q', String, options), 'INVALID_ARGUMENT', name);
    }
    const { consumer } = await rig.open('q');
    expectThrow(() => consumer.setListener('log' as any), 'INVALID_ARGUMENT');
  });

  once('a bad wait, batch size or nack takes and changes nothing', async (rig) => {
    await rig.fill('q', 'a b');
    const { consumer } = await rig.open('q');
    for (const wait of [
      { timeout: -1 },
      { timeout: NaN },
      { timeout: '5' },
      { signal: {} },
      { timout: 5 },
      5,
    ] as any[]) {
      await rejectsWith(consumer.receive(wait), 'INVALID_ARGUMENT');
      await rejectsWith(consumer.receiveBatch(1, wait), 'INVALID_ARGUMENT');
    }
    for (const max of [0, -1, 1.5, NaN, '2', undefined] as any[]) {
      await rejectsWith(consumer.receiveBatch(max), 'INVALID_ARGUMENT');
    }
    const a = await next(consumer);
    for (const options of [{ delay: -1 }, { dealy: 1 }] as any[])
      await rejectsWith(a.nack(options), 'INVALID_ARGUMENT');
    await a.ack();
    await expectNext(consumer, 'b');
  });

  once('an unknown session mode is refused', async ({ connection }) => {
    for (const mode of ['AUTO', '', undefined, 1] as any[]) {
      expectThrow(() => connection.createSession(mode), 'INVALID_ARGUMENT');
    }
  });

  once('a bad connection option is refused by name', async (rig) => {
    const table: [string, unknown[]][] = [
      ['fsync', ['sometimes', true, {}, { interval: -1 }]],
      ['clientId', ['', 5]],
      ['maxMessageBytes', [0, '1mb']],
      ['segmentBytes', [0, 1.5]],
      ['lockTimeout', [-1]],
      ['policy', [5, { maxDeliveries: 0 }, { overflow: 'block' }, { redelivery: {} }, { deadLetter: '' }, { ttl: 1 }]],
      ['policies', [[], { q: { maxMessages: -1 } }]],
      ['fsnyc', ['never']],
    ];
    for (const [name, options] of cases(table)) {
      expect(await rejectsWith(rig.connect(options), 'INVALID_ARGUMENT', name)).toBeInstanceOf(SpoolError);
    }
  });
}

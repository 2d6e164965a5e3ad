import { describe, expect, test } from 'vitest';
import { Item, Ledger, isConfirmed, type Transaction } from './ledger.js';

/** One transaction has sent `a`, and another takes it and sends `b` and `c`. */
function pipeline() {
  const ledger = new Ledger();
  const [a, b, c] = ['a', 'b', 'c'].map((key) => new Item(key));
  const send = ledger.begin('send', [a]);
  const move = ledger.begin('move', [b, c], [a]);
  const explain = (keys: string, mustHold: (transaction: Transaction) => boolean = isConfirmed) =>
    [...ledger.explain(new Set(keys), mustHold)].map(({ label }) => label).sort();
  return { ledger, send, move, explain };
}

describe('the ledger', () => {
  test('accepts every whole outcome of unconfirmed transactions', () => {
    const { explain } = pipeline();
    expect([explain(''), explain('a'), explain('bc')]).toEqual([[], ['send'], ['move', 'send']]);
  });

  test.each(['b', 'c', 'ab', 'abc'])('rejects the split transaction that leaves %s', (keys) => {
    expect(() => pipeline().explain(keys)).toThrow(/is lost|removed it/);
  });

  test('rejects the loss of a confirmed send, unless the power cut may take it', () => {
    const { ledger, send, explain } = pipeline();
    ledger.confirm(send, 0, false);
    expect(() => explain('')).toThrow('b is lost');
    expect(explain('', ({ fate }) => fate === 'durable')).toEqual([]);
    ledger.harden(() => true);
    expect(() => explain('', ({ fate }) => fate === 'durable')).toThrow('is lost');
  });

  test('rejects the return of what was acknowledged, also after an audit', () => {
    const { ledger, move, explain } = pipeline();
    ledger.confirm(move, 0, true);
    expect(() => explain('a')).toThrow('removed it');
    ledger.adopt(new Set('bc'), ledger.explain(new Set('bc'), isConfirmed));
    expect(() => explain('abc')).toThrow('a is there');
    expect(() => explain('b')).toThrow('c is lost');
  });

  test('rejects the effects of a refused transaction', () => {
    const { ledger, move, explain } = pipeline();
    ledger.refuse(move);
    expect(() => explain('bc')).toThrow('yet took effect');
    expect(() => ledger.confirm(move, 0, true)).toThrow('both failed and took effect');
  });
});

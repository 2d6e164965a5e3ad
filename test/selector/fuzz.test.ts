import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { agreed } from './recorded-cases.js';
import { outcome, truth } from './support.js';

const runs = (numRuns) => ({ seed: 381, numRuns });
const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength });

const value = fc.oneof(fc.boolean(), fc.integer({ min: -3, max: 3 }), fc.double(), fc.constantFrom('', 'x', '1'));
const properties = fc.record({ a: value, b: value, c: value }, { requiredKeys: [] });
const token = fc.constantFrom(
  ...`a b c JMSType JMSPriority __proto__ AND OR NOT BETWEEN IN IS LIKE ESCAPE NULL TRUE FALSE ( ) , + - * / = <> < >=
      0 1 09 .5 1e 0x 0b L f p _ . 9223372036854775808 1e308 'x' '%_' '' ' " ! 𠮷 \ud800`.split(/\s+/),
);

describe('any text gives a result or INVALID_SELECTOR', () => {
  const mutated = fc
    .tuple(
      fc.constantFrom(...agreed.filter((row) => row.expect !== 'invalid')),
      fc.array(fc.tuple(fc.nat(), fc.nat(3), fc.oneof(token, fc.constant(''))), { minLength: 1, maxLength: 3 }),
    )
    .map(([row, edits]) => {
      const characters = [...row.selector];
      for (const [at, cut, insert] of edits) characters.splice(at % (characters.length + 1), cut, insert);
      return [characters.join(''), row.properties];
    });
  const soup = fc.tuple(fc.array(token), fc.constantFrom(' ', '')).map(([tokens, gap]) => tokens.join(gap));

  test.each([
    ['arbitrary text', fc.tuple(fc.oneof(fc.string(), fc.string({ unit: 'binary' })), properties)],
    [
      'number-like text',
      fc.tuple(
        textOf('0189abdefxplL_.+-', 8).map((text) => `a < 0${text}`),
        properties,
      ),
    ],
    ['token soup', fc.tuple(soup, properties)],
    ['mutated selectors', mutated],
  ])('%s', (_, inputs) => {
    const seen = new Set();
    fc.assert(
      fc.property(inputs, ([text, sent]) => void seen.add(outcome(text, sent))),
      runs(5000),
    );
    expect([...seen].sort()).toEqual(['invalid', 'match', 'no-match']);
  });
});

describe('LIKE agrees with a naive matcher', () => {
  function naive([head, ...rest], text, escape) {
    if (head === undefined) return text.length === 0;
    if (head === escape && ['%', '_', escape].includes(rest[0])) {
      return text[0] === rest[0] && naive(rest.slice(1), text.slice(1), escape);
    }
    if (head === '%') return [...text.keys(), text.length].some((i) => naive(rest, text.slice(i), escape));
    return text.length > 0 && (head === '_' || head === text[0]) && naive(rest, text.slice(1), escape);
  }

  test.each([
    ['wildcards', [...'ab%%_'], [...'aab'], [undefined]],
    ['escapes', [...'a%%_!🍣'], [...'a%_!🍣'], ['!', '%', '_', '🍣']],
    ['surrogates', [...'%%_🍣', '\ud83c', '\udf63'], ['🍣', '\n', '\ud83c', '\udf63'], [undefined]],
  ])('%s', (_, patternUnits, textUnits, escapes) => {
    fc.assert(
      fc.property(textOf(patternUnits, 7), textOf(textUnits, 6), fc.constantFrom(...escapes), (pattern, s, escape) => {
        const selector = `s LIKE '${pattern}'${escape ? ` ESCAPE '${escape}'` : ''}`;
        expect(truth(selector, { s })).toBe(naive([...pattern], [...s], escape));
      }),
      runs(10_000),
    );
  });
});

describe('three-valued logic', () => {
  const name = fc.constantFrom('a', 'b', 'c');
  const number = fc.oneof(
    name,
    fc.constantFrom('0', '1', '-2', '0.5'),
    fc.tuple(name, fc.constantFrom(...'+-*/'), name).map((parts) => parts.join(' ')),
  );
  const { condition } = fc.letrec((tie) => ({
    condition: fc.oneof(
      { maxDepth: 3 },
      name,
      fc.tuple(number, fc.constantFrom('=', '<>', '<', '>='), number).map((parts) => parts.join(' ')),
      fc.tuple(name, fc.constantFrom('IS NULL', "IN ('x')", "NOT LIKE '_'")).map((parts) => parts.join(' ')),
      tie('condition').map((inner) => `(NOT ${inner})`),
      fc.tuple(tie('condition'), fc.constantFrom('AND', 'OR'), tie('condition')).map((parts) => `(${parts.join(' ')})`),
    ),
  }));

  test('AND is the minimum, OR the maximum and NOT the mirror of false < unknown < true', () => {
    fc.assert(
      fc.property(condition, condition, properties, (p, q, sent) => {
        const rank = (text) => [false, 'unknown', true].indexOf(truth(text, sent));
        expect(rank(`${p} AND ${q}`)).toBe(Math.min(rank(p), rank(q)));
        expect(rank(`${p} OR ${q}`)).toBe(Math.max(rank(p), rank(q)));
        expect(rank(`NOT ${p}`)).toBe(2 - rank(p));
      }),
      runs(1000),
    );
  });

  test.each([
    ['De Morgan', condition, (p, q) => [`NOT (${p} AND ${q})`, `NOT ${p} OR NOT ${q}`]],
    ['distribution', condition, (p, q, r) => [`${p} AND (${q} OR ${r})`, `${p} AND ${q} OR ${p} AND ${r}`]],
    ['BETWEEN', number, (x, y, z) => [`${x} BETWEEN ${y} AND ${z}`, `${x} >= ${y} AND ${x} <= ${z}`]],
    ['NOT BETWEEN', number, (x, y, z) => [`${x} NOT BETWEEN ${y} AND ${z}`, `${x} < ${y} OR ${x} > ${z}`]],
    ['NOT IN', name, (x) => [`${x} NOT IN ('x', '1')`, `NOT (${x} = 'x' OR ${x} = '1')`]],
  ])('%s', (_, part, sides) => {
    fc.assert(
      fc.property(part, part, part, properties, (p, q, r, sent) => {
        const [left, right] = sides(p, q, r);
        expect(truth(left, sent)).toBe(truth(right, sent));
      }),
      runs(500),
    );
  });
});

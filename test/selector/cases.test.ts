import { describe, expect, test } from 'vitest';
import { agreed, disputed } from './recorded-cases.js';
import { outcome } from './support.js';

/** The answers to the cases that the specification leaves open. docs/selectors.md gives the rules behind them. */
const choices = {
  match: [
    'rate / 0.0 > 1000',
    '2147483647 + 1 > 0',
    '100000 * 100000 = 10000000000',
    "qty NOT IN ('12')",
    "qty NOT LIKE '1%'",
    "text LIKE 'a#b' ESCAPE '#'",
    "text LIKE 'a#' ESCAPE '#'",
    ' ',
    'n < 1_000',
    'n = 0b11',
  ],
  'no-match': [
    'qty / zero > 1',
    'qty / 0 = 0',
    'zero / zero = zero / zero',
    'NOT (qty / zero = 1)',
    "text LIKE 'a#xb' ESCAPE '#'",
    'n = 0xFFFFFFFF',
    'city > code',
    'rush > held',
    'code + 1 = 13',
    "code + 1 = '121'",
    'code * 1 = 12',
    '-code = -12',
    'rush + 1 = 2',
    'qty + code = 24',
    "1 = 'x'",
    'TRUE = 1',
    'qty',
    'city',
    'NOT city',
    'qty AND rush',
    'flag',
  ],
  invalid: [
    "city BETWEEN 'A' AND 'Z'",
    "'x' IN ('x')",
    "'abc' LIKE 'a%'",
    '(gone + 1) IS NULL',
    'gone = NULL',
    'qty <> NULL',
    'NULL IS NULL',
    'NULL',
    'n < 9223372036854775809',
    'n < 1E999',
    "city > 'A'",
    "city <= 'Osaka'",
    'rush > FALSE',
    "city + 'x' = 'Osakax'",
    '1 AND rush',
    'lot < qty < 20',
    'qty = 12 = TRUE',
    'JMSRedelivered = FALSE',
    'JMSExpiration = 0',
    'JMSDestination IS NOT NULL',
    'JMSXDeliveryCount = 1',
  ],
};

describe('where ActiveMQ and the specification agree', () => {
  test.each(agreed)('$selector: $expect', (row) => {
    expect(outcome(row.selector, row.properties, row.headers)).toBe(row.expect);
  });
});

describe('where they differ, the specification wins', () => {
  test.each(disputed.filter((row) => row.spec !== 'open'))('$selector: $spec', (row) => {
    expect(outcome(row.selector, row.properties, row.headers)).toBe(row.spec);
  });
});

describe('where the specification is silent, the documented choice holds', () => {
  test.each(disputed.filter((row) => row.spec === 'open'))('$selector', (row) => {
    const chosen = Object.keys(choices).find((answer) => choices[answer].includes(row.selector));
    expect(outcome(row.selector, row.properties, row.headers)).toBe(chosen);
  });
});

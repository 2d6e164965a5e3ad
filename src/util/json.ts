import { isInteger, parse } from 'lossless-json';

export { isInteger, stringify as stringifyExact } from 'lossless-json';

/**
 * Matches a value with 16 digits, or an exponent of 3. JSON.parse is exact for all other texts. lossless-json was
 * measured at five times as slow, and it takes 35 bytes of heap for each character of a string.
 */
const MAY_HOLD_LARGE_NUMBER = /(?:^|[:,[])\s*-?\d(?:\d{15}|[\d.]*[eE]\+?\d{3})/;

/** As JSON.parse. If the text may hold a number that a double cannot keep, `parseNumber` converts all its numbers. */
export function parseExact(text: string, parseNumber: (digits: string) => number | bigint): unknown {
  if (!MAY_HOLD_LARGE_NUMBER.test(text)) return JSON.parse(text);
  return parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue });
}

export function fitsIn64Bits(integer: bigint): boolean {
  return integer >= -(2n ** 63n) && integer < 2n ** 64n;
}

/** An integer whose digits a double would change becomes a BigInt. Throws if neither can keep the number. */
export function keepDigits(digits: string): number | bigint {
  const value = Number(digits);
  const whole = digits.replace(/\.0+$/, '');
  if (Number.isFinite(value)) {
    if (Number.isSafeInteger(value) || !isInteger(whole) || String(value) === whole) return value;
    const integer = BigInt(whole);
    const fits = fitsIn64Bits(integer);
    // With '.0' it was written as a double. It stays one, unless that loses digits that a BigInt can keep.
    if (whole !== digits && (!fits || BigInt(value) === integer)) return value;
    if (fits) return integer;
  }
  throw new NumberTooLarge(`The number ${digits.slice(0, 40)} is too large to store as a number. Put it in quotes.`);
}

export class NumberTooLarge extends RangeError {}

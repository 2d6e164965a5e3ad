const DIGITS = String.raw`\d(?:[\d_]*\d)?`;
const HEX_DIGITS = String.raw`[\da-f](?:[\da-f_]*[\da-f])?`;
const significand = (digits: string): string => String.raw`(?:${digits}(?:\.(?:${digits})?)?|\.${digits})`;

/** An unsigned Java literal. */
export const NUMERIC_LITERAL = new RegExp(
  [
    `0x${significand(HEX_DIGITS)}p[+-]?${DIGITS}[fd]?`,
    `0x${HEX_DIGITS}l?`,
    '0b[01](?:[01_]*[01])?l?',
    `${DIGITS}l`,
    `${significand(DIGITS)}(?:e[+-]?${DIGITS})?[fd]?`,
  ].join('|'),
  'iy',
);

export const LONG_OUT_OF_RANGE = 'the integer does not fit in 64 bits; add .0 to make it a floating-point number';

/** Only the operand of a minus sign may be this large. */
export const MIN_LONG_MAGNITUDE = 2n ** 63n;

/** The value of a match of `NUMERIC_LITERAL`. An exact literal gives a bigint. */
export function literalValue(source: string, refuse: (cause: string) => never): bigint | number {
  const plain = source.toLowerCase().replaceAll('_', '');
  const isApproximate = plain.startsWith('0x') ? plain.includes('p') : /[.efd]/.test(plain);
  return isApproximate ? toDouble(plain, refuse) : toLong(plain, refuse);
}

function toLong(plain: string, refuse: (cause: string) => never): bigint {
  const digits = plain.replace(/l$/, '').replace(/^0(?=\d)/, '0o');
  const rough = Number(digits);
  if (Number.isNaN(rough)) refuse('an integer with a leading 0 is octal, and cannot hold an 8 or a 9');
  // Checked first because BigInt is slow on very many digits.
  if (rough > 2 ** 64) refuse(LONG_OUT_OF_RANGE);

  const value = BigInt(digits);
  if (!digits.startsWith('0')) return value <= MIN_LONG_MAGNITUDE ? value : refuse(LONG_OUT_OF_RANGE);
  // Hexadecimal, octal and binary literals spell a bit pattern, sign bit included.
  return value < 2n ** 64n ? BigInt.asIntN(64, value) : refuse(LONG_OUT_OF_RANGE);
}

function toDouble(plain: string, refuse: (cause: string) => never): number {
  const isHex = plain.startsWith('0x');
  const isFloat = plain.endsWith('f');
  const unsuffixed = plain.replace(/[fd]$/, '');
  const [digits, exponent] = isHex ? unsuffixed.slice(2).split('p') : unsuffixed.split('e');

  const double = isHex ? fromHex(digits, Number(exponent)) : Number(unsuffixed);
  const value = isFloat ? Math.fround(double) : double;
  const underflows = value === 0 && /[^0.]/.test(digits);
  if (underflows || !Number.isFinite(value))
    refuse(`the number is outside the range of a ${isFloat ? 'float' : 'double'}`);
  return value;
}

function fromHex(digits: string, exponent: number): number {
  const [whole, fraction = ''] = digits.split('.');
  const integer = Number(`0x${whole}${fraction}`);
  const scale = exponent - 4 * fraction.length;
  // In two steps, since 2 ** scale alone can be out of range when the product is not.
  const half = Math.trunc(scale / 2);
  return integer === 0 ? 0 : integer * 2 ** half * 2 ** (scale - half);
}

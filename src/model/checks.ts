import { SpoolError, show } from './errors.js';

export function invalid(name: string, expected: string, value: unknown): SpoolError {
  return new SpoolError('INVALID_ARGUMENT', `${name} must be ${expected}, not ${show(value)}.`);
}

/** Whether `value` is an object with nothing but fields: not an array, a Map, a Date or a Promise, from any realm. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** Refuses what is not an object, and a misspelt option, which would otherwise silently do nothing. */
export function checkOptions(what: string, options: unknown, known: ReadonlySet<string>): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid(what, 'an object', options);
  }
  for (const key in options) {
    if (!known.has(key)) {
      throw new SpoolError(
        'INVALID_ARGUMENT',
        `Unknown option ${show(key)} in ${what}. Known: ${[...known].join(', ')}.`,
      );
    }
  }
}

// Each check below lets `undefined` pass: the option is then left out.

export function checkInteger(name: string, value: unknown, min: number, max: number = Infinity): void {
  if (value === undefined) return;
  if (typeof value === 'number' && value >= min && value <= max && Math.floor(value) === value) return;
  throw invalid(name, max === Infinity ? `an integer of at least ${min}` : `an integer from ${min} to ${max}`, value);
}

/** Over 3,000 years, yet a time this far ahead is still an exact integer. */
export const MAX_DURATION_MS = 1e14;

export function checkDuration(name: string, value: unknown, max: number = MAX_DURATION_MS): void {
  if (value === undefined || (typeof value === 'number' && value >= 0 && value <= max)) return;
  throw invalid(name, `a number of milliseconds, ${max === Infinity ? '0 or more' : `from 0 to ${max}`}`, value);
}

export function checkType(name: string, value: unknown, type: 'string' | 'boolean' | 'function'): void {
  if (value !== undefined && typeof value !== type) throw invalid(name, `a ${type}`, value);
}

export const MAX_NAME_BYTES = 255;

/** Unlike the checks above, this requires a value. */
export function checkName(what: string, name: unknown, maxBytes: number = MAX_NAME_BYTES): asserts name is string {
  if (typeof name !== 'string' || name === '') throw invalid(what, 'a non-empty string', name);
  // A UTF-16 code unit takes at most 3 bytes, so a short name need not be measured.
  if (3 * name.length > maxBytes && Buffer.byteLength(name) > maxBytes)
    throw invalid(what, `at most ${maxBytes} bytes of UTF-8`, name);
  // A lone surrogate would be stored as U+FFFD, and so become another name.
  if (!name.isWellFormed()) throw invalid(what, 'well-formed Unicode', name);
}

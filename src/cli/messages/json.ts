import { SpoolError, describeThrown } from '../../model/errors.js';
import { NumberTooLarge, keepDigits, parseExact, stringifyExact } from '../../util/json.js';
import { printable } from '../format.js';

/** How the first line of an indented JSON document ends. */
const OPENS_DOCUMENT = /[[{,]\s*$/;
const ONE_PER_LINE =
  "Each line must be one complete JSON value: 'jq -c .' joins lines, and 'jq -c .[]' splits an array.";

/** As JSON.parse, but an integer whose digits a double would change becomes a BigInt. */
export function parseJson(text: string): unknown {
  try {
    return parseExact(text, keepDigits);
  } catch (error) {
    if (error instanceof NumberTooLarge) throw new SpoolError('INVALID_MESSAGE', error.message);
    // The parser's own "line 1" would be taken for a line of the file.
    const reason = printable(describeThrown(error).replace(/ \(line \d+ column \d+\)/, ''));
    const hint = OPENS_DOCUMENT.test(text) ? ` ${ONE_PER_LINE}` : '';
    throw new SpoolError('INVALID_MESSAGE', `The line is not valid JSON (${reason}).${hint}`);
  }
}

/** Compact JSON, with a BigInt as its digits. */
export function formatJson(value: unknown): string {
  return stringifyExact(value) ?? 'null';
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

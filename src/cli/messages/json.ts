import { randomUUID } from 'node:crypto';
import { SpoolError, describeThrown } from '../../model/errors.js';
import { printable } from '../format.js';

// JSON.parse and JSON.stringify know only doubles. An integer that a double would change passes through them as a
// string behind this mark, which no input can know.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');

const MAY_HOLD_HUGE_NUMBER = /(?:^|[:,[])\s*-?\d(?:\d{15}|[\d.]*[eE]\+?\d{3})/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** How the first line of an indented JSON document ends. */
const OPENS_DOCUMENT = /[[{,]\s*$/;
const ONE_PER_LINE = "Each line must be a whole value: 'jq -c .' joins lines, and 'jq -c .[]' splits an array.";

/** As JSON.parse, but an integer whose digits a double would change becomes a BigInt. */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    // The parser's own "line 1" would be taken for a line of the file.
    const reason = printable(describeThrown(error).replace(/ \(line \d+ column \d+\)/, ''));
    const hint = OPENS_DOCUMENT.test(text) ? ` ${ONE_PER_LINE}` : '';
    throw new SpoolError('INVALID_MESSAGE', `It is not valid JSON (${reason}).${hint}`);
  }
  if (!MAY_HOLD_HUGE_NUMBER.test(text)) return value;
  const marked = text.replace(STRING_OR_NUMBER, markHugeInteger);
  if (marked.length === text.length) return value;
  return JSON.parse(marked, (_, item: unknown) =>
    typeof item === 'string' && item.startsWith(MARK) ? BigInt(item.slice(MARK.length)) : item,
  );
}

function markHugeInteger(token: string): string {
  if (token.startsWith('"')) return token;
  const value = Number(token);
  if (Number.isFinite(value)) {
    if (Number.isSafeInteger(value) || !/^-?\d+$/.test(token) || String(value) === token) return token;
    if (BigInt(token) >= -(2n ** 63n) && BigInt(token) < 2n ** 64n) return `"${MARK}${token}"`;
  }
  throw new SpoolError('INVALID_MESSAGE', `The number ${token.slice(0, 40)} is too large to keep. Put it in quotes.`);
}

/** Compact JSON, with a BigInt as its digits. */
export function formatJson(value: unknown): string {
  try {
    return JSON.stringify(value) ?? 'null';
  } catch {
    const marked = JSON.stringify(value, (_, item: unknown) => (typeof item === 'bigint' ? `${MARK}${item}` : item));
    return marked.replace(MARKED, '$1');
  }
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

import { SpoolError, describeThrown } from '../../model/errors.js';
import { keepDigits, parseExact } from '../../util/json.js';

/** By default an integer that a double cannot keep becomes a BigInt, so that an id keeps its digits. */
export function parseJson(what: string, text: string, parse?: (text: string) => unknown): unknown {
  try {
    return parse ? parse(text) : parseExact(text, keepDigits);
  } catch (error) {
    throw new SpoolError('INVALID_ARGUMENT', `${what} is not valid JSON: ${describeThrown(error)}`);
  }
}

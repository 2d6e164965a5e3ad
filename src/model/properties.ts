import type { Properties } from './envelope.js';
import { SpoolError, show } from './errors.js';
import { isIdentifier } from './identifier.js';

export const MAX_PROPERTIES = 10_000;

/** A copy without the properties that are undefined, or undefined if none is left. Throws INVALID_MESSAGE. */
export function copyProperties(properties: unknown): Properties | undefined {
  if (Object.prototype.toString.call(properties) !== '[object Object]') {
    throw new SpoolError('INVALID_MESSAGE', `properties must be a plain object, not ${show(properties)}.`);
  }
  const entries = Object.entries(properties as Record<string, unknown>);
  if (entries.length > MAX_PROPERTIES) {
    throw new SpoolError(
      'INVALID_MESSAGE',
      `A message has at most ${MAX_PROPERTIES} properties, not ${entries.length}.`,
    );
  }
  let defined = 0;
  for (const [name, value] of entries) {
    if (value === undefined) continue;
    checkProperty(name, value);
    defined++;
  }
  if (defined === 0) return undefined;
  if (defined === entries.length) return { ...(properties as Properties) };
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Properties;
}

function checkProperty(name: string, value: unknown): void {
  if (!isIdentifier(name)) {
    throw new SpoolError(
      'INVALID_MESSAGE',
      `The property name ${show(name)} could not be used in a selector. ` +
        "Use letters, digits, '_' and '$', with no digit first, and no keyword such as NULL.",
    );
  }
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean') return;
  throw new SpoolError(
    'INVALID_MESSAGE',
    `properties.${name} must be a string, a number or a boolean, not ${show(value)}.`,
  );
}

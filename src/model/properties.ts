import { isRecord } from './checks.js';
import { isPlainObject } from './codec/refusal.js';
import { SpoolError, show } from './errors.js';
import type { Properties } from './headers.js';
import { isIdentifier } from './identifier.js';

const MAX_PROPERTIES = 10_000;

/** Senders repeat a few names. */
const goodNames = new Set<string>();
const MAX_GOOD_NAMES = 1000;
const MAX_GOOD_NAME_LENGTH = 100;

/** A copy without the properties that are undefined, or undefined if none is left. Throws INVALID_MESSAGE. */
export function copyProperties(properties: unknown, anyNames: boolean = false): Properties | undefined {
  if (!isRecord(properties)) {
    throw new SpoolError('INVALID_MESSAGE', `properties must be a plain object, not ${show(properties)}.`);
  }
  const copy = { ...properties };
  let count = 0;
  for (const name in copy) {
    if (copy[name] === undefined) delete copy[name];
    else if (++count <= MAX_PROPERTIES) checkProperty(name, copy[name], anyNames);
    else throw new SpoolError('INVALID_MESSAGE', `A message has at most ${MAX_PROPERTIES} properties.`);
  }
  if (count > 0) return copy as Properties;
  if (isPlainObject(properties) || Object.keys(properties).length > 0) return undefined;
  throw new SpoolError(
    'INVALID_MESSAGE',
    `properties is ${show(properties)}, an instance that has no enumerable fields. Use a plain object.`,
  );
}

function checkProperty(name: string, value: unknown, anyName: boolean): void {
  if (!goodNames.has(name) && !(anyName && name !== '')) checkPropertyName(name);
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean') return;
  throw new SpoolError(
    'INVALID_MESSAGE',
    `properties.${name} must be a string, a number or a boolean, not ${show(value)}.`,
  );
}

function checkPropertyName(name: string): void {
  if (!isIdentifier(name)) {
    throw new SpoolError(
      'INVALID_MESSAGE',
      `The property name ${show(name)} could not be used in a selector. ` +
        "Use letters, digits, '_' and '$', with no digit first, and no keyword such as NULL.",
    );
  }
  if (goodNames.size === MAX_GOOD_NAMES) goodNames.clear();
  if (name.length <= MAX_GOOD_NAME_LENGTH) goodNames.add(name);
}

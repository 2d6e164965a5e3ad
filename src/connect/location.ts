import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { invalid } from '../model/checks.js';
import { SpoolError, describeThrown } from '../model/errors.js';

export type Location =
  { readonly directory: string } | { readonly url: URL } | { readonly memory: string } | { readonly amqp: string };

const MEMORY = ':memory:';
const HAS_SCHEME = /^(file:|[a-z][a-z0-9+.-]+:\/\/)/i;

/** Text without a scheme is a path. No error repeats a URL, which may hold a password. */
export function parseLocation(url: string | URL): Location {
  if (!(url instanceof URL) && (typeof url !== 'string' || url === '' || url.includes('\0'))) {
    throw invalid('The store', 'a directory or a URL', url);
  }
  if (typeof url === 'string' && url.startsWith(MEMORY)) return { memory: url.slice(MEMORY.length) };
  if (typeof url === 'string' && !HAS_SCHEME.test(url)) return { directory: resolve(url) };
  // It may list several hosts, which `URL` cannot parse.
  if (/^amqps?:\/\//i.test(String(url))) return { amqp: String(url) };
  try {
    const parsed = new URL(url);
    return parsed.protocol === 'file:' ? { directory: resolve(fileURLToPath(parsed)) } : { url: parsed };
  } catch (error) {
    throw new SpoolError('INVALID_ARGUMENT', `The store's URL cannot be used: ${describeThrown(error)}.`);
  }
}

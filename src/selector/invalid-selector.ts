import { show, SpoolError } from '../model/errors.js';

const EXCERPT_UNITS = 30;

/** `index` is in UTF-16 units from 0. The position that people read is in code points from 1. */
export function invalidSelector(text: string, index: number, cause: string): SpoolError {
  const position = Array.from(text.slice(0, index)).length + 1;
  const excerpt = text.slice(index, index + EXCERPT_UNITS).toWellFormed();
  const where = excerpt === '' ? 'its end' : show(excerpt);
  return new SpoolError('INVALID_SELECTOR', `Invalid selector at position ${position} (${where}): ${cause}.`);
}

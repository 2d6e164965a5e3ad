import { type Search, compileSearch } from './wildcard-search.js';

/** The part of a pattern between two `%`. It always matches the same number of code points. */
interface Run {
  /** Literal text, with one `_` between each neighbouring pair. Never an empty list. */
  readonly literals: string[];
  codePoints: number;
}

const NO_MATCH = -1;
/** V8 finds text up to this length in about linear time. */
export const MAX_PLAIN_SEARCH_LENGTH = 250;

/**
 * The first run is tied to the start of the text and the last to its end. For each run between them the leftmost
 * match leaves the most room for the rest, so no choice is revisited, and the text is passed once.
 */
export function compileLike(pattern: string, escape: string | undefined): (text: string) => boolean {
  const [first, ...middle] = splitIntoRuns(pattern, escape);
  const last = middle.pop();
  if (last === undefined) return (text) => matchAt(first, text, 0) === text.length;
  const searches = middle.map(searchFor);

  return (text) => {
    let index = matchAt(first, text, 0);
    for (let i = 0; i < searches.length && index !== NO_MATCH; i++) index = searches[i](text, index);
    if (index === NO_MATCH) return false;

    let start = text.length;
    for (let i = 0; i < last.codePoints && start >= index; i++) start -= splitsPair(text, start - 1) ? 2 : 1;
    return start >= index && matchAt(last, text, start) === text.length;
  };
}

function splitIntoRuns(pattern: string, escape: string | undefined): Run[] {
  const characters = Array.from(pattern);
  let run: Run = { literals: [''], codePoints: 0 };
  const runs = [run];
  for (let i = 0; i < characters.length; i++) {
    const escaped = characters[i] === escape && ['%', '_', escape].includes(characters[i + 1]);
    const character = characters[escaped ? ++i : i];
    if (character === '%' && !escaped) {
      runs.push((run = { literals: [''], codePoints: 0 }));
      continue;
    }
    if (character === '_' && !escaped) run.literals.push('');
    else run.literals[run.literals.length - 1] += character;
    run.codePoints++;
  }
  return runs;
}

function searchFor(run: Run): Search {
  const isPlain = run.literals.length === 1 && run.codePoints <= MAX_PLAIN_SEARCH_LENGTH;
  return isPlain ? (text, from) => findLiteral(run.literals[0], text, from) : compileSearch(run.literals);
}

/** Where the leftmost match at or after `from` ends. */
function findLiteral(literal: string, text: string, from: number): number {
  for (let start = text.indexOf(literal, from); start !== -1; start = text.indexOf(literal, start + 1)) {
    if (!splitsPair(text, start) && !splitsPair(text, start + literal.length)) return start + literal.length;
  }
  return NO_MATCH;
}

/** Where the match that begins at `start` ends. Requires: `start` is not inside a surrogate pair. */
function matchAt({ literals }: Run, text: string, start: number): number {
  let index = start;
  for (let i = 0; i < literals.length; i++) {
    if (i > 0) index += splitsPair(text, index + 1) ? 2 : 1;
    if (index > text.length || !text.startsWith(literals[i], index)) return NO_MATCH;
    index += literals[i].length;
    if (splitsPair(text, index)) return NO_MATCH;
  }
  return index;
}

function splitsPair(text: string, index: number): boolean {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff;
}

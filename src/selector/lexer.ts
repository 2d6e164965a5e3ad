import { KEYWORD, type KEYWORDS, WORD } from '../model/identifier.js';
import { invalidSelector } from './invalid-selector.js';
import { NUMERIC_LITERAL, literalValue } from './numeric-literal.js';
import type { ArithmeticOperator, ComparisonOperator } from './values.js';

type Keyword = (typeof KEYWORDS)[number];
type Punctuation = ArithmeticOperator | ComparisonOperator | '(' | ')' | ',';

/** It spans `index` up to `end`, in UTF-16 units. */
export type Token = { readonly index: number; readonly end: number } & (
  | { readonly kind: Keyword | Punctuation | 'end' }
  | { readonly kind: 'identifier' | 'string'; readonly value: string }
  | { readonly kind: 'number'; readonly value: bigint | number }
);

const WHITE_SPACE = /[ \t\f\r\n]*/y;
const PUNCTUATION = /<>|<=|>=|[-+*/=<>(),]/y;

/** Habits from other languages and from word processors. None can begin a valid token sequence. */
const MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/[‘’‚‛“”„‟]/y, "curly quotes do not delimit a string; use straight single quotes, as in 'text'"],
  [/"/y, "double quotes do not delimit a string; use single quotes, as in 'text'"],
  [/`/y, "backticks do not delimit a string; use single quotes, as in 'text'"],
  [/==/y, '== is not an operator; use ='],
  [/!=/y, '!= is not an operator; use <>'],
  [/=>/y, '=> is not an operator; use >='],
  [/=</y, '=< is not an operator; use <='],
  [/&/y, '&& and & are not operators; use AND'],
  [/\|/y, '|| and | are not operators; use OR'],
  [/!/y, '! is not an operator; use NOT'],
  [/%/y, '% is not an operator; for the remainder of integers, write a - a / b * b'],
  [/\/\*/y, 'a selector cannot hold comments'],
];
const ANY_MISTAKE = new RegExp(MISTAKES.map(([pattern]) => pattern.source).join('|'), 'y');

/** Reads the first token at or after `from`. */
export function readToken(text: string, from: number): Token {
  const index = from + matchAt(WHITE_SPACE, text, from).length;
  if (index === text.length) return { kind: 'end', index, end: index };
  if (text[index] === "'") return readString(text, index);

  const word = matchAt(WORD, text, index);
  if (word !== '') {
    const end = index + word.length;
    if (KEYWORD.test(word)) return { kind: word.toUpperCase() as Keyword, index, end };
    return { kind: 'identifier', value: word, index, end };
  }

  const punctuation = matchAt(PUNCTUATION, text, index);
  if (punctuation !== '' && matchAt(ANY_MISTAKE, text, index) === '') {
    return { kind: punctuation as Punctuation, index, end: index + punctuation.length };
  }
  return readNumber(text, index) ?? refuseCharacter(text, index);
}

/** The empty string where the sticky `pattern` does not match. */
function matchAt(pattern: RegExp, text: string, index: number): string {
  pattern.lastIndex = index;
  return pattern.exec(text)?.[0] ?? '';
}

function readString(text: string, index: number): Token {
  let close = text.indexOf("'", index + 1);
  while (close !== -1 && text[close + 1] === "'") close = text.indexOf("'", close + 2);
  if (close === -1) {
    throw invalidSelector(text, index, "the string has no closing quote; a quote inside a string is written ''");
  }
  return { kind: 'string', value: text.slice(index + 1, close).replaceAll("''", "'"), index, end: close + 1 };
}

function readNumber(text: string, index: number): Token | undefined {
  const source = matchAt(NUMERIC_LITERAL, text, index);
  if (source === '') return undefined;
  const refuse = (cause: string): never => {
    throw invalidSelector(text, index, cause);
  };
  const value = literalValue(source, refuse);
  const end = index + source.length;
  // As in Java, a keyword may touch a number: `n=1OR n=2`.
  const touching = matchAt(WORD, text, end);
  if (text[end] === '.' || (touching !== '' && !KEYWORD.test(touching))) {
    refuse('this is not a well-formed number, and a name cannot begin with a digit');
  }
  return { kind: 'number', value, index, end };
}

function refuseCharacter(text: string, index: number): never {
  const hint = MISTAKES.find(([pattern]) => matchAt(pattern, text, index) !== '')?.[1];
  const code = text.codePointAt(index)!.toString(16).toUpperCase().padStart(4, '0');
  throw invalidSelector(text, index, hint ?? `the character U+${code} is allowed only inside a string`);
}

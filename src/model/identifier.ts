// A property is of use only if a selector can name it, so the two share one rule.

export const KEYWORDS = ['AND', 'BETWEEN', 'ESCAPE', 'FALSE', 'IN', 'IS', 'LIKE', 'NOT', 'NULL', 'OR', 'TRUE'] as const;
/** Without the `u` flag only ASCII letters fold, so a name such as `ın` is no keyword. */
export const KEYWORD = new RegExp(`^(?:${KEYWORDS.join('|')})$`, 'i');
/** The categories of Java's isJavaIdentifierStart and isJavaIdentifierPart, less the control characters. */
export const WORD = /[\p{L}\p{Nl}\p{Sc}\p{Pc}][\p{L}\p{Nl}\p{Sc}\p{Pc}\p{Nd}\p{Mn}\p{Mc}\p{Cf}]*/uy;

const WHOLE_WORD = new RegExp(`^${WORD.source}$`, 'u');

export function isIdentifier(name: string): boolean {
  return WHOLE_WORD.test(name) && !KEYWORD.test(name);
}

export type Dialect = 'postgres' | 'sqlite';

/** What SQL does to the transaction that it runs in: ends it, begins by going back to a savepoint, or neither. */
export type Effect = 'ends' | 'rewinds' | 'none';

const SUSPECT = /\b(?:commit|end|rollback|abort|prepare)\b/i;

/** The text that can hide a semicolon, then words, then semicolons. A doubled quote reads as two strings. */
const TOKENS: Record<Dialect, RegExp> = {
  postgres:
    /--[^\n\r]*|\/\*|e'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'?|'[^']*'?|"[^"]*"?|\$(?!\d)[\w\x80-\uffff]*\$|[\w\x80-\uffff][\w$\x80-\uffff]*|;/gis,
  sqlite: /--[^\n]*|\/\*.*?(?:\*\/|$)|'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|[\w$\x80-\uffff]+|;/gs,
};

/** The statements in the body of a trigger or function end with semicolons too, and the body with END. */
const OPENS_BODY: Record<Dialect, RegExp> = {
  postgres: /^create .* begin atomic (?!end )/,
  sqlite: /^create (?:temp |temporary )?trigger /,
};
const REWINDS = /^rollback (?:work |transaction )?to /;
const ENDS = /^(?:commit|end|rollback|abort|prepare transaction) /;

export function effectOf(sql: string, dialect: Dialect): Effect {
  if (!SUSPECT.test(sql)) return 'none';
  let effect: Effect | undefined;
  let inBody = false;
  for (const statement of statements(sql, dialect)) {
    const rewinds = REWINDS.test(statement);
    effect ??= rewinds ? 'rewinds' : 'none';
    if (inBody && statement.startsWith('end ')) inBody = false;
    else if (!rewinds && ENDS.test(statement)) return 'ends';
    else inBody ||= OPENS_BODY[dialect].test(statement);
  }
  return effect ?? 'none';
}

/** Each statement as its bare words, in lower case and each followed by a space. */
function* statements(sql: string, dialect: Dialect): Generator<string> {
  const tokens = new RegExp(TOKENS[dialect]);
  let words = '';
  for (let match = tokens.exec(sql); match; match = tokens.exec(sql)) {
    const token = match[0];
    if (token === ';') {
      if (words) yield words;
      words = '';
    } else if (dialect === 'postgres' && token === '/*') {
      tokens.lastIndex = endOfNestedComment(sql, tokens.lastIndex);
    } else if (dialect === 'postgres' && token.startsWith('$')) {
      const close = sql.indexOf(token, tokens.lastIndex);
      tokens.lastIndex = close < 0 ? sql.length : close + token.length;
    } else if (/^\w+$/.test(token)) {
      words += `${token.toLowerCase()} `;
    }
  }
  if (words) yield words;
}

function endOfNestedComment(sql: string, from: number): number {
  const delimiters = /\/\*|\*\//g;
  delimiters.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const match = delimiters.exec(sql);
    if (!match) return sql.length;
    depth += match[0] === '/*' ? 1 : -1;
  }
  return delimiters.lastIndex;
}

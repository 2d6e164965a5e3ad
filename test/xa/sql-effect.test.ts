import fc from 'fast-check';
import { expect, test } from 'vitest';
import { effectOf } from '../../src/xa/sql-effect.js';

test.each([
  ['postgres', 'commit', 'ends'],
  ['postgres', '\ufeff \r\nEnd Work;', 'ends'],
  ['postgres', 'ABORT', 'ends'],
  ['postgres', 'ROLLBACK AND CHAIN', 'ends'],
  ['postgres', "prepare transaction 'x'", 'ends'],
  ['postgres', 'select $1, a$b$; commit', 'ends'],
  ['postgres', "select '\\'; commit", 'ends'],
  ['postgres', 'rollback to s; commit', 'ends'],
  ['postgres', 'create function f() returns int begin atomic select 1; end; end', 'ends'],
  ['postgres', 'ROLLBACK TO SAVEPOINT "s"', 'rewinds'],
  ['postgres', 'prepare q as select case when true then 1 end', 'none'],
  ['postgres', "select E'\\'; commit'", 'none'],
  ['postgres', 'do $body$ begin null; end $body$', 'none'],
  ['postgres', '/* /* */ ; commit */ select 1', 'none'],
  ['postgres', 'create function f() returns int begin atomic select 1; end', 'none'],
  ['sqlite', '/* /* */ commit', 'ends'],
  ['sqlite', 'rollback transaction to s', 'rewinds'],
  ['sqlite', 'insert or rollback into [a;commit] values (`;end`)', 'none'],
  ['sqlite', 'create trigger t after insert on a begin select 1; select 2; end;', 'none'],
] as const)('%s: %j %s', (dialect, sql, effect) => expect(effectOf(sql, dialect)).toBe(effect));

test('text inside quotes or a comment never ends a transaction, and never hides what follows', () => {
  const pieces = fc.constantFrom(';', ' commit ', "'", '"', '--', '/*', '*/', '$$', '\\', 'e', '[');
  const text = fc.array(pieces, { maxLength: 12 }).map((list) => list.join(''));
  const quotings = [
    (inner: string) => `'${inner.replaceAll("'", "''")}'`,
    (inner: string) => `"${inner.replaceAll('"', '""')}"`,
    (inner: string) => `1 -- ${inner}\n`,
  ];
  const dialects = fc.constantFrom('postgres' as const, 'sqlite' as const);
  const property = fc.property(text, fc.constantFrom(...quotings), dialects, (inner, quote, dialect) => {
    const sql = `select ${quote(inner)}`;
    expect([effectOf(sql, dialect), effectOf(`${sql}; commit`, dialect)]).toEqual(['none', 'ends']);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a statement of many megabytes is read to its end', () => {
  const values = `(E'${"it\\'s ".repeat(1_000_000)}'), ${'(1), '.repeat(200_000)}`;
  expect(effectOf(`insert into t values ${values} (0); commit`, 'postgres')).toBe('ends');
});

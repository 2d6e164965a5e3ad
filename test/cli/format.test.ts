import { expect, test } from 'vitest';
import { formatTable } from '../../src/cli/format.js';

test('a table aligns wide characters and numbers, and shows control characters as escapes', () => {
  const rows = [
    ['注文', 5],
    ['a\n\x1b', 12345],
  ];
  const table = formatTable(rows, [
    { title: 'NAME', cell: (row) => row[0] },
    { title: 'N', cell: (row) => row[1] },
  ]);
  expect(table).toEqual(['NAME               N', '注文               5', 'a\\u000a\\u001b  12345']);
});

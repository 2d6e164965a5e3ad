import { expect, test } from 'vitest';
import { hashKey } from '../../../src/model/envelope.js';
import { KeyTable } from '../../../src/store/read/key-table.js';
import { range } from '../../support/messages.js';

const LOG = 2;

function findAll(table: KeyTable, log: number, hash: number) {
  const found: number[] = [];
  for (let offset = Infinity; (offset = table.newest(log, hash, offset)) !== 0;) found.push(offset);
  return found;
}

test('a key is found while its message is live, as the table grows and shrinks', () => {
  const offsets = range(20_000).map((n) => n + 1);
  const live = new Set(offsets);
  const table = new KeyTable((_, offset) => live.has(offset));
  const found = () => offsets.flatMap((offset) => findAll(table, LOG, hashKey(`key ${offset}`)));
  expect(found()).toEqual([]);
  for (const offset of offsets) table.insert(LOG, hashKey(`key ${offset}`), offset);
  expect(found()).toEqual(offsets);
  for (const offset of offsets.filter((offset) => offset % 100 !== 0)) {
    live.delete(offset);
    table.shrink(live.size);
  }
  expect(found()).toEqual([...live]);
});

test('a key that is used again finds its live messages, newest first, in its own queue only', () => {
  const live = new Set([1, 2, 3, 4]);
  const table = new KeyTable((_, offset) => live.has(offset));
  const hash = hashKey('key');
  table.insert(LOG, hash, 1);
  table.insert(LOG, hash, 2);
  // This log's entries share a shard with those of the first.
  table.insert(LOG + 256, hash, 3);
  live.delete(1);
  table.insert(LOG, hash, 4);
  expect([findAll(table, LOG, hash), findAll(table, LOG + 256, hash)]).toEqual([[4, 2], [3]]);
});

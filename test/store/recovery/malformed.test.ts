import { expect, test } from 'vitest';
import { rejectsWith } from '../../support/temp.js';
import { INDEX_HEADER, Type, commandRecord, framesOf, sealIndex } from '../salvage/layout.js';
import { REPAIRED, Site } from '../salvage/site.js';
import { growQueue, numbered } from '../salvage/specimen.js';

// These files have valid checksums, as a fault in a writer would leave them.

const closed = await growQueue(40);
const records = framesOf(closed).flatMap((frame) => frame.records);

/** A copy of the first message's record, with one byte changed. */
function messageWith(at: number, value: number): Buffer {
  const record = Buffer.from(records.find(({ bytes }) => bytes[0] === Type.base)!.bytes);
  record[at] = value;
  return record;
}

test.each<[string, (rows: any[][]) => unknown]>([
  ['a row is unknown', (rows) => rows.push(['novelty'])],
  ['a memo row is malformed', (rows) => rows.push(['memo', 'key', 7])],
  ['it lists no segment', (rows) => rows.splice(0, Infinity)],
  ['a message lies beyond the end of its log', (rows) => (rows.findLast(([kind]) => kind === 'log')![5] = 2)],
])('a checkpoint is refused if %s', async (problem, edit) => {
  const site = new Site(closed).editCheckpoints(({ rows }) => edit(rows));
  await rejectsWith(site.contents(), 'CORRUPT', problem);
});

test('a store whose checkpoints are not checkpoints is refused, and repaired from its journal', async () => {
  const site = new Site(closed).write('checkpoint-a', Buffer.alloc(100)).write('checkpoint-b', Buffer.alloc(0));
  await rejectsWith(site.contents(), 'CORRUPT', 'its header is damaged');
  await site.repair();
  expect(await site.bodies(REPAIRED)).toEqual(numbered(40));
});

test.each([
  ['a declaration is malformed', Buffer.of(Type.declaration, 9, 0, 0, 0, 7, 113)],
  ['a command is malformed', commandRecord({ op: 'pause', key: 7, paused: true })],
  ['a removal is malformed', Buffer.of(Type.v1Removal, 0, 2, 0, 0, 0)],
  ['more origins than a transaction has messages', commandRecord({ op: 'origins', key: 'k', bounds: [1, 2 ** 40] })],
  ['a part of a message overruns its record', messageWith(2, 16)],
  ['a message belongs to a log that was never declared', messageWith(3, 99)],
])('a record is refused, and left out by a repair, with "%s"', async (problem, record) => {
  const site = new Site(closed).append(record);
  await rejectsWith(site.contents(), 'CORRUPT', problem);
  expect((await site.repair()).damage).toMatchObject([{ problem: expect.stringContaining(problem) }]);
  expect(await site.bodies(REPAIRED)).toEqual(numbered(40));
});

test.each([
  ['an unknown version', 8, 9],
  ['more rows than a block can have', INDEX_HEADER + 18, 1],
])('an index with %s is rebuilt', async (_, at, value) => {
  const index = Buffer.from(closed.get('0000000001.idx')!);
  index[at] = value;
  const site = new Site(closed).write('0000000001.idx', sealIndex(index));
  expect(await site.bodies()).toEqual(numbered(40));
  expect(site.warnings.map(({ message }) => message)).toEqual([expect.stringContaining('has been rebuilt')]);
});

test('an index that points to another message is an error, and never a wrong message', async () => {
  const index = Buffer.from(closed.get('0000000001.idx')!);
  const firstRow = index.readUInt32LE(INDEX_HEADER + 32);
  index.copy(index, firstRow + 4, firstRow + 16 + 4, firstRow + 32);
  const site = new Site(closed).write('0000000001.idx', sealIndex(index));
  await rejectsWith(site.contents(), 'CORRUPT', 'message 1 is not where the index says');
});

test.each(['restoring', '0000000001.seg.restored'])('a directory with only %s does not pass for a new store', (name) =>
  rejectsWith(
    new Site(new Map([[name, Buffer.alloc(0)]])).contents(undefined, { create: true }),
    'UNKNOWN_FORMAT',
    name,
  ),
);

import { expect, test } from 'vitest';
import { pack } from '../../src/model/codec.js';
import { type Command, RecordType, packControl, readControl } from '../../src/store/records.js';

const PREPARE: Command = {
  op: 'prepare',
  xid: '\ufeffé',
  time: 1_700_000_000_000.5,
  staged: 3,
  holdings: [
    { log: 2, reader: 0, offsets: [0, 2 ** 48 - 1] },
    { log: 2 ** 32 - 1, reader: 7, offsets: [5] },
  ],
};
const COMMANDS: Command[] = [PREPARE, { ...PREPARE, holdings: [] }, { op: 'settle', xid: 'x' }];

/** Reads a record that lies among other bytes. */
function read(record: Uint8Array) {
  return readControl(Buffer.concat([Buffer.alloc(3, 9), record, Buffer.alloc(64, 1)]), 3, 3 + record.length);
}

test.each(COMMANDS)('$op comes back the same, also from a map', (command) => {
  expect(read(packControl(RecordType.command, command))).toEqual(command);
  expect(read(Buffer.concat([Buffer.of(RecordType.command), pack(command)]))).toEqual(command);
});

test.each(COMMANDS)('$op is refused if it ends before its xid', (command) => {
  const record = packControl(RecordType.command, { ...command, xid: 'x' } as Command);
  for (let end = 2; end < record.length; end++) expect(() => read(record.subarray(0, end))).toThrow('malformed');
});

import path from 'node:path';
import * as lmdb from 'lmdb';
import { packing } from '../packing.js';

const APPEND = { append: true };

/** Keys are a counter, and bytes are read in place, with no Buffer made for them. */
export function open({ directory, traffic }) {
  const isText = !traffic.isBytes && !traffic.hasProperties;
  const database = lmdb.open({
    path: path.join(directory, 'queue.mdb'),
    overlappingSync: false,
    keyEncoding: 'uint32',
    encoding: isText ? 'string' : 'binary',
  });
  const { encode, check } = packing(traffic);
  const read = isText ? (key) => database.get(key) : (key) => database.getBinaryFast(key);
  const depth = () => database.getStats().entryCount;
  let [head = 1] = database.getKeys({ limit: 1 });
  let tail = head + depth();

  return {
    depth,
    close: () => database.close(),
    sendBatch: (count) =>
      database.transactionSync(() => {
        for (let index = 0; index < count; index++) database.putSync(tail++, encode(traffic.next()), APPEND);
      }),
    receiveBatch: (max) =>
      database.transactionSync(() => {
        const count = Math.min(max, tail - head);
        for (let index = 0; index < count; index++) {
          check(read(head));
          database.removeSync(head++);
        }
        return count;
      }),
  };
}

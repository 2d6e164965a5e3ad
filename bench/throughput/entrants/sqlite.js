import path from 'node:path';
import Database from 'better-sqlite3';
import { packing } from '../packing.js';

/** `byRow` has one statement for each row of a transaction. Else one inserts a whole batch and one deletes it. */
export function open({ directory, traffic, byRow = false }) {
  const database = new Database(path.join(directory, 'queue.db'));
  database.pragma('journal_mode = WAL');
  database.pragma('synchronous = FULL');
  const { encode, check } = packing(traffic);
  const [input, output] = ['input', 'output'].map((name) => queueTable(database, name));

  const receive = (max) => {
    const rows = input.first.all(max);
    for (const row of rows) check(row[1]);
    if (rows.length > 0) input.removeThrough.run(rows.at(-1)[0]);
    return rows;
  };
  const sendRows = database.transaction((count) => {
    for (let index = 0; index < count; index++) input.insertOne.run(encode(traffic.next()));
  });
  const receiveRows = database.transaction((max) => {
    const rows = input.first.all(max);
    for (const row of rows) {
      check(row[1]);
      input.removeOne.run(row[0]);
    }
    return rows;
  });
  const forward = database.transaction((max) => output.insert(receive(max).map((row) => row[1])));

  return {
    sendBatch: byRow ? sendRows : (count) => input.insert(traffic.take(count, encode)),
    receiveBatch: (max) => (byRow ? receiveRows : receive)(max).length,
    relay(count, width) {
      for (let left = count; left > 0; left -= width) forward(width);
      return output.count.get();
    },
    depth: () => input.count.get(),
    close: () => database.close(),
  };
}

function queueTable(database, name) {
  database.exec(`CREATE TABLE IF NOT EXISTS ${name} (id INTEGER PRIMARY KEY, body BLOB)`);
  const inserts = [];
  return {
    insert(values) {
      const { length } = values;
      inserts[length] ??= database.prepare(`INSERT INTO ${name} (body) VALUES ${Array(length).fill('(?)')}`);
      inserts[length].run(values);
    },
    insertOne: database.prepare(`INSERT INTO ${name} (body) VALUES (?)`),
    removeOne: database.prepare(`DELETE FROM ${name} WHERE id = ?`),
    first: database.prepare(`SELECT id, body FROM ${name} ORDER BY id LIMIT ?`).raw(),
    removeThrough: database.prepare(`DELETE FROM ${name} WHERE id <= ?`),
    count: database.prepare(`SELECT count(*) FROM ${name}`).pluck(),
  };
}

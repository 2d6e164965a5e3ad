import { createReadStream } from 'node:fs';

const ORDERS = 50_000;
const ITEMS = ['kettle', 'lamp', 'chair', 'rug', 'teapot'];

export function* generatedOrders() {
  for (let id = 1; id <= ORDERS; id++) {
    yield JSON.stringify({ id, item: ITEMS[id % ITEMS.length], quantity: 1 + (id % 3), cents: 499 + (id % 97) * 100 });
  }
}

/** The non-blank lines of a UTF-8 file. */
export async function* fileLines(path) {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let rest = '';
  for await (const chunk of createReadStream(path)) {
    const pieces = decoder.decode(chunk, { stream: true }).split(/[\r\n]/);
    pieces[0] = rest + pieces[0];
    rest = pieces.pop();
    yield* nonBlank(pieces);
  }
  yield* nonBlank([rest + decoder.decode()]);
}

function nonBlank(lines) {
  return lines.filter((line) => line.trim() !== '');
}

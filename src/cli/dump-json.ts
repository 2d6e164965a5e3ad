import type { Entry, RecordContent } from '../store/salvage/dump.js';
import type { Inventory } from '../store/salvage/inventory.js';
import { withoutUndefined } from '../util/objects.js';
import { formatJson } from './messages/json.js';
import { type TypeTag, toPlain } from './messages/typed-json.js';

/** One line for the store, and one for each entry. A value that JSON lacks is listed in `types`, as by `export`. */
export function* jsonLines({ storeId, checkpoint }: Inventory, entries: Iterable<Entry>): Generator<string, void> {
  const at = checkpoint?.state.open.segment;
  yield format({
    kind: 'store',
    storeId: storeId ?? null,
    checkpoint: at
      ? { sequence: checkpoint.sequence, clean: checkpoint.clean, file: at.name, position: at.size }
      : null,
  });
  let file = '';
  for (const entry of entries) {
    if (entry.kind === 'segment') file = entry.source.segment.name;
    yield format({ kind: entry.kind, file, ...fieldsOf(entry) });
  }
}

function fieldsOf(entry: Entry): object {
  switch (entry.kind) {
    case 'segment':
      return { bytes: entry.source.fileBytes ?? null, role: entry.source.role };
    case 'frame':
      return { position: entry.position, bytes: entry.bytes, isEnd: entry.isEnd };
    case 'hole':
      return { position: entry.start, bytes: entry.end - entry.start, isTorn: entry.isTorn, problem: entry.problem };
    case 'record':
      return { position: entry.position, standing: entry.standing, isLast: entry.isLast, ...contentOf(entry.content) };
  }
}

function contentOf(content: RecordContent): object {
  if (content.type !== 'message') return content;
  const { type, destination, envelope, body, subscribers } = content;
  const { offset, id, timestamp, priority, persistent, due, expiration } = envelope;
  return {
    ...{ type, destination, offset, id, timestamp, priority, persistent },
    ...(due !== 0 && { due }),
    ...(expiration !== 0 && { expiration }),
    ...(subscribers !== undefined && { subscribers }),
    headers: withoutUndefined(envelope.headers),
    body,
  };
}

function format(fields: object): string {
  const types: TypeTag[] = [];
  const plain = toPlain(fields, types) as object;
  return formatJson(types.length === 0 ? plain : { ...plain, types });
}

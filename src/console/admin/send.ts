import type { IncomingMessage } from 'node:http';
import type { Connection } from '../../client/types.js';
import { checkOptions, checkType, invalid } from '../../model/checks.js';
import type { Destination } from '../../model/destination.js';
import { SpoolError } from '../../model/errors.js';
import type { Properties } from '../../model/headers.js';
import { HttpError } from '../reply.js';
import { parseJson } from './json.js';
import { DRAFT_TYPE, type Draft } from '../wire.js';

const MAX_DRAFT_BYTES = 2 ** 20;
const FIELDS = new Set(['body', 'format', 'properties', 'key', 'group']);

/** Sends the `Draft` in the body of the request, and resolves with the id. */
export async function sendDraft(connection: Connection, to: Destination, request: IncomingMessage): Promise<string> {
  const draft = parseJson('The request', await readBody(request)) as Draft;
  checkOptions('the message', draft, FIELDS);
  const { body, format, properties, key, group } = draft;
  checkType('body', body ?? null, 'string');
  checkType('properties', properties, 'string');
  if (format !== 'json' && format !== 'text') throw invalid('format', "'json' or 'text'", format);
  return connection.send(to, format === 'json' ? parseJson('The body', body) : body, {
    properties:
      properties === undefined ? undefined : (parseJson('The text of the properties', properties) as Properties),
    group,
    // By default a send whose key is taken stores nothing, and would be reported as sent.
    ...(key !== undefined && { key, onDuplicate: 'reject' }),
  });
}

async function readBody(request: IncomingMessage): Promise<string> {
  if (request.readableDidRead) {
    throw new SpoolError(
      'INVALID_ARGUMENT',
      `The service has read this request already. Mount the console before the body parser that takes ${DRAFT_TYPE}.`,
    );
  }
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    // The rest of a long request is read and dropped. A browser shows no answer to a request that was cut off.
    for await (const chunk of request as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) <= MAX_DRAFT_BYTES) chunks.push(chunk);
    }
  } catch {
    throw new SpoolError('INVALID_ARGUMENT', 'The request ended before its body was complete.');
  }
  if (bytes <= MAX_DRAFT_BYTES) return Buffer.concat(chunks).toString();
  throw new HttpError(
    413,
    'INVALID_MESSAGE',
    'The console sends at most 1 MiB. Use spoolmq send for a larger message.',
  );
}

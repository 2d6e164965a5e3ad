import type { Command } from 'commander';
import type { Message } from '../../client/types.js';
import type { Line } from '../output.js';
import { formatJson } from './json.js';
import { formatRecord } from './record.js';

export interface RenderFlags {
  json?: boolean;
  full?: boolean;
}

export function addRenderOptions(command: Command): Command {
  return command
    .option('--json', 'print every body as one line of JSON, including text bodies')
    .option('--full', 'print headers and body as one JSON object, as export does');
}

export function render(message: Message, { json, full }: RenderFlags): Line {
  if (full) return formatRecord(message);
  const { body } = message;
  return !json && (typeof body === 'string' || body instanceof Uint8Array) ? body : formatJson(body);
}

import { isUtf8 } from 'node:buffer';
import { inspect } from 'node:util';
import { stringifyExact } from '../util/json.js';
import type { BodyPart } from './wire.js';

const PREVIEW_LENGTH = 160;
const PART_LENGTH = 256 * 1024;
const DUMP_PART_BYTES = 16 * 1024;
const DUMP_WIDTH = 16;

/** The start of a body, on one line. */
export function previewOf(body: unknown): string {
  return cut(startOf(body), PREVIEW_LENGTH).replace(/\s+/g, ' ');
}

function startOf(body: unknown): string {
  if (typeof body === 'string') return body;
  if (!Buffer.isBuffer(body)) {
    return inspect(body, { depth: 2, maxArrayLength: 8, maxStringLength: PREVIEW_LENGTH, breakLength: Infinity });
  }
  return isText(body) ? body.toString('utf8', 0, 4 * PREVIEW_LENGTH) : hex(body.subarray(0, PREVIEW_LENGTH));
}

/** A body is shown in parts that a browser can lay out quickly. `part` counts from 0. */
export function partOf(body: unknown, part: number): BodyPart {
  if (typeof body === 'string') return { kind: 'text', bytes: Buffer.byteLength(body), ...textPart(body, part) };
  if (!Buffer.isBuffer(body)) return { kind: 'data', ...textPart(toJson(body), part) };
  const bytes = body.length;
  if (isText(body)) return { kind: 'bytes', bytes, ...textPart(body.toString(), part) };
  const text = dump(body, part * DUMP_PART_BYTES, Math.min((part + 1) * DUMP_PART_BYTES, bytes));
  return { kind: 'bytes', bytes, text, parts: Math.ceil(bytes / DUMP_PART_BYTES), isBinary: true };
}

/** All of a body: text and bytes as they are, and data as JSON. */
export function wholeOf(body: unknown): string | Buffer {
  return typeof body === 'string' || Buffer.isBuffer(body) ? body : toJson(body);
}

/** A BigInt keeps its digits. Bytes become base64, and a date, NaN or Infinity becomes its text. */
function toJson(data: unknown): string {
  const replace = (_: string, value: unknown): unknown => {
    if (Buffer.isBuffer(value)) return value.toString('base64');
    return typeof value === 'number' && !Number.isFinite(value) ? String(value) : value;
  };
  return stringifyExact(data, replace, 2) ?? '';
}

function textPart(text: string, part: number): Pick<BodyPart, 'text' | 'parts' | 'isBinary'> {
  // A character of two code units belongs to the part in which it begins.
  const boundary = (at: number): number => ((text.codePointAt(at - 1) ?? 0) > 0xffff ? at + 1 : at);
  return {
    text: text.slice(boundary(part * PART_LENGTH), boundary((part + 1) * PART_LENGTH)),
    parts: Math.max(Math.ceil(text.length / PART_LENGTH), 1),
    isBinary: false,
  };
}

/** STOMP and AMQP clients often send text as bytes. */
function isText(bytes: Buffer): boolean {
  return isUtf8(bytes) && !/[^\P{Cc}\s]/u.test(bytes.toString('utf8', 0, DUMP_PART_BYTES));
}

function dump(bytes: Buffer, from: number, to: number): string {
  const lines: string[] = [];
  for (let at = from; at < to; at += DUMP_WIDTH) {
    const row = bytes.subarray(at, at + DUMP_WIDTH);
    const letters = row.toString('latin1').replace(/[^ -~]/g, '.');
    lines.push(`${at.toString(16).padStart(4, '0')}  ${hex(row).padEnd(3 * DUMP_WIDTH)} ${letters}`);
  }
  return lines.join('\n');
}

function hex(bytes: Buffer): string {
  return bytes.toString('hex').replace(/..(?!$)/g, '$& ');
}

export function cut(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length).toWellFormed()}…`;
}

import { types } from 'node:util';
import { Packr } from 'msgpackr';
import { SpoolError } from './errors.js';

/** Standard MessagePack, without msgpackr's record extension. */
const packr = new Packr({
  useRecords: false,
  mapsAsObjects: true,
  variableMapSize: true,
  copyBuffers: true,
  useToJSON: false,
  int64AsType: 'bigint',
  // Its references would let a few bytes from a client stand for a value of any size.
  structuredClone: false,
});

export const MAX_NESTING = 500;

/**
 * msgpackr renames a `__proto__` key and may drop a string's leading U+FEFF, and UTF-8 has no form for a lone surrogate.
 * A value with any of these is stored behind this byte, which MessagePack never uses, with each of its strings and
 * keys written as JSON.
 */
const ESCAPED = 0xc1;
const BOM = 0xfeff;

const QUICK_BYTES = 2 ** 20;
const QUICK_NESTING = 16;

/** Packs `value` so that it comes back the same, or refuses it with its path below `name`. */
export function pack(value: unknown, name: string = 'value', maxBytes: number = Infinity): Buffer {
  if (roomAfter(value, maxBytes < QUICK_BYTES ? maxBytes : QUICK_BYTES, QUICK_NESTING) >= 0) return packr.pack(value);
  const survey = new Survey(name, maxBytes);
  survey.visit(value);
  if (!survey.needsEscape) return packr.pack(value);
  return Buffer.concat([Buffer.of(ESCAPED), packr.pack(mapStrings(value, (text) => JSON.stringify(text)))]);
}

export function unpack(bytes: Uint8Array): unknown {
  if (bytes[0] !== ESCAPED) return packr.unpack(bytes);
  return mapStrings(packr.unpack(bytes.subarray(1)), (text) => JSON.parse(text) as string);
}

export function isBytes(value: unknown): value is Uint8Array | ArrayBuffer {
  return value instanceof Uint8Array || types.isUint8Array(value) || types.isArrayBuffer(value);
}

export function tooLarge(what: string, maxBytes: number): SpoolError {
  return new SpoolError('MESSAGE_TOO_LARGE', `${what} is larger than maxMessageBytes (${maxBytes} bytes).`);
}

/** The quick way for the common value: small, shallow and plain. Negative for any other, which needs a `Survey`. */
function roomAfter(value: unknown, room: number, levels: number): number {
  if (typeof value === 'string') return isFragile(value) ? -1 : room - 1 - value.length;
  if (typeof value === 'number' || typeof value === 'boolean' || value === null || value === undefined) return room - 1;
  if (typeof value !== 'object' || levels === 0) return -1;
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length && room > 0; i++) room = roomAfter(value[i], room, levels - 1);
  } else if (Object.getPrototypeOf(value) === Object.prototype) {
    for (const key in value) {
      if (room <= 0 || isMisleading(key)) return -1;
      room = roomAfter((value as Record<string, unknown>)[key], room, levels - 1);
    }
  } else return -1;
  return room - 1;
}

function isFragile(text: string): boolean {
  return text.charCodeAt(0) === BOM || !text.isWellFormed();
}

/** msgpackr asks an object for the last two, so own keys of those names mislead it. */
function isMisleading(key: string): boolean {
  return isFragile(key) || key === '__proto__' || key === 'constructor' || key === 'hasOwnProperty';
}

function mapStrings(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === 'string') return change(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return Array.from(value, (item) => mapStrings(item, change));
  if (types.isDate(value)) return new Date(value.getTime());
  if (isBytes(value)) return Buffer.from(new Uint8Array(value));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [change(key), mapStrings(item, change)]));
}

/** One walk over a value, before it is packed. */
class Survey {
  needsEscape: boolean = false;
  /** A lower bound on the packed size. It ends the walk of a value whose shared parts would multiply when packed. */
  #bytes: number = 0;
  readonly #ancestors: object[] = [];
  readonly #path: (string | number)[] = [];
  readonly #name: string;
  readonly #maxBytes: number;

  constructor(name: string, maxBytes: number) {
    this.#name = name;
    this.#maxBytes = maxBytes;
  }

  visit(value: unknown): void {
    if (++this.#bytes > this.#maxBytes) throw tooLarge(`The ${this.#name}`, this.#maxBytes);
    if (typeof value === 'string') {
      this.#bytes += value.length;
      if (isFragile(value)) this.needsEscape = true;
    } else if (typeof value === 'object') {
      if (value !== null) this.#visitObject(value);
    } else if (typeof value === 'bigint') {
      if (value < -(2n ** 63n) || value >= 2n ** 64n) throw this.#refuse('a BigInt beyond 64 bits');
    } else if (typeof value === 'function' || typeof value === 'symbol') {
      throw this.#refuse(`a ${typeof value}`);
    }
  }

  #visitObject(value: object): void {
    const isArray = Array.isArray(value);
    if (!isArray && Object.getPrototypeOf(value) !== Object.prototype && this.#isLeaf(value)) return;
    const depth = this.#ancestors.length;
    if (this.#ancestors.includes(value)) throw this.#refuse('a circular reference');
    if (depth === MAX_NESTING) throw this.#refuse(`nested more than ${MAX_NESTING} levels deep`);
    this.#ancestors.push(value);
    if (isArray) {
      for (let i = 0; i < value.length; i++) {
        this.#path[depth] = i;
        this.visit(value[i]);
      }
    } else {
      for (const key of Object.keys(value)) {
        if (isMisleading(key)) this.needsEscape = true;
        this.#path[depth] = key;
        this.visit((value as Record<string, unknown>)[key]);
      }
    }
    this.#ancestors.pop();
  }

  /** True for a date or bytes, false for an instance that is no more than its fields. */
  #isLeaf(value: object): boolean {
    if (value instanceof Date) return true;
    if (isBytes(value) || types.isDate(value)) {
      this.#bytes += isBytes(value) ? value.byteLength : 0;
      // msgpackr does not recognise those of another realm. The escaped copy is of this one.
      if (!(value instanceof Uint8Array)) this.needsEscape = true;
      return true;
    }
    const tag = Object.prototype.toString.call(value).slice('[object '.length, -1);
    if (tag !== 'Object') throw this.#refuse(`of type ${tag}`);
    if (value instanceof Error) throw this.#refuse('of type Error');
    return false;
  }

  #refuse(what: string): SpoolError {
    const steps = this.#path.slice(0, Math.min(this.#ancestors.length, 20));
    const path = steps.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
    return new SpoolError(
      'INVALID_MESSAGE',
      `${this.#name}${path} is ${what}, which cannot be stored. ` +
        'Use strings, bytes, numbers, booleans, null, Date, 64-bit BigInt, arrays and objects.',
    );
  }
}

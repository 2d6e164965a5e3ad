export const ID_PREFIX_BYTES = 10;

const LAST_DIGITS = Array.from({ length: 1000 }, (_, value) => String(value).padStart(3, '0'));

/** The random half of a message id, which all messages of one connection share. A serial number is the other. */
export class IdPrefix {
  /** The prefix's bytes as little-endian integers, ready to be stored. */
  readonly first: number;
  readonly second: number;
  readonly third: number;
  /** `hashPrefix` of the three. */
  readonly hash: number;
  readonly text: string;
  /** The last id without its last three digits, and the serial number at which those are 0. */
  #stem: string = '';
  #stemSerial: number = -1000;

  constructor(bytes: Buffer, at: number = 0) {
    this.first = bytes.readInt32LE(at);
    this.second = bytes.readInt32LE(at + 4);
    this.third = bytes.readUInt16LE(at + 8);
    this.hash = hashPrefix(this.first, this.second, this.third);
    this.text = `ID:${bytes.toString('hex', at, at + ID_PREFIX_BYTES)}-`;
  }

  get hex(): string {
    return this.text.slice('ID:'.length, -1);
  }

  /** The text and the serial number. Turning a number into text costs twice as much as all this. */
  id(serial: number): string {
    const rest = serial - this.#stemSerial;
    if (rest >= 0 && rest < 1000) return this.#stem + LAST_DIGITS[rest];
    if (serial < 1000) return this.text + serial;
    this.#stem = this.text + Math.floor(serial / 1000);
    this.#stemSerial = serial - (serial % 1000);
    return this.#stem + LAST_DIGITS[serial % 1000];
  }
}

/** 32 bits with a sign. It is part of the stored format of indexes. */
export function hashPrefix(first: number, second: number, third: number): number {
  return first ^ Math.imul(second, 0x9e3779b1) ^ Math.imul(third, 0x01000193);
}

/** Ids that follow each other mostly have one sender. */
let latestPrefix: IdPrefix | undefined;

/** The parts of an id. Undefined if no message can have it. */
export function parseId(id: string): { prefix: IdPrefix; serial: number } | undefined {
  const match = /^ID:([0-9a-f]{20})-(0|[1-9]\d{0,14})$/.exec(id);
  if (match === null) return undefined;
  if (latestPrefix === undefined || !id.startsWith(latestPrefix.text))
    latestPrefix = new IdPrefix(Buffer.from(match[1], 'hex'));
  return { prefix: latestPrefix, serial: Number(match[2]) };
}

export const ID_PREFIX_BYTES = 10;

/** The random half of a message id, which all messages of one connection share. A serial number is the other. */
export class IdPrefix {
  /** The prefix's bytes as little-endian integers, ready to be stored. */
  readonly first: number;
  readonly second: number;
  readonly third: number;
  readonly text: string;

  constructor(bytes: Buffer, at: number = 0) {
    this.first = bytes.readInt32LE(at);
    this.second = bytes.readInt32LE(at + 4);
    this.third = bytes.readUInt16LE(at + 8);
    this.text = `ID:${bytes.toString('hex', at, at + ID_PREFIX_BYTES)}-`;
  }
}

import { pack, unpack } from '../../model/codec/msgpack.js';
import { SpoolError } from '../../model/errors.js';
import { nextTick } from '../../util/timers.js';

// The body of an RPC frame is a series of packets. Each has a header, a MessagePack value and a list of messages.
// The header is the kind (u8) and then, as u32 little-endian, the id and the lengths of those two parts.

export const PacketKind = {
  /** The value is the name of the call, and then its arguments. */
  call: 0,
  result: 1,
  /** The value is the code, the message and `permanent` of a SpoolError. */
  error: 2,
  /** The feed with this id is worth a poll. */
  wake: 3,
  /** A seek has taken back what the feed with this id has fetched ahead. */
  seek: 4,
  /** The client has read the notable reply to the call with this id. See last-answers.ts. */
  read: 5,
} as const;

export interface Packet {
  readonly kind: number;
  readonly id: number;
  /** Either part may be empty. */
  readonly value: Buffer;
  readonly messages: Buffer;
}

const HEADER_BYTES = 13;
const MAX_BATCH_BYTES = 256 * 1024;
const EMPTY: Buffer = Buffer.alloc(0);

export function packet(kind: number, id: number, value?: unknown, messages: Buffer = EMPTY): Packet {
  return { kind, id, value: value === undefined ? EMPTY : pack(value), messages };
}

export function valueOf({ value }: Packet): unknown {
  return value.length === 0 ? undefined : unpack(value);
}

export function sizeOf({ value, messages }: Packet): number {
  return HEADER_BYTES + value.length + messages.length;
}

/** The parts of each packet are views of `body`. */
export function* readPackets(body: Buffer): Generator<Packet, void> {
  for (let at = 0, end; at < body.length; at = end) {
    const start = at + HEADER_BYTES;
    const middle = start > body.length ? start : start + body.readUInt32LE(at + 5);
    end = start > body.length ? start : middle + body.readUInt32LE(at + 9);
    if (end > body.length) throw new SpoolError('INVALID_ARGUMENT', 'A frame is malformed. It ends inside a packet.');
    const messages = middle === end ? EMPTY : body.subarray(middle, end);
    yield { kind: body[at], id: body.readUInt32LE(at + 1), value: body.subarray(start, middle), messages };
  }
}

/** Collects the packets of one turn of the event loop into one STOMP frame. */
export class PacketBatch {
  /** The largest body that the other side takes. */
  maxBytes: number = Infinity;
  readonly #command: string;
  readonly #write: (frame: Buffer) => void;
  #packets: Packet[] = [];
  #bytes: number = 0;

  constructor(command: 'SEND' | 'MESSAGE', write: (frame: Buffer) => void) {
    this.#command = command;
    this.#write = write;
  }

  /** It may first write the earlier packets, but never this one. */
  add(added: Packet): void {
    if (this.#bytes + sizeOf(added) > Math.min(this.maxBytes, MAX_BATCH_BYTES)) this.flush();
    this.#bytes += sizeOf(added);
    if (this.#packets.push(added) === 1) nextTick(this.flush);
  }

  readonly flush = (): void => {
    if (this.#packets.length === 0) return;
    const head = `${this.#command}\ncontent-length:${this.#bytes}\n\n`;
    const frame = Buffer.allocUnsafe(head.length + this.#bytes + 1);
    let at = frame.write(head, 'latin1');
    for (const { kind, id, value, messages } of this.#packets) {
      frame[at] = kind;
      frame.writeUInt32LE(id, at + 1);
      frame.writeUInt32LE(value.length, at + 5);
      frame.writeUInt32LE(messages.length, at + 9);
      frame.set(value, (at += HEADER_BYTES));
      frame.set(messages, (at += value.length));
      at += messages.length;
    }
    frame[at] = 0;
    this.#packets = [];
    this.#bytes = 0;
    this.#write(frame);
  };
}

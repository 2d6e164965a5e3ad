import { randomUUID } from 'node:crypto';
import { pack, unpack } from '../../model/codec/msgpack.js';
import { type Packet, PacketKind } from './batch.js';
import type { CallSpec } from './calls.js';

// A holder cannot wait for a blocked process to read its replies, and the socket may lose them when the holder closes.
// So the holder saves enough for the client to work out the outcome of every call that cannot be repeated.

export interface LastAnswers {
  /** How many of the connection's calls were run, counted from its first call. The others had no effect. */
  readonly callsRun: number;
  /** The notable replies that the client may not have read. */
  readonly replies: readonly Packet[];
}

/** Where the last answers to one client are saved. */
export interface AnswerFile {
  write(bytes: Buffer): Promise<void>;
  /** Throws if there is no such file. */
  read(): Buffer;
}

/** If an unrepeatable call was run and its reply is not notable, the call has succeeded without a result. */
export function isNotable(spec: CallSpec | undefined, reply: Packet): boolean {
  return reply.kind === PacketKind.error || (spec?.isUnrepeatable === true && reply.value.length > 0);
}

/** The holder's side, for one connection. */
export class AnswerLog {
  /** The client uses it to tell these answers from those of its earlier connections. */
  readonly token: string = randomUUID();
  callsRun: number = 0;
  /** The notable replies by id, until the client confirms that it has read them. */
  readonly unread: Map<number, Packet> = new Map();
  readonly #file: AnswerFile;

  constructor(file: AnswerFile) {
    this.#file = file;
  }

  save(): Promise<void> {
    return this.#file.write(pack({ token: this.token, callsRun: this.callsRun, replies: [...this.unread.values()] }));
  }
}

/** Undefined unless the holder has saved them completely, for the connection that got `token`. */
export function readLastAnswers(file: AnswerFile, token: string): LastAnswers | undefined {
  try {
    const saved = unpack(file.read()) as LastAnswers & { readonly token: string };
    return saved.token === token ? saved : undefined;
  } catch {
    return undefined;
  }
}

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { withDescriptor } from '../access.js';
import { succeeds, unlessMissing } from '../files.js';
import { PIPE_FILE_NAME } from '../local-ipc.js';
import { nodeClock } from '../node-clock.js';
import { retryRefused } from './retry.js';

/** The length of a pipe's id, of a challenge and of a proof. */
export const TOKEN_BYTES = 16;
/** The file has room for this many handshakes from the start, so that they succeed on a full disk. */
const RESERVED_SLOTS = 32;

export type Role = 'holder' | 'client';

/** It depends on the pipe's id, so a squatter gains nothing by passing on a challenge from another pipe. */
export function proofOf(role: Role, pipeId: Buffer, challenge: Buffer): Buffer {
  return createHash('sha256').update(role).update(pipeId).update(challenge).digest().subarray(0, TOKEN_BYTES);
}

/**
 * A file in the store's directory, with the permissions of the store's other files. It holds the id of the holder's pipe,
 * and then one slot for each handshake. Nothing in it is secret: a proof counts because of who could write it.
 * It is opened for each call, since an open file could not be removed.
 */
export class PipeFile {
  readonly #path: string;

  constructor(directory: string) {
    this.#path = join(directory, PIPE_FILE_NAME);
  }

  publish(pipeId: Buffer): Promise<void> {
    const bytes = Buffer.concat([pipeId], (1 + RESERVED_SLOTS) * TOKEN_BYTES);
    return retryRefused(nodeClock, () => fs.writeFileSync(this.#path, bytes));
  }

  withdraw(): void {
    // A file that is left behind names a pipe that is gone, and the next holder overwrites it.
    succeeds(() => fs.unlinkSync(this.#path));
  }

  readPipeId(): Promise<Buffer | undefined> {
    return this.#read(0);
  }

  readSlot(slot: number): Promise<Buffer | undefined> {
    return this.#read((1 + slot) * TOKEN_BYTES);
  }

  async writeSlot(slot: number, proof: Buffer): Promise<void> {
    await this.#use((fd) => fs.writeSync(fd, proof, 0, TOKEN_BYTES, (1 + slot) * TOKEN_BYTES));
  }

  async #read(position: number): Promise<Buffer | undefined> {
    const token = Buffer.alloc(TOKEN_BYTES);
    return (await this.#use((fd) => fs.readSync(fd, token, 0, TOKEN_BYTES, position))) === TOKEN_BYTES
      ? token
      : undefined;
  }

  /** Always opens it for writing, so that a process without that right is refused at its first step. */
  #use<T>(use: (fd: number) => T): Promise<T | undefined> {
    return retryRefused(nodeClock, () => {
      const fd = unlessMissing(() => fs.openSync(this.#path, 'r+'));
      return fd === undefined ? undefined : withDescriptor(fd, use);
    });
  }
}

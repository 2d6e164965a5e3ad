import { createHash } from 'node:crypto';
import { join } from 'node:path';
import type { Liveness } from '../broker/handover/members.js';
import { ignore } from '../model/errors.js';
import type { Identity } from '../model/provider.js';
import { sleep } from '../platform/clock.js';
import type { Disk, Lock } from '../platform/disk.js';
import { readBytes, toSpoolError, withFile, writeFile } from '../platform/files.js';
import type { Platform } from '../platform/platform.js';
import type { AnswerFile } from '../protocols/rpc/last-answers.js';
import { memberAnswersName, memberLockName, memberOfFile } from '../store/format/file-names.js';
import { RETRY_MS } from './lock-retry.js';

// An attached connection locks a file of its own in the store's directory. The kernel frees the lock when the process
// dies, and unlike a process id it means the same in every container. A copy of the file is not locked.

/** The name is public, so it must not give away the secret `resumeKey`. */
function memberOf(resumeKey: string): string {
  return createHash('sha256').update(resumeKey).digest('hex').slice(0, 32);
}

/** A plain STOMP client has no `resumeKey`, and is no member. */
export function asMember(identity: Identity): Identity {
  return { ...identity, member: identity.resumeKey === undefined ? undefined : memberOf(identity.resumeKey) };
}

export function answerFileOf(disk: Disk, directory: string, resumeKey: string): AnswerFile {
  const path = join(directory, memberAnswersName(memberOf(resumeKey)));
  return {
    write: (bytes) => writeFile(disk, path, bytes),
    read: () => withFile(disk, path, (file) => readBytes(file, 0, file.size())),
  };
}

export function livenessIn(disk: Disk, directory: string): Liveness {
  return {
    isAlive: (member) => disk.isFileLocked(join(directory, memberLockName(member))),
    forget: (member) => removeIfDead(disk, directory, member),
  };
}

/** Removes the files of processes that died while no holder could notice. Never rejects. */
export async function removeDeadLocks(disk: Disk, directory: string): Promise<void> {
  for (const member of (await disk.list(directory).catch(() => [])).map(memberOfFile)) {
    if (member !== undefined) await removeIfDead(disk, directory, member);
  }
}

/** A live process removes its own files. On Windows no other could, and to try would take seconds. */
async function removeIfDead(disk: Disk, directory: string, member: string): Promise<void> {
  const isAlive = await disk.isFileLocked(join(directory, memberLockName(member))).catch(() => true);
  if (!isAlive) await removeFiles(disk, directory, member);
}

async function removeFiles(disk: Disk, directory: string, member: string): Promise<void> {
  for (const name of [memberAnswersName(member), memberLockName(member)]) {
    await disk.remove(join(directory, name)).catch(ignore);
  }
}

export class MemberLock {
  readonly #platform: Platform;
  readonly #directory: string;
  readonly #member: string;
  #lock: Lock | undefined = undefined;

  constructor(platform: Platform, directory: string, resumeKey: string) {
    this.#platform = platform;
    this.#directory = directory;
    this.#member = memberOf(resumeKey);
  }

  /** Call it after each attach: a holder that is opening may remove a file that is not locked yet. */
  async acquire(): Promise<void> {
    const { disk, clock } = this.#platform;
    const path = join(this.#directory, memberLockName(this.#member));
    if (this.#lock !== undefined && !this.#lock.hasMoved?.()) return;
    this.#lock?.release();
    try {
      // A holder that checks the file has it locked for a moment.
      while ((this.#lock = await disk.tryLockFile(path)) === undefined) await sleep(clock, RETRY_MS);
    } catch (error) {
      this.#lock = undefined;
      throw toSpoolError(
        error,
        `lock ${path}, so the unacknowledged messages of this process are redelivered if the process that holds the store closes it`,
      );
    }
  }

  /** Never rejects. */
  async release(): Promise<void> {
    this.#lock?.release();
    this.#lock = undefined;
    await removeFiles(this.#platform.disk, this.#directory, this.#member);
  }
}

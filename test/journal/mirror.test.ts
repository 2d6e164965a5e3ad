import { expect, test } from 'vitest';
import { Journal } from '../../src/journal/journal.js';
import { BallastFile } from '../../src/journal/write/ballast.js';
import { Durability } from '../../src/journal/write/batch.js';
import { createSegment } from '../../src/journal/write/create-segment.js';
import type { Mirror } from '../../src/journal/write/mirror.js';
import { SpoolError, ignore } from '../../src/model/errors.js';
import { Deferred } from '../../src/util/deferred.js';
import { type Rig, STORE, onMachine } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';

const STORE_ID = '0'.repeat(32);

/** A journal whose mirror accepts an upload or renews its lease only when the test says so. */
async function mirrored({ machine, drive, sleep }: Pick<Rig, 'machine' | 'drive'> & { sleep(): Promise<void> }) {
  const platform = machine.boot();
  drive.makeDirectory(STORE);
  const [segment, file] = await createSegment(platform, STORE, STORE_ID, 1);
  const copied: Buffer[] = [];
  const requests: Deferred[] = [];
  const request = () => requests[requests.push(new Deferred()) - 1].promise;
  const mirror = {
    lagBytes: 0,
    isLeased: true as boolean,
    append: (_segment, _position, bytes) => void copied.push(Buffer.from(bytes)),
    sync: request,
    renewLease: request,
    stop: ignore,
  } satisfies Mirror;
  const confirmed: string[] = [];
  const ballast = new BallastFile(platform, STORE, ignore);
  const lock = { release: ignore };
  const journal = new Journal(
    { platform, directory: STORE, storeId: STORE_ID, fsync: 'always', blockingSync: true, ballast, lock, mirror },
    {
      beforeWrite: () => undefined,
      ...{ onCommit: ignore, onDiscard: ignore, onRefusal: ignore, onRoll: ignore, onWarning: ignore },
      ...{ onFailure: ignore, copierInto: () => ignore },
    },
    segment,
    file,
  );
  /** Resolves once the journal has done all that it can without the mirror. */
  async function write(text: string, durability: Durability = Durability.policy): Promise<void> {
    const batch = journal.begin(text.length);
    batch.buffer.write(text, batch.add(text.length));
    journal.commit(batch, durability, false).then(() => confirmed.push(text), ignore);
    await sleep();
  }
  async function accept(): Promise<void> {
    requests.shift()!.resolve();
    await sleep();
  }
  return { journal, mirror, copied, requests, confirmed, write, accept };
}

function withMirror(body: (parts: Awaited<ReturnType<typeof mirrored>>, rig: Rig) => Promise<void>) {
  return onMachine({}, async (rig) => body(await mirrored({ ...rig, sleep: () => rig.sleep(1000) }), rig));
}

test('a synced write is confirmed only once the mirror has the same bytes', () =>
  withMirror(async ({ copied, confirmed, write, accept }, rig) => {
    await write('first');
    expect(confirmed).toEqual([]);
    await accept();
    expect(confirmed).toEqual(['first']);
    expect(copied[0].includes('first') && rig.drive.read(rig.lastSegment).includes(copied[0])).toBe(true);
  }));

test('an unsynced write waits for the mirror only if that is more than 16 MiB behind', () =>
  withMirror(async ({ mirror, confirmed, write, accept }) => {
    await write('first');
    await accept();
    await write('unsynced', Durability.written);
    mirror.lagBytes = 16 * 2 ** 20 + 1;
    await write('behind', Durability.written);
    expect(confirmed).toEqual(['first', 'unsynced']);
    await accept();
    expect(confirmed).toEqual(['first', 'unsynced', 'behind']);
  }));

test('nothing is confirmed until the lease holds again', () =>
  withMirror(async ({ mirror, confirmed, write, accept }) => {
    mirror.isLeased = false;
    await write('first');
    await accept();
    await accept();
    expect(confirmed).toEqual([]);
    mirror.isLeased = true;
    await accept();
    expect(confirmed).toEqual(['first']);
  }));

test('a mirror that is fenced stops the journal, and fails all work that waits', () =>
  withMirror(async ({ journal, requests, confirmed, write }) => {
    await write('first');
    const waiting = [journal.drain(), journal.roll()].map((work) => rejectsWith(work, 'FENCED'));
    requests[0].reject(new SpoolError('FENCED', 'Another machine has taken over.'));
    await Promise.all(waiting);
    await rejectsWith(journal.trim(), 'FENCED');
    await rejectsWith(write('later'), 'FENCED');
    expect(confirmed).toEqual([]);
  }));

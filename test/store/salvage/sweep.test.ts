import { describe, expect, test } from 'vitest';
import { type Contents, type Waiting, keyOf, probe, wholeProbe } from './contents.js';
import { type StoredFrame, controlIn, framesOf, messageIn } from './layout.js';
import { REPAIRED, Site } from './site.js';
import { SETTINGS, SPECIMENS, STORE, grow } from './specimen.js';

const essence = ({ holder, id, offset, body, headers }: Waiting) => ({ holder, id, offset, body, headers });

/** Requires that nothing but `mayLose` is missing, and that whatever has come back says so. */
function expectSaved(found: Contents, whole: Contents, mayLose: (message: Waiting) => boolean, what?: string): void {
  const keys = new Set(found.messages.map(keyOf));
  expect(whole.messages.filter((message) => !keys.has(keyOf(message)) && !mayLose(message)).map(keyOf), what).toEqual(
    [],
  );
  const originals = new Map(whole.messages.map((message) => [keyOf(message), message]));
  const known = found.messages.filter((message) => originals.has(keyOf(message)));
  expect(known.map(essence), what).toEqual(known.map((message) => essence(originals.get(keyOf(message))!)));
  const revived = found.messages.filter((message) => !originals.has(keyOf(message)) && !isStandIn(message));
  expect(revived.filter(({ redelivered }) => !redelivered).map(keyOf), what).toEqual([]);
}

const isStandIn = ({ holder }: Waiting) => holder.includes(' for repaired-');
/** Only the record of its subscription says that such a message is for it. */
const isSeeded = ({ holder }: Waiting) => holder.includes(' for late-');

describe.each(Object.entries(SPECIMENS))('a store that uses every feature, %s', (name, { runs, tags }) => {
  const growing = grow(runs);

  test('verifies, and is counted as opening it would count', async () => {
    const files = await growing;
    const site = new Site(files);
    const report = await site.verify();
    expect(report).toMatchObject({ damage: [], lost: [], doubtful: [], cautions: [] });
    expect((await site.dump()).damage).toEqual([]);
    expect(site.changedSince(files)).toEqual([]);
    const counted = report.saved.filter(({ kind }) => kind === 'queue' || kind === 'subscription');
    expect(counted.reduce((sum, { count }) => sum + count, 0)).toBe((await site.contents()).messages.length);
    expect(await site.use(STORE, async ({ storeId }) => storeId)).toBe(report.storeId);
  });

  test('is repaired into an equal store with a new id, and stays as it was', async () => {
    const files = await growing;
    const site = new Site(files);
    const report = await site.repair();
    expect(report).toMatchObject({ damage: [], lost: [], doubtful: [], cautions: [] });
    expect(site.changedSince(files)).toEqual([]);
    expect((await site.verify(REPAIRED)).damage).toEqual([]);
    await site.use(REPAIRED, async ({ storeId, admin }) => {
      expect(storeId).toBe(report.newStoreId);
      expect(storeId).not.toBe(report.storeId);
      expect((await admin.stats()).recovery).toMatchObject({ clean: true, rebuiltIndexes: 0 });
    });
    expect(await site.contents(REPAIRED)).toEqual(await site.contents());
    for (const tag of tags)
      expect(await site.use(REPAIRED, (connection) => probe(connection, tag))).toEqual(wholeProbe(tag));
  });

  test('is repaired without any checkpoint or index', async () => {
    const files = await growing;
    const site = new Site(new Map([...files].filter(([file]) => file.endsWith('.seg'))));
    const report = await site.repair();
    expect(report.damage.map(({ file }) => file)).toEqual(['checkpoint-a', 'checkpoint-b']);
    expect(report.cautions).toContainEqual(expect.stringContaining('No checkpoint is intact'));
    expect((await site.verify(REPAIRED)).damage).toEqual([]);
    const [found, whole] = [await site.contents(REPAIRED, SETTINGS), await new Site(files).contents()];
    // Compaction has had time to drop what the earlier runs recorded.
    expectSaved(found, whole, (message) => isSeeded(message) && !message.holder.endsWith(`-${tags.at(-1)}`));
    expect(found.subscriptions).toEqual(whole.subscriptions);
    expect(found.prepared).toHaveLength(whole.prepared.length);
    if (name === 'killed') expect(found).toEqual(whole);
    const tag = tags.at(-1)!;
    expect(await site.use(REPAIRED, (connection) => probe(connection, tag))).toEqual(wholeProbe(tag));
  });
});

describe.each([
  ['killed', 'with'],
  ['killed', 'without'],
  ['closed', 'without'],
] as const)('a store that was %s, %s its checkpoints', (name, checkpoints) => {
  test('loses no more than the transactions of a damaged frame, whichever it is', async () => {
    const grown = await grow(SPECIMENS[name].runs);
    // Without most of the zeros ahead.
    const files = new Map([...grown].map(([file, bytes]) => [file, bytes.subarray(0, 16_384)]));
    const whole = await new Site(files).contents();
    const frames = framesOf(files);
    for (const frame of frames) {
      const what = `${frame.file} at ${frame.position}`;
      const site = new Site(files).flip(frame.file, frame.end - 1);
      if (checkpoints === 'without') site.deleteCheckpoints();
      const report = await site.repair();
      // Nothing tells damage that no later frame vouches for from a write that a power cut tore.
      const last = frames.at(-1)!;
      if (frame.file === last.file && frame.position >= last.syncedThrough)
        expect(report.notes, what).toEqual([expect.stringContaining('is torn at byte')]);
      else expect(report.damage.at(-1), what).toMatchObject({ file: frame.file, position: frame.position });
      expect((await site.verify(REPAIRED)).damage, what).toEqual([]);
      const found = await site.contents(REPAIRED, SETTINGS);
      expectSaved(found, whole, (message) => isDueTo(frame, message, found), what);
    }
  });
});

function isDueTo({ records }: StoredFrame, message: Waiting, found: Contents): boolean {
  if (records.some((record) => messageIn(record)?.id === message.id)) return true;
  if (!records.some((record) => controlIn(record)?.op === 'subscribe')) return false;
  return isSeeded(message) || found.messages.some((other) => isStandIn(other) && other.id === message.id);
}

import { expect, test } from 'vitest';
import { type Connection, topic } from '../../../src/index.js';
import { range } from '../../support/messages.js';
import { type Rig, drained, onMachine, sendEach, texts } from '../../support/simulated/rig.js';

const NEWS = topic('news');
const limitedTo = (retentionBytes: number) => ({ 'topic:news': { retention: Infinity, retentionBytes } });
const retainedBy = async ({ admin }: Connection) => (await admin.stats()).topics[0];

/** Leaves a closed store that retains 40 messages of 1,000 bytes, four or five to a segment. */
async function publish(rig: Rig): Promise<void> {
  await using connection = await rig.open({ segmentBytes: 4096, policies: limitedTo(1e6) });
  await sendEach(connection, NEWS, texts(40, 1000));
}

test('retentionBytes drops the oldest messages, and no more than it must', () =>
  onMachine({}, async (rig) => {
    await publish(rig);
    const connection = await rig.open({ policies: limitedTo(11_000) });
    await rig.sleep(60_000);
    const { retained, firstOffset, bytes } = await retainedBy(connection);
    expect([retained, firstOffset]).toEqual([10, 31]);
    expect(bytes).toBeGreaterThan(10_000);
    expect(bytes).toBeLessThanOrEqual(11_000);
  }));

test('retentionBytes still drops old messages when their segments and indexes cannot be read', () =>
  onMachine({}, async (rig) => {
    await publish(rig);
    const connection = await rig.open();
    for (const path of rig.files('index')) rig.drive.delete(path);
    for (const path of rig.files('segment').slice(0, -1)) rig.flipBit(path, 100);
    await connection.admin.setPolicy('topic:news', limitedTo(11_000)['topic:news']);
    await rig.sleep(60_000);
    expect(await retainedBy(connection)).toMatchObject({ retained: 10, firstOffset: 31 });
    expect(rig.errors).toEqual([]);
  }));

test('compaction keeps the one message that each of many subscriptions needs, and reclaims the others', () =>
  onMachine({}, async (rig) => {
    let connection = await rig.open();
    const own = (n: number) => ({ subscription: `s${n}`, selector: `n = ${n}` });
    const all = { subscription: 'all' };
    const session = connection.createSession('auto');
    for (const options of [...range(40).map(own), all]) await session.createConsumer(NEWS, options);
    await session.close();
    const bodies = texts(200, 1000);
    for (const [n, body] of bodies.entries()) await connection.send(NEWS, body, { properties: { n } });
    await drained(connection, NEWS, all as object);
    await connection.admin.compact();
    expect((await connection.admin.stats()).disk.journalBytes).toBeLessThan(50_000);
    connection = await rig.reboot();
    for (const n of range(40)) expect(await drained(connection, NEWS, own(n))).toEqual([bodies[n]]);
  }));

import { expect, test } from 'vitest';
import { range } from '../../support/messages.js';
import { drained, onMachine, shown } from '../../support/simulated/rig.js';
import { rejectsWith } from '../../support/temp.js';

test('a key is held from the unconfirmed send until the acknowledgement, and across a power cut', () =>
  onMachine({}, async (rig) => {
    let connection = await rig.open();
    const ids = await Promise.all(['first', 'second'].map((body) => connection.send('q', body, { key: 'k' })));
    expect(ids[1]).toBe(ids[0]);
    await connection.send('q', 'other', { key: 'other' });
    connection = await rig.reboot();
    expect(await connection.send('q', 'third', { key: 'k' })).toBe(ids[0]);
    expect(await drained(connection, 'q')).toEqual(['first', 'other']);
    await connection.send('q', 'fourth', { key: 'k' });
    expect(await shown(connection, 'q')).toEqual(['fourth']);
  }));

test('a send that the disk refuses does not keep its key, or cancel the message that it would replace', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await connection.send('q', 'old', { key: 'k' });
    rig.drive.hook = ({ kind }) => (kind === 'write' ? { error: 'ENOSPC' } : undefined);
    const refused = [
      connection.send('q', 'replacement', { key: 'k', onDuplicate: 'replace' }),
      connection.send('q', 'refused', { key: 'new' }),
    ];
    await Promise.all(refused.map((send) => rejectsWith(send, 'STORE_FULL')));
    rig.drive.hook = undefined;
    await connection.admin.compact();
    await connection.send('q', 'accepted', { key: 'new', onDuplicate: 'reject' });
    expect(await connection.get('q', { key: 'k' })).toMatchObject({ body: 'old' });
    expect(await shown(connection, 'q')).toEqual(['old', 'accepted']);
  }));

test('deleting a queue frees its keys, and no others', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    for (const name of ['deleted', 'kept']) await connection.send(name, 'old', { key: 'k' });
    await connection.admin.deleteDestination('deleted', { force: true });
    for (const name of ['deleted', 'kept']) await connection.send(name, 'new', { key: 'k' });
    expect([await shown(connection, 'deleted'), await shown(connection, 'kept')]).toEqual([['new'], ['old']]);
  }));

test('a prepared send takes its key only when it commits', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const session = connection.createSession('transacted');
    await session.send('q', 'prepared', { key: 'k' });
    await session.prepare('xid');
    expect(await connection.get('q', { key: 'k' })).toBeNull();
    await connection.xa.commit('xid');
    expect(await (await rig.reboot()).get('q', { key: 'k' })).toMatchObject({ body: 'prepared' });
  }));

test('keys are found after their index is lost while the store is closed or open', () =>
  onMachine({ segmentBytes: 1024 }, async (rig) => {
    let connection = await rig.open();
    for (const n of range(30)) await connection.send('q', n, { key: `key ${n}` });
    await connection.close();
    const [first, second] = rig.files('index');
    rig.flipBit(first, rig.drive.size(first) - 1);
    connection = await rig.open();
    rig.drive.delete(second);
    for (const n of range(30)) expect(await connection.get('q', { key: `key ${n}` })).toMatchObject({ body: n });
  }));

test('a cancel by id finds a send that is not confirmed yet, in its own queue only', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    const first = await connection.send('q', 'confirmed');
    const idAfter = (count: number) => first.replace(/\d+$/, (serial) => String(Number(serial) + count));
    const sends = [
      connection.send('q', 'cancelled'),
      connection.send('other', 'elsewhere'),
      connection.send('q', 'kept'),
    ];
    const cancels = [idAfter(1), idAfter(2), 'no id'].map((id) => connection.cancel('q', { id }));
    expect(await Promise.all(sends)).toEqual([1, 2, 3].map(idAfter));
    expect(await Promise.all(cancels)).toEqual([true, false, false]);
    expect(await shown(await rig.reboot(), 'q')).toEqual(['confirmed', 'kept']);
  }));

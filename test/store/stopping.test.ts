import { expect, test } from 'vitest';
import { range } from '../support/messages.js';
import { STORE, drained, onMachine, sendEach, shown, texts } from '../support/simulated/rig.js';
import { rejectsWith } from '../support/temp.js';

const SMALL = { segmentBytes: 4096 };
const SENT = texts(8, 1000);

test.each([
  ['a new segment', 'sync', /0+2\.seg$/],
  ['the name of a new segment', 'syncDirectory', /store$/],
  ['the end of the old segment', 'sync', /0+1\.seg$/],
] as const)('a failed sync of %s stops the store and all that waits for it', (_, kind, path) =>
  onMachine(SMALL, async (rig) => {
    const connection = await rig.open();
    await sendEach(connection, 'q', SENT.slice(0, 4));
    rig.failNext(kind, path, { error: 'EIO' });
    const calls = [connection.send('q', 'a'), connection.admin.compact(), connection.admin.backup('/copy')];
    await Promise.all(calls.map((call) => rejectsWith(call, 'IO_FAILED')));
    await connection.close();
    expect(rig.drive.counters.openFiles).toBe(0);
    expect(await shown(await rig.reboot(), 'q')).toEqual(SENT.slice(0, 4));
  }),
);

test('a failed sync of a checkpoint stops the store under traffic, which keeps all that it confirmed', async () => {
  for (const latency of [0.1, 0.3, 1, 3]) {
    await onMachine({ ...SMALL, blockingSync: false }, async (rig) => {
      rig.drive.latency.sync = latency;
      const connection = await rig.open();
      rig.failNext('sync', /checkpoint/, { error: 'EIO' });
      const confirmed: string[] = [];
      const send = async () => {
        for (const body of texts(1000, 100)) await connection.send('q', body).then(() => confirmed.push(body));
      };
      await rejectsWith(send(), 'IO_FAILED', /Could not sync.*checkpoint/);
      expect((await shown(await rig.open(), 'q')).slice(0, confirmed.length)).toEqual(confirmed);
    });
  }
});

test('a failed sync in compaction stops an idle store', () =>
  onMachine(SMALL, async (rig) => {
    const connection = await rig.open();
    await sendEach(connection, 'q', SENT);
    await drained(connection, 'q');
    rig.failNext('sync', /checkpoint/, { error: 'EIO' });
    const calls = [connection.admin.compact(), connection.admin.compact()];
    await Promise.all(calls.map((call) => rejectsWith(call, 'IO_FAILED')));
    expect(rig.errors).toHaveLength(1);
    expect(await shown(await rig.open(), 'q')).toEqual([]);
  }));

test('a compaction that cannot begin a segment fails alone', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await sendEach(connection, 'q', SENT);
    await drained(connection, 'q');
    rig.failNext('create', /seg$/, { error: 'EMFILE' });
    await rejectsWith(connection.admin.compact(), 'IO_FAILED', /EMFILE/);
    await connection.send('q', 'a');
    await connection.admin.compact();
    expect(await shown(await rig.reboot(), 'q')).toEqual(['a']);
  }));

test.each([
  ['ENOSPC', []],
  ['EMFILE', [expect.stringMatching(/EMFILE/)]],
] as const)('a close that meets %s for every new file still succeeds, and the next open recovers', (error, warnings) =>
  onMachine({ ...SMALL, fsync: 'never' }, async (rig) => {
    const connection = await rig.open();
    rig.drive.hook = ({ kind, path }) => (kind === 'create' && !path.endsWith('.seg') ? { error } : undefined);
    await sendEach(connection, 'q', SENT);
    await rig.sleep(100);
    rig.warnings.length = 0;
    await connection.close();
    expect(rig.warnings).toEqual(warnings);
    rig.drive.hook = undefined;
    const reopened = await rig.reboot();
    expect(await shown(reopened, 'q')).toEqual(SENT);
    expect((await reopened.admin.stats()).recovery.clean).toBe(false);
  }),
);

test.each([
  ['open', /reserve$/],
  ['write', /reserve$/],
  ['sync', /seg$/],
] as const)('an open that fails at a %s of %s holds no lock and no file', (kind, path) =>
  onMachine({}, async (rig) => {
    await (await rig.open()).send('q', 'a');
    rig.machine.kill();
    rig.drive.resize(`${STORE}/reserve`, 0);
    rig.failNext(kind, path, { error: 'EIO' });
    await rejectsWith(rig.open(), 'IO_FAILED', /EIO/);
    expect(rig.drive.counters.openFiles).toBe(0);
    expect(await shown(await rig.open(), 'q')).toEqual(['a']);
  }),
);

test('a store opens though the disk fills while its reserve is being written', () =>
  onMachine({}, async (rig) => {
    rig.failNext('write', /reserve$/, { error: 'ENOSPC', written: 5000 });
    const connection = await rig.open();
    expect((await connection.admin.stats()).disk.reserveBytes).toBe(5000);
    await sendEach(connection, 'q', range(3));
    await rig.sleep(3000);
    expect((await connection.admin.stats()).disk.reserveBytes).toBe(256 * 1024);
  }));

test('a read-only disk is refused by name, and an ancestor that may not be read is no obstacle', () =>
  onMachine({}, async (rig) => {
    rig.failNext('syncDirectory', /^\/$/, { error: 'EACCES' });
    await (await rig.open()).close();
    rig.drive.readOnly = true;
    await rejectsWith(rig.open(), 'IO_FAILED', /read-only/);
  }));

test('a store that another process holds is refused, or waited for', () =>
  onMachine({}, async (rig) => {
    rig.drive.makeDirectory(STORE);
    const other = rig.machine.boot();
    await other.disk.tryLock(STORE);
    await rejectsWith(rig.open({ lockTimeout: 50 }), 'LOCKED');
    rig.machine.clock.timer(500, () => other.kill());
    await (await rig.open({ lockTimeout: 1000 })).send('q', 'a');
  }));

test.each([
  ['a damaged header', /header is damaged/, 0],
  ['its end missing', /should hold/, 2000],
])('a sealed segment with %s is refused', (_, finding, size) =>
  onMachine(SMALL, async (rig) => {
    const connection = await rig.open();
    await sendEach(connection, 'q', SENT);
    await connection.close();
    rig.drive.resize(rig.files('segment')[0], size);
    await rejectsWith(rig.open(), 'CORRUPT', finding);
  }),
);

test('a close rejects if the store stops while it waits for an earlier write', () =>
  onMachine({ fsync: 'never' }, async (rig) => {
    const connection = await rig.open();
    await connection.send('q', 'unsynced');
    rig.failNext('write', /\.seg$/, { error: 'EIO' });
    const sent = rejectsWith(connection.send('q', 'refused'), 'IO_FAILED');
    await rejectsWith(connection.close(), 'IO_FAILED');
    await sent;
  }));

import { afterEach, expect, test, vi } from 'vitest';
import { type Connection, topic } from '../../../src/index.js';
import { decodeCheckpoint } from '../../../src/store/checkpoint/checkpoint.js';
import { StateCapture } from '../../../src/store/checkpoint/state-capture.js';
import { Deferred } from '../../../src/util/deferred.js';
import { range } from '../../support/messages.js';
import { type Rig, drained, onMachine } from '../../support/simulated/rig.js';

const QUEUES = 3000;
const LAST = `q${QUEUES - 1}`;

afterEach(() => void vi.restoreAllMocks());

async function openWithQueues(rig: Rig) {
  const connection = await rig.open();
  await Promise.all(range(QUEUES).map((n) => connection.send(`q${n}`, 'old')));
  return connection;
}

/** Runs `work` once a slow checkpoint has begun. Resolves with whether `work` ended before the state was captured. */
async function duringCheckpoint(rig: Rig, connection: Connection, work: () => Promise<unknown>) {
  const begun = new Deferred();
  let isCaptured = false;
  const { run } = StateCapture.prototype;
  await connection.send('filler', Buffer.alloc(500_000));
  await connection.admin.purge('filler');
  const spy = vi.spyOn(StateCapture.prototype, 'run').mockImplementation(async function (this: StateCapture) {
    // A later checkpoint would hide what this one holds.
    if (spy.mock.calls.length > 1) return new Promise(() => {});
    rig.machine.clock.readingMs = 4;
    begun.resolve();
    const sections = await run.call(this);
    rig.machine.clock.readingMs = 0;
    isCaptured = true;
    return sections;
  });
  void connection.admin.compact().catch(() => {});
  await begun.promise;
  await work();
  const wasEarly = !isCaptured;
  while (!isCaptured) await rig.sleep(100);
  await rig.sleep(500);
  spy.mockRestore();
  return wasEarly;
}

test('writes go on while a checkpoint of many queues is made, and a recovery applies each of them once', () =>
  onMachine({}, async (rig) => {
    const connection = await openWithQueues(rig);
    const wasEarly = await duringCheckpoint(rig, connection, async () => {
      for (const name of ['q0', LAST, 'new']) {
        await connection.send(name, 'taken');
        await drained(connection, name);
        await connection.send(name, 'left');
      }
    });
    expect(wasEarly).toBe(true);
    const reopened = await rig.reboot();
    const { queues, recovery } = await reopened.admin.stats();
    expect(recovery.replayedBytes).toBeLessThan(10_000);
    expect(queues.slice(0, QUEUES).map(({ name }) => name)).toEqual(range(QUEUES).map((n) => `q${n}`));
    const countsOf = (wanted: string) => queues.find(({ name }) => name === wanted);
    expect(countsOf('q0')).toMatchObject({ depth: 1, acknowledged: 2 });
    expect(countsOf(LAST)).toMatchObject({ depth: 1, acknowledged: 2 });
    expect(countsOf('new')).toMatchObject({ depth: 1, acknowledged: 1 });
    expect(await drained(reopened, LAST)).toEqual(['left']);
  }));

test('a checkpoint holds nothing of the messages and commands that were written meanwhile', () =>
  onMachine({}, async (rig) => {
    const connection = await openWithQueues(rig);
    await drained(connection, topic('t'), { subscription: 's' });
    await connection.send(topic('t'), 'old');
    await duringCheckpoint(rig, connection, async () => {
      await connection.send(LAST, 'later');
      await connection.createSession('individual').unsubscribe('s');
    });
    const [path] = rig.files('checkpoint');
    const { state } = decodeCheckpoint(rig.drive.read(path), path);
    expect(state.queues.get(LAST)?.queue?.unacked.size).toBe(1);
    const [id] = state.subscriptions.keys();
    expect(state.topics.get('t')?.ackStates.get(id)?.unacked.size).toBe(1);
  }));

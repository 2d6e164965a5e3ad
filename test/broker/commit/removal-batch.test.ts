import { expect, test } from 'vitest';
import { next } from '../../support/messages.js';
import { drained, onMachine } from '../../support/simulated/rig.js';
import { rejectsWith } from '../../support/temp.js';

const LARGE = 'x'.repeat(3 * 2 ** 20);

test('a move that a full disk refuses leaves a message in its back-off, and its group behind it', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await connection.send('q', LARGE, { group: 'g' });
    await connection.send('q', 'later', { group: 'g' });
    const consumer = await connection.createSession('individual').createConsumer('q');
    await (await next(consumer)).nack({ delay: 60_000 });
    const waiting = consumer.receive({ timeout: 30_000 });
    rig.fillDisk();
    await rejectsWith(connection.admin.move('q', 'other'), 'STORE_FULL');
    rig.drive.capacityBlocks *= 100;
    expect((await waiting)?.offset).toBeUndefined();
    await rig.sleep(31_000);
    expect((await drained<string>(connection, 'q')).map((body) => body.slice(0, 5))).toEqual(['xxxxx', 'later']);
  }));

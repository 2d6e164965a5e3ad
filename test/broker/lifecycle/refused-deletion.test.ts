import { expect, test } from 'vitest';
import { onMachine } from '../../support/simulated/rig.js';
import { rejectsWith } from '../../support/temp.js';

test('a message still expires if it fell due during a deletion that a full disk refused', () =>
  onMachine({}, async (rig) => {
    const connection = await rig.open();
    await connection.send('q', 'x', { ttl: 1003 });
    await rig.sleep(1000);
    rig.drive.hook = ({ kind }) => (kind === 'write' ? { error: 'ENOSPC' } : undefined);
    await rejectsWith(connection.admin.deleteDestination('q', { force: true }), 'STORE_FULL');
    rig.drive.hook = undefined;
    await rig.sleep(5000);
    expect((await connection.admin.stats()).queues).toMatchObject([{ depth: 0, expired: 1 }]);
  }));

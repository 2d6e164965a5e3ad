import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { launch, newPath, using } from '../cli/run.js';
import { shown } from '../support/simulated/rig.js';
import { PADDINGS, tear } from './tails.js';

const KILLED = fileURLToPath(new URL('fixtures/killed.js', import.meta.url));
const SEGMENT = '0000000001.seg';
const AFTER_EACH_COMMIT = ['ab', 'abc', 'abcd'];

test.each(PADDINGS)('the real tail of a killed process, cut at every byte and followed by %s', async (_, padding) => {
  const [killed, copy] = [newPath(), newPath()];
  const { signal, stdout } = await launch(process.execPath, [KILLED, killed]).done;
  const ends = stdout.trim().split('\n').map(Number);
  expect([signal, ends.length]).toEqual(['SIGKILL', AFTER_EACH_COMMIT.length]);
  const whole = readFileSync(join(killed, SEGMENT)).subarray(0, ends.at(-1));

  for (let cut = ends[0]; cut <= whole.length; cut++) {
    const { torn, intact } = tear(whole, cut, padding);
    rmSync(copy, { recursive: true, force: true });
    cpSync(killed, copy, { recursive: true });
    writeFileSync(join(copy, SEGMENT), torn);
    const kept = await using(copy, async (connection) => {
      connection.on('warning', ({ message }) => expect(message).toContain('A torn tail'));
      await connection.send('in', '!');
      return shown(connection, 'in');
    });
    expect(kept.join(''), `cut at ${cut}`).toBe(`${AFTER_EACH_COMMIT[ends.findLastIndex((end) => end <= intact)]}!`);
  }
});

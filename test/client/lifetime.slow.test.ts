import { expect, test } from 'vitest';
import { runProgram } from '../broker/program.js';
import { bodiesIn, newPath } from '../cli/run.js';

const LIFETIME = new URL('fixtures/lifetime.js', import.meta.url);

test.for(['timers of every kind', 'waits that have ended'])(
  'an open store lets the process end after %s',
  async (scene) => {
    expect(await runProgram(LIFETIME, newPath(), scene)).toMatchObject({ code: 0, stdout: '', stderr: '' });
  },
);

test('sends that were not awaited are stored before the process ends', async () => {
  const store = newPath();
  expect(await runProgram(LIFETIME, store, 'sends that were not awaited')).toMatchObject({ code: 0, stdout: '' });
  expect(await bodiesIn(store, 'sent')).toEqual(['a', 'b']);
});

test.for(['receive', 'for await', 'setListener', 'listen', 'request'])(
  'a waiting %s keeps the process alive',
  async (scene) => {
    expect(await runProgram(LIFETIME, newPath(), scene)).toMatchObject({ code: 0, stdout: 'kept', stderr: '' });
  },
);

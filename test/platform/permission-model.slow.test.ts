import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { tempDirectory } from '../support/temp.js';

const ENTRY = new URL('../../dist/index.js', import.meta.url).href;
const MODEL = process.allowedNodeEnvironmentFlags.has('--permission') ? '--permission' : '--experimental-permission';
const FLAGS = [MODEL, '--allow-fs-read=*', '--allow-fs-write=*'];
const FOR_LOCKING = ['--allow-addons', '--allow-child-process'];
const PROGRAM = `
  const { connect } = await import(${JSON.stringify(ENTRY)});
  await connect(process.argv[1]).then(
    (connection) => connection.close().then(() => console.log('opened')),
    (error) => console.log(error.code, error.message),
  );`;

test.each([
  ['new', FOR_LOCKING],
  ['existing', FOR_LOCKING],
  ['impossible to lock', []],
])("under Node's permission model, a store that is %s is UNSUPPORTED, with the reason", async (kind, more) => {
  const directory = tempDirectory();
  if (kind === 'existing') await (await connect(directory)).close();
  const args = [...FLAGS, ...more, '--input-type=module', '--eval', PROGRAM, directory];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(stdout).toMatch(/^UNSUPPORTED .*permission model disables fsync/);
  await (await connect(directory)).close();
});

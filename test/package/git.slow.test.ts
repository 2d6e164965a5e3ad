import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { tempDirectory } from '../support/temp.js';
import * as project from './project.js';
import { node, run } from './project.js';

test('installed from a git URL, it builds itself and runs', { timeout: project.INSTALL_TIMEOUT_MS }, async () => {
  const scratch = tempDirectory();
  const repository = project.copySources(join(scratch, 'repository'));
  const settings = ['user.name=test', 'user.email=test@localhost', 'commit.gpgsign=false'].flatMap((s) => ['-c', s]);
  for (const args of [['init'], ['add', '.'], ['commit', '--no-verify', '-m', 'Add the sources']]) {
    await run(repository, 'git', [...settings, ...args]);
  }

  const app = await project.installApplication(join(scratch, 'app'), `git+${pathToFileURL(repository)}`);
  await project.expectLibraryWorks(app);
  await project.expectCommandWorks(app);
  // Where the addon could be built, it locks without the flock command.
  const env = existsSync(join(project.ROOT, 'node_modules/fs-ext/build')) ? { PATH: tempDirectory() } : {};
  expect(await node(app, ['contend.mjs', 'contended'], env)).toEqual(['open', 'LOCKED']);
  expect(await node(app, ['threads.mjs', 'threaded'])).toEqual([1, 2, 3, 4, 'LOCKED', 5]);
});

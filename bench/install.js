import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';

const MANIFESTS = ['package.json', 'package-lock.json'];
const modules = path.join(import.meta.dirname, 'node_modules');
const STAMP = '.installed-from';

/**
 * Installs the packages of bench/package.json unless they are there. Each caller installs into a directory of its own
 * and renames the result into place, so callers may overlap or be killed, and none ever sees half an install.
 *
 * @returns {Promise<void>}
 */
export async function ensurePeers() {
  const wanted = createHash('sha256')
    .update(fs.readFileSync(path.join(import.meta.dirname, 'package-lock.json')))
    .digest('hex');
  if (installedFrom() === wanted) return;

  console.error('Installing the benchmark peers. better-sqlite3 may compile for a few minutes.');
  const stage = fs.mkdtempSync(path.join(import.meta.dirname, '.install-'));
  try {
    if (fs.existsSync(modules) && installedFrom() !== wanted) move(modules, path.join(stage, 'outdated'));
    for (const file of MANIFESTS) fs.copyFileSync(path.join(import.meta.dirname, file), path.join(stage, file));
    await promisify(execFile)('npm', ['ci', '--prefix', stage, '--no-audit', '--no-fund'], {
      cwd: stage,
      env: { JOBS: 'max', ...process.env },
      maxBuffer: Infinity,
    });
    fs.writeFileSync(path.join(stage, 'node_modules', STAMP), wanted);
    move(path.join(stage, 'node_modules'), modules);
  } finally {
    fs.rmSync(stage, { recursive: true, force: true });
  }
}

function installedFrom() {
  const stamp = path.join(modules, STAMP);
  return fs.existsSync(stamp) ? fs.readFileSync(stamp, 'utf8') : undefined;
}

/** Does nothing where another caller has just made the same move. */
function move(from, to) {
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if (!['ENOENT', 'ENOTEMPTY', 'EEXIST'].includes(error.code)) throw error;
  }
}

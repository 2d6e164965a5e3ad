import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** Installs Debian packages. It needs root. */
export async function aptInstall(...names) {
  const options = { maxBuffer: Infinity, env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
  // Test files run side by side, and apt refuses to.
  const apt = ['/var/lock/spoolmq-apt', 'apt-get', '-y', '-o', 'DPkg::Lock::Timeout=600'];
  for (const command of [['update'], ['install', '--no-install-recommends', ...names]]) {
    await promisify(execFile)('flock', [...apt, ...command], options);
  }
}

import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { freePort } from '../../test/support/ports.js';

const PREFIX = path.join(import.meta.dirname, '..', 'node_modules', '.cache', 'redis');

const runs = (command) => spawnSync(command, ['--version']).status === 0;
const find = () => ['redis-server', path.join(PREFIX, 'bin', 'redis-server')].find(runs);

/** Finds redis-server, or installs it from conda-forge or, as root, from the system's packages. */
export function ensureRedis() {
  if (find() === undefined) install();
  const command = find();
  return { command, version: /v=(\S+)/.exec(execFileSync(command, ['--version'], { encoding: 'utf8' }))[1] };
}

function install() {
  const run = (...command) => execFileSync(command[0], command.slice(1), { stdio: ['ignore', 2, 2] });
  if (runs('micromamba')) {
    run('micromamba', 'create', '--yes', '--quiet', '--prefix', PREFIX, '--channel', 'conda-forge', 'redis-server');
  } else if (process.getuid() === 0 && runs('apt-get')) {
    run('apt-get', 'update');
    run('apt-get', 'install', '--yes', '--no-install-recommends', 'redis-server');
  } else {
    throw new Error('Install redis-server or micromamba, or leave out redis and bullmq with --entrants.');
  }
}

/** Starts a server on loopback that syncs before every reply. It ends with this process at the latest. */
export async function startRedis(command, directory) {
  const address = { host: '127.0.0.1', port: await freePort() };
  const settings = {
    bind: address.host,
    port: address.port,
    dir: directory,
    appendonly: 'yes',
    appendfsync: 'always',
    save: '',
  };
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const server = spawn(command, flags, { stdio: ['ignore', 'pipe', 'inherit'] });
  const kill = () => server.kill('SIGKILL');
  process.once('exit', kill);
  const exited = once(server, 'exit');

  let log = '';
  await new Promise((resolve, reject) => {
    server.stdout.on('data', (text) => (log += text).includes('Ready to accept connections') && resolve());
    exited.then(() => reject(new Error(`redis-server did not start:\n${log}`)), reject);
  });
  return {
    address,
    async stop() {
      process.off('exit', kill);
      server.kill('SIGTERM');
      await exited;
    },
  };
}

import { fork } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

const children = { flags: [], profile: false };
let profiles = 0;

export function configureChildren({ build, flags, profile }) {
  process.env.SPOOLMQ_BUILD = build;
  Object.assign(children, { flags, profile });
}

/** Imports a module of the build that is being measured. */
export function loadSpoolmq(module = 'index.js') {
  const build = process.env.SPOOLMQ_BUILD ?? path.join(import.meta.dirname, '..', '..', 'dist');
  return import(pathToFileURL(path.join(build, module)).href);
}

/**
 * Calls `name(input)`, an export of the module at the URL `module`, in a fresh process. Resolves with its result once
 * the process has gone. `label` names it in errors and profiles, and `wrapper` is a command to run Node under.
 */
export function inChild(module, name, input, options = {}) {
  return call({ module: String(module), name, input, stay: false }, options);
}

/** The same, but the process gets SIGKILL when the call resolves, with all that it has left open. */
export function killChild(module, name, input, options = {}) {
  return call({ module: String(module), name, input, stay: true }, options);
}

async function call(job, { label = job.name, wrapper = [] }) {
  const profile = `--cpu-prof-name=${label.replace(/\W+/g, '-')}.${++profiles}.cpuprofile`;
  const flags = [...children.flags, ...(children.profile ? ['--cpu-prof', profile] : [])];
  const [execPath, ...execArgv] = [...wrapper, process.execPath, ...flags];
  // The child's stdout joins stderr, so that flags such as --trace-gc leave the report alone.
  const stdio = ['ignore', 2, 2, 'ipc'];
  const child = fork(new URL('child-main.js', import.meta.url), {
    execPath,
    execArgv,
    stdio,
    serialization: 'advanced',
  });
  let reply;
  child.once('message', (message) => {
    reply = message;
    if (job.stay) child.kill('SIGKILL');
  });
  child.once('spawn', () => child.send(job));
  const [code, signal] = await once(child, 'close');
  if (reply === undefined) throw new Error(`${label} gave no result: it ended with ${signal ?? `exit code ${code}`}.`);
  return reply.result;
}

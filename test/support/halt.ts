import type { ChildProcess } from 'node:child_process';
import { readFile, readdir } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

/** Sends SIGSTOP, and resolves once every thread stands still. On a busy machine they run on for a while. */
export async function halt(child: ChildProcess): Promise<void> {
  const tasks = `/proc/${child.pid}/task`;
  const statusOf = (task: string) => readFile(`${tasks}/${task}/status`, 'utf8').catch(() => '');
  const isRunning = (status: string) => /^State:\s+[RSD]/m.test(status);
  child.kill('SIGSTOP');
  while ((await Promise.all((await readdir(tasks)).map(statusOf))).some(isRunning)) await sleep(1);
}

import { fileURLToPath } from 'node:url';
import type { ConnectOptions } from '../../src/index.js';
import { type Running, launch } from '../cli/run.js';

const OPENER = fileURLToPath(new URL('fixtures/opener.js', import.meta.url));

export interface Opening {
  store: string;
  options?: ConnectOptions;
  unprivileged?: boolean;
}

/** Starts a process that opens a store, by way of the command in `wrapper`. */
function opener(opening: Opening, wrapper: string[] = []): Running {
  const [command, ...args] = [...wrapper, process.execPath, OPENER, JSON.stringify(opening)];
  return launch(command, args);
}

export async function holder(opening: Opening, wrapper?: string[]): Promise<Running> {
  const running = opener(opening, wrapper);
  await running.printed('open\n');
  return running;
}

/** What a process says that opens a store and closes it again. */
export async function attempt(opening: Opening, wrapper?: string[]): Promise<string> {
  const { child, done } = opener(opening, wrapper);
  child.stdin!.end();
  const { stdout, complaints } = await done;
  return stdout + complaints;
}

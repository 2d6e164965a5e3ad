import { fileURLToPath } from 'node:url';
import { type Outcome, launch } from '../cli/run.js';

/** Runs a script, which uses the built package, to its end. */
export function runProgram(script: URL, ...args: string[]): Promise<Outcome> {
  return launch(process.execPath, [fileURLToPath(script), ...args]).done;
}

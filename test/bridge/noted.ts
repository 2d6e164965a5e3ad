import { expect } from 'vitest';
import { type Running, eventually } from '../cli/run.js';

/** Resolves once a command that has just been started has written `text` to stderr. */
export async function noted(running: Running, text: string): Promise<Running> {
  let stderr = '';
  running.child.stderr!.on('data', (chunk) => (stderr += chunk));
  await eventually(() => expect(stderr).toContain(text));
  return running;
}

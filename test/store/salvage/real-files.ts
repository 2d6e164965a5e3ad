import fs from 'node:fs';
import { join } from 'node:path';
import type { Files } from './specimen.js';

export function readFiles(directory: string): Files {
  return new Map(fs.readdirSync(directory).map((name) => [name, fs.readFileSync(join(directory, name))]));
}

/** Creates `directory`, and returns it. */
export function writeFiles(directory: string, files: Files): string {
  fs.mkdirSync(directory, { recursive: true });
  for (const [name, bytes] of files) fs.writeFileSync(join(directory, name), bytes);
  return directory;
}

import { readFileSync } from 'node:fs';

function load(name) {
  const lines = readFileSync(new URL(name, import.meta.url), 'utf8').trimEnd();
  return lines.split('\n').map((line) => JSON.parse(line));
}

export const agreed = load('cases.jsonl');
export const disputed = load('disputed.jsonl');

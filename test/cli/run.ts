import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, vi } from 'vitest';
import { type Connection, type ConnectOptions, type Message, type Target, connect } from '../../src/index.js';
import { tempDirectory } from '../support/temp.js';

export const BIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const TORN_TAIL = /^\(node:\d+\) SpoolWarning: A torn tail of \d+ bytes was cut .*\n(\(Use `node --trace-.*\n)?/gm;

export interface Outcome {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
  /** `stderr` without the notice of a torn tail, which any kill can cause: the kernel ends a write between pages. */
  complaints: string;
  bytes: Buffer;
}

export interface Running {
  child: ChildProcess;
  done: Promise<Outcome>;
  /** Resolves once stdout holds this text, with all that it holds. */
  printed(text: string | RegExp): Promise<string>;
}

/** Starts a process, which is killed if it outlives the test. */
export function launch(command: string, args: string[], options: SpawnOptions = {}): Running {
  const child = spawn(command, args, options);
  const [out, err]: Buffer[][] = [[], []];
  child.stdout?.on('data', (chunk) => out.push(chunk));
  child.stderr?.on('data', (chunk) => err.push(chunk));
  // A command may end without reading all of its input.
  child.stdin?.on('error', () => undefined);
  const done = once(child, 'close').then(([code, signal]) => {
    const bytes = Buffer.concat(out);
    const stderr = Buffer.concat(err).toString();
    return { code, signal, bytes, stdout: bytes.toString(), stderr, complaints: stderr.replace(TORN_TAIL, '') };
  });
  onTestFinished(async () => {
    child.kill('SIGKILL');
    child.stdout?.resume();
    await done;
  });
  const printed = (text: string | RegExp) =>
    eventually(() => {
      const stdout = Buffer.concat(out).toString();
      expect(stdout, Buffer.concat(err).toString()).toMatch(text);
      return stdout;
    });
  return { child, done, printed };
}

export function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(check, { timeout: 30_000, interval: 10 });
}

export function start(args: string[], options?: SpawnOptions): Running {
  return launch(process.execPath, [BIN, ...args], options);
}

export function spoolmq(args: string[], input: string | Buffer = '', options?: SpawnOptions): Promise<Outcome> {
  const { child, done } = start(args, options);
  child.stdin?.end(input);
  return done;
}

/** Runs a command that must succeed, and gives its stdout. */
export async function ok(args: string[], input?: string | Buffer): Promise<string> {
  const { code, stdout, stderr } = await spoolmq(args, input);
  expect(code, stderr).toBe(0);
  return stdout;
}

/** A path at which there is nothing yet. */
export function newPath(name = 'store'): string {
  return join(tempDirectory(), name);
}

export async function using<T>(store: string, use: (connection: Connection) => Promise<T>, options?: ConnectOptions) {
  const connection = await connect(store, options);
  try {
    return await use(connection);
  } finally {
    await connection.close();
  }
}

/** A new store whose queue `q` holds these bodies. */
export async function storeWith(bodies: unknown[], options?: ConnectOptions): Promise<string> {
  const store = newPath();
  const entries = bodies.map((body) => ({ body }));
  await using(store, (connection) => connection.sendBatch('q', entries), options);
  return store;
}

export async function browseAll(connection: Connection, from: Target): Promise<Message[]> {
  const messages = [];
  for await (const message of connection.createSession('auto').browse(from)) messages.push(message);
  return messages;
}

export function messagesIn(store: string, from: Target = 'q'): Promise<Message[]> {
  return using(store, (connection) => browseAll(connection, from), { create: false });
}

export async function bodiesIn(store: string, from: Target = 'q'): Promise<unknown[]> {
  return (await messagesIn(store, from)).map(({ body }) => body);
}

export async function wasClosedCleanly(store: string): Promise<boolean> {
  return (await using(store, ({ admin }) => admin.stats())).recovery.clean;
}

export function numbered(count: number, width = 0): string[] {
  return Array.from({ length: count }, (_, i) => String(i + 1).padStart(width, '0'));
}

export function asLines(lines: string[]): string {
  return lines.map((line) => `${line}\n`).join('');
}

/** Every entry of a directory, with a file's content, to show that nothing has changed. */
export function snapshot(directory: string): Record<string, string> {
  return Object.fromEntries(
    readdirSync(directory, { withFileTypes: true }).map((entry) => [
      entry.name,
      entry.isFile() ? readFileSync(join(directory, entry.name), 'base64') : 'not a file',
    ]),
  );
}

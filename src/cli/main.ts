#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { reportError } from './exit.js';
import { stopSignal } from './signals.js';

const COMMANDS: { register(program: Command): void }[] = [];

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };

const program = new Command('spoolmq')
  .description('An embedded message broker. A store is a directory or a URL; a destination is NAME or topic:NAME.')
  .version(version)
  .showHelpAfterError('Add --help to see how it is used.')
  .exitOverride();
for (const command of COMMANDS) command.register(program);

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = reportError(error);
}

// A write that its reader never takes would keep the process alive.
if (stopSignal.aborted && process.stdout.writableLength > 0) process.exit();

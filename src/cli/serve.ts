import { once } from 'node:events';
import { readdir } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import type { Command } from 'commander';
import type { Connection } from '../client/types.js';
import type { ConsoleServer, ServeConsoleOptions } from '../console/index.js';
import { checkInteger } from '../model/checks.js';
import type { Destination } from '../model/destination.js';
import type { Right } from '../server/acl.js';
import type { User } from '../server/users.js';
import { UsageError } from './exit.js';
import { type StoreFlags, addStoreOptions, addWriteOptions, withStore } from './open.js';
import { write } from './output.js';
import { integer } from './parsers.js';
import { type ServeConfig, readConfig } from './serve-config.js';
import { checkPorts } from './serve-ports.js';

interface Flags extends StoreFlags {
  config?: string;
  replica?: string;
  host?: string;
  port?: number;
  http?: number;
  httpAdmin?: boolean;
  httpHost: string[];
}

export function register(program: Command): void {
  const command = program
    .command('serve')
    .description('serve the store with STOMP, over TCP and WebSocket')
    .argument('<dir>', "the store's directory")
    .option('--port <port>', 'the STOMP port; 0 picks a free port (default: 61613)', integer(0, 65_535))
    .option(
      '--host <address>',
      'the address to listen on; other than loopback, it needs users in --config (default: 127.0.0.1)',
    )
    .option('--config <file>', "a JSON file with users, TLS, limits and the store's options; flags override it")
    .option('--replica <url>', 'replicate to s3://bucket/prefix, or restore from there; saved in the store')
    .option('--http <port>', 'also serve /metrics, /healthz and the console on this port', integer(0, 65_535))
    .option('--http-admin', 'give the console admin rights; only if no users are configured')
    .option(
      '--http-host <name>',
      'a DNS name that the console answers to; repeatable',
      (name, all: string[]) => [...all, name],
      [],
    );
  addWriteOptions(addStoreOptions(command)).action(run);
}

async function run(directory: string, flags: Flags): Promise<void> {
  const { store, http, ...given }: ServeConfig = flags.config === undefined ? {} : await readConfig(flags.config);
  const options = { ...given, host: flags.host ?? given.host ?? '127.0.0.1', port: flags.port ?? given.port };
  const httpPort = flags.http ?? http;
  checkInteger('http', httpPort, 0, 65_535);
  if (flags.httpAdmin && (httpPort === undefined || options.users !== undefined)) {
    throw new UsageError(
      '--http-admin needs --http, and cannot be used if users are configured. Give a user admin rights instead.',
    );
  }
  const { serve } = await import('../protocols/index.js');
  const { resolveOptions } = await import('../server/options.js');
  // Wrong options must not leave a new store behind, nor wait for a long recovery.
  const { address, port } = await resolveOptions(options, 0);
  // The holder of a store that exists may give up the ports along with its lock.
  const isNew = (await readdir(directory).catch(() => [])).length === 0;
  if (isNew) await checkPorts(address, httpPort === undefined ? [port] : [port, httpPort]);

  const { host, tls } = options;
  const at = `://${isIPv6(host) ? `[${host}]` : host}:`;
  const use = async (connection: Connection, signal: AbortSignal): Promise<void> => {
    const failed = once(connection, 'error').then(([error]) => Promise.reject(error));
    const ended = Promise.race([failed, signal.aborted || once(signal, 'abort')]);
    ended.catch(() => undefined);
    await using server = await serve(connection, options);
    const settings = { host, tls, port: httpPort, admin: flags.httpAdmin, allowedHosts: flags.httpHost };
    await using web = httpPort === undefined ? undefined : await startConsole(connection, settings, options.users);
    const stomp = `Listening on ${tls ? 'stomp+ssl' : 'stomp'}${at}${server.port} and ${tls ? 'wss' : 'ws'}${at}${server.port}\n`;
    await write(web === undefined ? stomp : `${stomp}Console on ${tls ? 'https' : 'http'}${at}${web.port}\n`);
    await ended;
  };
  // The flag names only the URL, so the file can still give an endpoint and a lease.
  const inFile = typeof store?.replica === 'object' ? store.replica : undefined;
  const replica = flags.replica === undefined ? store?.replica : { ...inFile, url: flags.replica };
  await withStore(directory, flags, use, { ...store, replica, create: true, share: true });
}

async function startConsole(
  connection: Connection,
  options: ServeConsoleOptions,
  list: readonly User[] | undefined,
): Promise<ConsoleServer> {
  const { serveConsole } = await import('../console/index.js');
  const { Users } = await import('../server/users.js');
  if (list === undefined) return serveConsole(connection, options);
  const users = new Users(list);
  return serveConsole(connection, {
    ...options,
    async authenticate(name, password) {
      const rights = await users.authenticate(name, password);
      if (rights === undefined) return undefined;
      const has = (right: Right) => (destination: Destination) => rights.has(right, destination);
      const mayAdminister = rights.patternsFor('admin').length > 0 ? has('admin') : undefined;
      return { admin: rights.isAdmin, mayAdminister, mayWrite: has('write'), mayRead: has('read') };
    },
  });
}

import type { TlsOptions } from 'node:tls';
import { checkInteger, checkName, checkOptions, checkType, invalid } from '../model/checks.js';
import type { Destination } from '../model/destination.js';

/** What a visitor may do besides seeing names, counts and metrics. */
export interface ConsoleRights {
  /** Purge, redrive and compact. Default false. */
  admin?: boolean;
  /** Whether they may see the messages there. Default: everywhere. */
  mayRead?: (destination: Destination) => boolean;
}

export interface ConsoleOptions {
  /** Turns on HTTP Basic authentication for all but /healthz. It answers undefined to refuse. */
  authenticate?: (user: string, password: string) => ConsoleRights | undefined | Promise<ConsoleRights | undefined>;
  /** Without `authenticate`: whether everyone who reaches the console has admin rights. Default false. */
  admin?: boolean;
  /** The host names under which it is reached. IP addresses and localhost always pass. */
  allowedHosts?: readonly string[];
  /** The path that it is mounted at, such as '/queues'. Leave it out if a router has taken that off the URL. */
  prefix?: string;
}

export interface ServeConsoleOptions extends ConsoleOptions {
  /** Default 8161. With 0 the system picks one. */
  port?: number;
  /** Default '127.0.0.1'. */
  host?: string;
  /** Serves HTTPS. */
  tls?: TlsOptions;
}

const OPTIONS = new Set(['authenticate', 'admin', 'allowedHosts', 'prefix']);
const SERVE_OPTIONS = new Set([...OPTIONS, 'port', 'host', 'tls']);
const PREFIX = /^(\/[^/?#]+)*\/?$/;

export function checkConsoleOptions(options: ConsoleOptions, known: ReadonlySet<string> = OPTIONS): void {
  checkOptions('the console options', options, known);
  const { authenticate, admin, allowedHosts = [], prefix } = options;
  checkType('authenticate', authenticate, 'function');
  checkType('admin', admin, 'boolean');
  checkType('prefix', prefix, 'string');
  if (admin && authenticate !== undefined) throw invalid('admin', 'left out when authenticate decides it', admin);
  if (prefix !== undefined && !PREFIX.test(prefix)) throw invalid('prefix', "a path such as '/queues'", prefix);
  if (!Array.isArray(allowedHosts)) throw invalid('allowedHosts', 'an array of host names', allowedHosts);
  for (const host of allowedHosts) {
    checkName('A name in allowedHosts', host);
    if (hostNameOf(host) === undefined) throw invalid('A name in allowedHosts', "like 'ops.example.com'", host);
  }
}

export function checkServeOptions(options: ServeConsoleOptions): void {
  checkConsoleOptions(options, SERVE_OPTIONS);
  checkInteger('port', options.port, 0, 65535);
  if (options.host !== undefined) checkName('host', options.host);
}

/** The name in a `Host` header: in lower case, and without its port, brackets or a final dot. */
export function hostNameOf(host: string): string | undefined {
  if (/[\s/\\@?#*]/.test(host) || !URL.canParse(`http://${host}`)) return undefined;
  return new URL(`http://${host}`).hostname.replace(/^\[|\]$|\.$/g, '');
}

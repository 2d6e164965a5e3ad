import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { type Socket, connect, isIP } from 'node:net';
import { type SecureContext, connect as connectTls, createSecureContext } from 'node:tls';
import { checkInteger, checkOptions } from '../../../model/checks.js';
import { SpoolError, describeThrown } from '../../../model/errors.js';
import type { ConnectOptions } from '../../../model/options.js';
import type { Provider } from '../../../model/provider.js';
import type { Clock } from '../../../platform/clock.js';
import { DEFAULT_PORT } from '../../../server/options.js';
import { ReconnectingProvider } from './reconnecting-provider.js';
import { type ClientIdentity, type Transport, RemoteProvider } from './remote-provider.js';

const PEM_FILES = ['ca', 'cert', 'key'];
const PARAMETERS = new Set([...PEM_FILES, 'heartbeat', 'timeout']);
const DEFAULT_HEARTBEAT_MS = 10_000;
const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_RETRY_MS = 1000;

/** Connects to the spoolmq broker at a stomp:// or stomp+ssl:// URL. */
export async function openStomp(url: URL, options: ConnectOptions, clock: Clock): Promise<Provider> {
  const parameters = Object.fromEntries(url.searchParams);
  checkOptions('the URL', parameters, PARAMETERS);
  const heartbeat = readMilliseconds(parameters, 'heartbeat', 0) ?? DEFAULT_HEARTBEAT_MS;
  const timeout = readMilliseconds(parameters, 'timeout', 1) ?? DEFAULT_TIMEOUT_MS;
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port || DEFAULT_PORT);
  if (host === '' || url.pathname.length > 1) throw badUrl('It must be of the form stomp://user:password@host:port');
  const name = `${url.protocol}//${url.hostname}:${port}`;
  const headers = { host, 'heart-beat': `${heartbeat},${heartbeat}`, ...credentialsOf(url) };
  const openSocket = await socketOpener(url.protocol === 'stomp+ssl:', host, port, parameters);
  const dial = (identity: ClientIdentity, signal?: AbortSignal): Promise<Transport> =>
    RemoteProvider.open({ socket: openSocket().setNoDelay(), name, headers, timeout, clock }, identity, signal);

  const connector = { platform: { clock, randomBytes }, connect: dial, timeoutMs: timeout, maxRetryMs: MAX_RETRY_MS };
  const provider = await ReconnectingProvider.open(connector, { clientId: options.clientId });
  const { policy, policies, maxBytes, segmentBytes, fsync } = options;
  try {
    if ((policy ?? policies ?? maxBytes ?? segmentBytes ?? fsync) !== undefined)
      await provider.configure(options, fsync);
  } catch (error) {
    await provider.close();
    throw error;
  }
  return provider;
}

async function socketOpener(
  isTls: boolean,
  host: string,
  port: number,
  parameters: Record<string, string>,
): Promise<() => Socket> {
  const given = PEM_FILES.find((name) => name in parameters);
  if (!isTls && given !== undefined) throw badUrl(`Only stomp+ssl:// takes a ${given}`);
  if (!isTls) return () => connect({ host, port });
  const secureContext = await readSecureContext(parameters);
  return () => connectTls({ host, port, secureContext, servername: isIP(host) ? undefined : host });
}

async function readSecureContext(paths: Record<string, string>): Promise<SecureContext> {
  if ('cert' in paths !== 'key' in paths) throw badUrl('A client certificate needs both a cert and a key');
  const read = (name: string): Promise<Buffer> =>
    readFile(paths[name]).catch((error: unknown) => {
      throw badUrl(`Its ${name} is unreadable: ${describeThrown(error)}`);
    });
  const [ca, cert, key] = await Promise.all(PEM_FILES.map(async (name) => (name in paths ? read(name) : undefined)));
  try {
    return createSecureContext({ ca, cert, key });
  } catch (error) {
    throw badUrl(`Its cert and key must be a matching pair of PEM files: ${describeThrown(error)}`);
  }
}

function credentialsOf({ username, password }: URL): { login?: string; passcode?: string } {
  if (username === '') return {};
  try {
    return { login: decodeURIComponent(username), passcode: decodeURIComponent(password) };
  } catch {
    throw badUrl('Write a % in its user or password as %25');
  }
}

function readMilliseconds(parameters: Record<string, string>, name: string, min: number): number | undefined {
  const text = parameters[name] as string | undefined;
  const value = text !== undefined && /^\d+$/.test(text) ? Number(text) : text;
  checkInteger(`The URL's ${name}`, value, min, 2 ** 31 - 1);
  return value as number | undefined;
}

function badUrl(advice: string): SpoolError {
  return new SpoolError('INVALID_ARGUMENT', `The broker's URL cannot be used. ${advice}.`);
}

import { resolve } from 'node:path';
import { SpoolError, hasCode } from '../model/errors.js';
import type { ConnectOptions, FsyncPolicy, ReplicaOptions } from '../model/options.js';
import type { Provider } from '../model/provider.js';
import { nodeIpc } from '../platform/node-ipc.js';
import type { Platform } from '../platform/platform.js';
import { type Connector, ReconnectingProvider, newIdentity } from '../protocols/rpc/client/reconnecting-provider.js';
import { type ClientIdentity, type Transport, RemoteProvider } from '../protocols/rpc/client/remote-provider.js';
import { BucketAway } from '../replica/bucket/bucket-client.js';
import { checkSameReplica } from '../replica/open/open-replica.js';
import { ReplicaLocked } from '../replica/open/takeover.js';
import { IpcServer } from './ipc-server.js';
import { openEmbedded } from './broker-registry.js';
import { tryConnect } from './ipc-client.js';
import { RETRY_MS, retryWhileLocked } from './lock-retry.js';
import { MemberLock, answerFileOf, asMember } from './member-lock.js';
import { LockedByCopy } from './module-copies.js';

/** A holder that shares has its socket within this time of taking the lock, however long its recovery then takes. */
const GRACE_MS = 2000;
/** How long to wait for a holder that is recovering or stalled, and for a takeover. */
const TIMEOUT_MS = 120_000;

/** Opens the store in `directory` and serves it to other processes, or attaches to the one that does. */
export async function openShared(platform: Platform, directory: string, options: ConnectOptions): Promise<Provider> {
  const { clock, ipc = nodeIpc } = platform;
  const { clientId, blockingSync, onProgress, lockTimeout = 0 } = options;
  /** The holder's fsync policy. A takeover keeps it. */
  let storeFsync: FsyncPolicy | undefined;

  const hold = (given: ConnectOptions, standbyUntil?: number): Promise<Provider> =>
    openEmbedded(
      platform,
      directory,
      { ...given, lockTimeout: 0 },
      new IpcServer(ipc, platform.disk, directory),
      standbyUntil,
    );

  async function attach(
    identity: ClientIdentity,
    given: ConnectOptions,
    signal?: AbortSignal,
  ): Promise<Transport | undefined> {
    const socket = await tryConnect(directory, signal, ipc);
    if (socket === undefined) return undefined;
    const endpoint = {
      socket,
      name: `the process that holds ${directory}`,
      headers: {},
      timeout: TIMEOUT_MS,
      clock,
      sharesClock: true,
      answerFile: answerFileOf(platform.disk, directory, identity.resumeKey),
    };
    const transport = await RemoteProvider.open(endpoint, identity, signal);
    try {
      checkSameReplica(platform.disk, directory, given.replica as ReplicaOptions | null | undefined);
      storeFsync = await transport.configure(given, options.fsync);
      return transport;
    } catch (error) {
      await transport.close();
      throw error;
    }
  }

  async function takeOver(identity: ClientIdentity): Promise<Transport> {
    const opener = await hold({ fsync: storeFsync, blockingSync, onProgress, create: false });
    return (await opener.sibling(asMember(identity)).finally(() => opener.close())) as Transport;
  }

  const connector: Connector = {
    connect: (identity, signal) =>
      takeOver(identity).catch(async (error: unknown) => {
        if (error instanceof ReplicaLocked) throw new SpoolError('FENCED', error.message, { cause: error });
        // An outage of the bucket only delays a takeover. The journal wraps the error if it meets the outage first.
        if (error instanceof SpoolError && (error instanceof BucketAway || error.cause instanceof BucketAway))
          throw new SpoolError('DISCONNECTED', error.message, { cause: error });
        if (!hasCode(error, 'LOCKED')) throw error;
        return (await attach(identity, {}, signal)) ?? Promise.reject(error);
      }),
    platform,
    timeoutMs: TIMEOUT_MS,
    maxRetryMs: 5 * RETRY_MS,
    locate: resolve,
    lifeSignOf: ({ resumeKey }) => new MemberLock(platform, directory, resumeKey),
  };

  const identity = newIdentity(platform, { clientId });
  const started = clock.monotonic();
  let lastSign = started;
  let isHeldElsewhere = false;
  const deadline = (): number => (isHeldElsewhere ? -Infinity : Math.max(lastSign + GRACE_MS, started + lockTimeout));
  return retryWhileLocked(clock, deadline, async () => {
    let locked: unknown;
    try {
      return await hold(options, started + lockTimeout);
    } catch (error) {
      isHeldElsewhere = error instanceof ReplicaLocked;
      if (isHeldElsewhere || !hasCode(error, 'LOCKED')) throw error;
      locked = error;
    }
    try {
      const transport = await attach(identity, options);
      if (transport !== undefined) return await ReconnectingProvider.over(connector, identity, transport);
    } catch (error) {
      // DISCONNECTED means that the holder was closing, or is itself waiting as a standby.
      if (!hasCode(error, 'DISCONNECTED') || clock.monotonic() - started > Math.max(TIMEOUT_MS, lockTimeout))
        throw error;
      lastSign = clock.monotonic();
    }
    if (locked instanceof LockedByCopy) throw locked;
    const problem = `${directory} is open in another process or thread, which does not share it`;
    throw new SpoolError('LOCKED', `${problem}. Open it with { share: true } there too, or wait with lockTimeout.`);
  });
}

import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { chmod, chown, mkdir, rename, rm, stat } from 'node:fs/promises';
import { type Server, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { ignore } from '../../model/errors.js';
import { LOCK_NAME } from '../access.js';
import { succeeds, systemCode } from '../files.js';
import { type LocalIpc, SOCKET_NAME, SOCKET_TEMP_NAME } from '../local-ipc.js';
import { withSocketPath } from './socket-path.js';

/** There is no socket, or its process has died or is too busy to accept. */
const ABSENT = ['ENOENT', 'ENOTDIR', 'ECONNREFUSED', 'ECONNRESET', 'EAGAIN'];

/** A Unix socket in the store's directory. Its mode keeps out those who may not write there. */
export const unixSockets: LocalIpc = {
  async listen(directory, onSocket) {
    const server = createServer({ allowHalfOpen: true }, onSocket).unref();
    await bind(server, directory).catch((error: unknown) => {
      server.close();
      throw error;
    });
    return () => {
      server.close();
      // A socket that is left behind refuses connections, and the next holder replaces it.
      succeeds(() => rmSync(join(directory, SOCKET_NAME)));
    };
  },

  async connect(directory) {
    try {
      const connected = await withSocketPath(directory, SOCKET_NAME, async (path) => {
        const socket = connect(path).on('error', () => socket.destroy());
        await once(socket, 'connect');
        return socket;
      });
      // The holder may have hung up while the shortcut to a long path was being removed. No further event would say so.
      return connected.readable ? connected : undefined;
    } catch (error) {
      if (ABSENT.includes(systemCode(error) ?? '')) return undefined;
      throw error;
    }
  },
};

/** Creates the socket in a private directory, and moves it into place once it has its permissions. */
async function bind(server: Server, directory: string): Promise<void> {
  const privateDirectory = join(directory, SOCKET_TEMP_NAME);
  // Node removes the path that it bound when the server closes, so the path must be unique.
  const name = Math.random().toString(36).slice(2, 10);
  await rm(privateDirectory, { recursive: true, force: true });
  await mkdir(privateDirectory, 0o700);
  try {
    // Without `exclusive`, a worker of a cluster would have its primary listen for it.
    await withSocketPath(privateDirectory, name, (path) => once(server.listen({ path, exclusive: true }), 'listening'));
    server.on('error', ignore);
    await restrictToWriters(join(privateDirectory, name), directory);
    await rename(join(privateDirectory, name), join(directory, SOCKET_NAME));
  } finally {
    await rm(privateDirectory, { recursive: true, force: true });
  }
}

/**
 * Gives the socket to the directory's owner and group as far as that is allowed, and opens it to those who may write
 * there and read the store's files.
 */
async function restrictToWriters(socket: string, directory: string): Promise<void> {
  const { uid, gid, mode } = await stat(directory);
  await chown(socket, -1, gid).catch(ignore);
  await chown(socket, uid, -1).catch(ignore);
  const readers = (await stat(join(directory, LOCK_NAME))).mode >> 1;
  const writers = mode & readers & ((await stat(socket)).gid === gid ? 0o022 : 0o002);
  await chmod(socket, 0o600 | writers | (writers << 1));
}

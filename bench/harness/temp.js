import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const FILE_SYSTEMS = new Map([
  [0xef53, 'ext4'],
  [0x58465342, 'XFS'],
  [0x9123683e, 'Btrfs'],
  [0x2fc12fc1, 'ZFS'],
  [0x794c7630, 'overlayfs'],
  [0x01021994, 'tmpfs'],
]);

export function fileSystemOf(directory) {
  const { type } = fs.statfsSync(directory);
  return FILE_SYSTEMS.get(type) ?? `file system 0x${type.toString(16)}`;
}

/** A directory on a real disk: in memory a sync costs nothing, and the figures would mean nothing. */
export function chooseRoot(given) {
  const candidates = given === undefined ? [os.tmpdir(), '/var/tmp'] : [path.resolve(given)];
  const root = candidates.find((directory) => fileSystemOf(directory) !== 'tmpfs');
  if (root === undefined) throw new Error(`${candidates[0]} is in memory. Name a directory on a disk with --dir.`);
  return root;
}

/** Gives `use` a new directory under `root`, and removes it afterwards, also on Ctrl-C. */
export async function withTempDirectory(root, use) {
  const directory = fs.mkdtempSync(path.join(root, 'spoolmq-bench-'));
  const remove = () => fs.rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  const interrupt = (signal) => {
    remove();
    process.exit(128 + os.constants.signals[signal]);
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  try {
    return await use(directory);
  } finally {
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    remove();
    // Otherwise the next measurement's first sync pays for the deletion.
    const fd = fs.openSync(root, 'r');
    fs.fsyncSync(fd);
    fs.closeSync(fd);
  }
}

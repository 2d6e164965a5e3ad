import { inChild, withTempDirectory } from '../harness/index.js';

/** Calls the export `name` of `file`, one of this folder's, in a fresh process and with a fresh `directory`. */
export function measure(root, file, name, input) {
  return withTempDirectory(root, (directory) => inChild(new URL(file, import.meta.url), name, { ...input, directory }));
}

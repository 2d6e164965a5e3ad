import fs from 'node:fs';
import path from 'node:path';
import { BODIES } from '../traffic.js';

const EXTEND_BYTES = 64 * 2 ** 20;
const ACK_BYTES = 8;

/**
 * The disk's limit: one write and one sync for a batch's bodies, and again for its acks, into a file that was extended
 * ahead. Nothing is encoded, copied or read.
 */
export function open({ directory, workload }) {
  const fd = fs.openSync(path.join(directory, 'log'), 'w');
  const { bytes } = BODIES[workload.body];
  const source = Buffer.alloc(workload.width * bytes, 'message');
  let [position, fileBytes] = [0, 0];

  const append = (length) => {
    if (position + length > fileBytes) fs.ftruncateSync(fd, (fileBytes = position + length + EXTEND_BYTES));
    if (fs.writeSync(fd, source, 0, length, position) < length) throw new Error('The disk is full.');
    fs.fdatasyncSync(fd);
    position += length;
  };

  return {
    sendBatch: (count) => append(count * bytes),
    receiveBatch(count) {
      append(count * ACK_BYTES);
      return count;
    },
    // It keeps no messages, and takes none from the traffic.
    depth: () => 0,
    close: () => fs.closeSync(fd),
  };
}

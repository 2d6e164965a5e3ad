import type { Connection } from '../../src/index.js';
import { Random } from '../support/simulated/index.js';
import { shown } from '../support/simulated/rig.js';

/** What may follow the last byte that reached the disk. */
export const PADDINGS: [name: string, padding: Buffer][] = [
  ['nothing', Buffer.alloc(0)],
  ['zeros', Buffer.alloc(5000)],
  ['junk', new Random(1).bytes(5000)],
];

/** The length of a segment without the zeros ahead. Requires: its last record does not end with a zero. */
export function writtenLength(segment: Buffer): number {
  return segment.findLastIndex((byte) => byte !== 0) + 1;
}

/** A segment cut at `cut` and padded, and how far it then still agrees with `whole`: padding may match by chance. */
export function tear(whole: Buffer, cut: number, padding: Buffer): { torn: Buffer; intact: number } {
  const torn = Buffer.concat([whole.subarray(0, cut), padding]);
  let intact = cut;
  while (intact < whole.length && torn[intact] === whole[intact]) intact++;
  return { torn, intact };
}

export async function contents(connection: Connection): Promise<string> {
  return [await shown(connection, 'in'), await shown(connection, 'out')].map((all) => all.join(' ')).join(' | ');
}

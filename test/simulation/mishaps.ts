import type { Fault, Operation, OperationKind, Random } from '../support/simulated/index.js';

const CHANGES: readonly OperationKind[] = ['create', 'rename', 'remove', 'makeDirectory', 'write', 'resize'];
const SYNCS: readonly OperationKind[] = ['sync', 'syncDirectory'];
const OPENS: readonly OperationKind[] = ['openToRead', 'open', 'create', 'list', 'syncDirectory', 'tryLock'];

/** Each way in which a call can fail, and whether it can befall a kind of call. */
export const FAILURES: Record<string, { fault: Fault; befalls: (kind: OperationKind) => boolean }> = {
  EIO: { fault: { error: 'EIO', written: 'some' }, befalls: () => true },
  ENOSPC: {
    fault: { error: 'ENOSPC', written: 'some' },
    befalls: (kind) => CHANGES.includes(kind) || SYNCS.includes(kind),
  },
  EROFS: {
    fault: { error: 'EROFS' },
    befalls: (kind) => CHANGES.includes(kind) || SYNCS.includes(kind) || kind === 'open' || kind === 'checkWritable',
  },
  EMFILE: { fault: { error: 'EMFILE' }, befalls: (kind) => OPENS.includes(kind) },
  'a short write': { fault: { short: 'some' }, befalls: (kind) => kind === 'write' },
};

/** Whether the call can leave the disk in a new state. A crash at any other is like one at the next of these. */
export function changesDisk({ kind }: Operation): boolean {
  return CHANGES.includes(kind) || SYNCS.includes(kind);
}

export function randomFailure(random: Random, { kind }: Operation): Fault {
  return random.pick(Object.values(FAILURES).filter(({ befalls }) => befalls(kind))).fault;
}

export function randomCrash(random: Random): { crash: 'kill' | 'power'; keep?: 'all' | 'none' } {
  return { crash: random.chance(0.7) ? 'power' : 'kill', keep: random.pick(['none', 'all', undefined, undefined]) };
}

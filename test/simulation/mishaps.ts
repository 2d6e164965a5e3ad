import {
  type Fault,
  type Operation,
  type OperationKind,
  type Random,
  changesDisk,
} from '../support/simulated/index.js';

const OPENS: readonly OperationKind[] = ['openToRead', 'open', 'create', 'list', 'syncDirectory', 'tryLock'];

/** Each way in which a call can fail, and whether it can befall a kind of call. */
export const FAILURES: Record<string, { fault: Fault; befalls: (operation: Operation) => boolean }> = {
  EIO: { fault: { error: 'EIO', written: 'some' }, befalls: () => true },
  ENOSPC: { fault: { error: 'ENOSPC', written: 'some' }, befalls: changesDisk },
  EROFS: {
    fault: { error: 'EROFS' },
    befalls: (operation) => changesDisk(operation) || ['open', 'checkWritable'].includes(operation.kind),
  },
  EMFILE: { fault: { error: 'EMFILE' }, befalls: ({ kind }) => OPENS.includes(kind) },
  'a short write': { fault: { short: 'some' }, befalls: ({ kind }) => kind === 'write' },
};

export function randomFailure(random: Random, operation: Operation): Fault {
  return random.pick(Object.values(FAILURES).filter(({ befalls }) => befalls(operation))).fault;
}

export function randomCrash(random: Random): { crash: 'kill' | 'power'; keep?: 'all' | 'none' } {
  return { crash: random.chance(0.7) ? 'power' : 'kill', keep: random.pick(['none', 'all', undefined, undefined]) };
}

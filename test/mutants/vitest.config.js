import { resolve } from 'node:path';
import { defineConfig, mergeConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import base from '../../vitest.config.js';

/** Cheapest first: a run ends at its first failure. None of these needs dist/, which is not mutated. */
const ORDER = [
  'test/platform/disk-contract.test.ts',
  'test/journal/durability.test.ts',
  'test/journal/failing-disk.test.ts',
  'test/store/ordering.test.ts',
  'test/store/recovery.test.ts',
  'test/store/backup.test.ts',
  'test/store/compaction.test.ts',
  'test/store/full-disk.test.ts',
  'test/journal/torn-tail.test.ts',
  'test/simulation/exhaustive.slow.test.ts',
  'test/simulation/simulation.slow.test.ts',
];

const mutant = JSON.parse(process.env.MUTANT ?? 'null');

/** The tests that are likeliest to notice a change to these files go before all others. */
const LIKELIEST = [
  [/reserve/, 'full-disk'],
  [/backup/, 'backup'],
  [/index-file|checkpoint\.|segment\./, 'recovery'],
  [/keeper|-files/, 'ordering'],
  [/tail|frame/, 'torn-tail'],
];
const first = LIKELIEST.find(([source]) => source.test(mutant?.file ?? ''))?.[1];

class InOrder extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) =>
      moduleId.endsWith(`/${first}.test.ts`) ? -1 : ORDER.findIndex((file) => moduleId.endsWith(file));
    return files.toSorted((a, b) => rank(a) - rank(b));
  }
}

/** The source is changed as it is loaded, and never on disk. */
const mutate = {
  name: 'mutate',
  enforce: 'pre',
  transform(code, id) {
    if (mutant === null || id !== resolve(mutant.file)) return undefined;
    const { start, text, replacement } = mutant;
    return code.slice(0, start) + replacement + code.slice(start + text.length);
  },
};

const config = mergeConfig(base, {
  plugins: [mutate],
  test: { bail: 1, maxWorkers: 1, isolate: false, sequence: { sequencer: InOrder } },
});
export default defineConfig({ ...config, test: { ...config.test, include: ORDER } });

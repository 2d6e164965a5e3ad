import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RETENTION_ID } from '../../../src/store/api/catalog.js';
import { extendBounds } from '../../../src/store/api/commands.js';
import { FanOut } from '../../../src/store/state/fan-out.js';
import { Retention } from '../../../src/store/state/retention.js';
import { StoreState } from '../../../src/store/state/store-state.js';
import { range } from '../../support/messages.js';

const IDS = range(30, RETENTION_ID);
const GONE = 7;

const step = fc.record({
  members: fc.oneof(fc.integer({ min: 0, max: 2 ** IDS.length - 1 }), fc.constant(2 ** IDS.length - 1)),
  length: fc.oneof({ weight: 20, arbitrary: fc.integer({ min: 1, max: 4 }) }, fc.integer({ min: 1, max: 700 })),
  gap: fc.oneof({ weight: 30, arbitrary: fc.constant(0) }, fc.integer({ min: 1, max: 5000 })),
  isEnd: fc.oneof({ weight: 60, arbitrary: fc.constant(false) }, fc.constant(true)),
});

test('each backlog gets exactly the offsets that name it, however the runs fall', () => {
  const steps = fc.array(step, { minLength: 60, maxLength: 200 });
  const property = fc.property(fc.constantFrom(1, 4000, 2 ** 40 - 100), steps, (first, all) => {
    const state = new StoreState('s');
    const log = state.addLog({ log: 10, destination: { kind: 'topic', name: 't' }, temporary: false });
    for (const id of IDS.filter((id) => id !== RETENTION_ID && id !== GONE)) {
      state.subscriptions.set(id, { spec: { id, topic: 't' }, isSeeding: false });
    }
    const fanOut = new FanOut(state, new Retention(state));
    const expected = IDS.map((): number[] => []);
    let offset = first;
    for (const { members, length, gap, isEnd } of all) {
      const named = IDS.filter((_, bit) => (members >> bit) & 1);
      const bounds: number[] = [];
      for (const id of named) extendBounds(bounds, id);
      for (const end = (offset += gap) + length; offset < end; offset++) {
        fanOut.extend(log, bounds, offset);
        for (const id of named) if (id !== GONE) expected[id - RETENTION_ID].push(offset);
      }
      if (isEnd) fanOut.apply();
    }
    fanOut.apply();
    const backlogs = IDS.map((id) => log.ackStates.get(id)?.unacked);
    expect(backlogs.map((backlog) => [...(backlog?.values() ?? [])].join())).toEqual(expected.map(String));
    expect(backlogs.map((backlog) => backlog?.size ?? 0)).toEqual(expected.map(({ length }) => length));
    expect(log.lastOffset).toBe(offset - 1);
  });
  fc.assert(property, { seed: 1, numRuns: 30, endOnFailure: true });
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ID_PREFIX_BYTES, IdPrefix } from '../../src/model/ids.js';

test('an id ends in its serial number, in whatever order they are asked for', () => {
  const nearThousands = fc.tuple(fc.nat(12), fc.integer({ min: -2, max: 2 })).map(([n, by]) => Math.abs(1000 * n + by));
  const serials = fc.array(fc.oneof(nearThousands, fc.integer({ min: 0, max: 2 ** 48 - 1 })));
  const property = fc.property(serials, (asked) => {
    const prefix = new IdPrefix(Buffer.alloc(ID_PREFIX_BYTES, 0xab));
    expect(asked.map((serial) => prefix.id(serial))).toEqual(asked.map((serial) => `ID:${'ab'.repeat(10)}-${serial}`));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

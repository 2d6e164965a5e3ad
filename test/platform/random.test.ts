import { expect, test } from 'vitest';
import { Random } from '../support/simulated/index.js';

test('the output follows from the seed, all 53 bits of it', () => {
  const output = (seed: number) => new Random(seed).bytes(9).toString('hex');
  expect(output(1)).toBe(output(1));
  expect(new Set([0, 1, -1, 2 ** 32, 2 ** 52].map(output)).size).toBe(5);
});

test('the first draws of consecutive seeds are spread evenly, bounds included', () => {
  const counts = new Map<number, number>();
  for (let seed = 0; seed < 6000; seed++) {
    const face = new Random(seed).between(1, 6);
    counts.set(face, (counts.get(face) ?? 0) + 1);
  }
  expect([...counts.keys()].sort()).toEqual([1, 2, 3, 4, 5, 6]);
  for (const count of counts.values()) expect(Math.abs(count - 1000)).toBeLessThan(120);
});

test('shuffle reaches every order', () => {
  const random = new Random(1);
  expect(new Set(Array.from({ length: 100 }, () => random.shuffle([1, 2, 3]).join())).size).toBe(6);
});

test('a clone repeats its original, and a fork does not', () => {
  const random = new Random(1);
  const [fork, clone] = [random.fork(), random.clone()];
  const expected = random.bytes(16);
  expect(clone.bytes(16)).toEqual(expected);
  expect(fork.bytes(16)).not.toEqual(expected);
});

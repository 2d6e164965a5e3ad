export function median(values) {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** By nearest rank. Undefined when there are too few samples to tell it from the maximum. */
export function percentile(sorted, fraction) {
  const rank = Math.ceil(sorted.length * fraction);
  return rank < sorted.length ? sorted[rank - 1] : undefined;
}

/**
 * Measures each of `items` once a round, one at a time, so that a drift in the machine's speed reaches all alike. Each
 * round begins with the next item. Resolves with a Map from item to its results.
 */
export async function interleave(items, rounds, measure) {
  const results = new Map(items.map((item) => [item, []]));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < items.length; turn++) {
      const item = items[(round + turn) % items.length];
      results.get(item).push(await measure(item, round));
    }
  }
  return results;
}

/** Those of `items` whose `name` is among `names`, or all when there is no such filter. */
export function select(items, names) {
  if (names === undefined) return items;
  const known = items.map((item) => item.name);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no "${unknown}" here. Choose from: ${known.join(', ')}.`);
  return items.filter((item) => names.includes(item.name));
}

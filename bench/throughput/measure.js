// Each export is one measurement, and runs in a process of its own.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import Benchmark from 'benchmark';
import { timed, watchEventLoop } from '../harness/probes.js';
import { createDriver, drain, fill } from './drivers.js';
import { slowDownSyncs } from './slow-disk.js';
import { Traffic } from './traffic.js';

const LAPS = 3;
const WARM_UP_SHARE = 1;
const FILL_BATCH = 5000;

/** Opens an entrant's store in the subdirectory `name`, and closes it after `use`. */
async function withStore({ entrant, workload, directory, redis }, name, use) {
  const { open, isTextOnly } = await import(`./entrants/${entrant}.js`);
  const traffic = new Traffic(workload.body, { text: isTextOnly });
  const home = path.join(directory, name);
  fs.mkdirSync(home, { recursive: true });
  const store = await open({ directory: home, traffic, workload, redis });
  try {
    return await use(store, traffic);
  } finally {
    await store.close();
  }
}

/** Checks that all that was sent has come back or is still stored, and that the first of those read back whole. */
async function checkStore(store, traffic, { width }) {
  const waiting = traffic.sent - traffic.received;
  assert.equal(await store.depth(), waiting, 'The store does not hold what was sent and not received.');
  const expected = traffic.received + Math.min(waiting, width);
  await drain(store, Math.min(waiting, width), width);
  traffic.expectReceived(expected);
}

/** Runs for about `duration`, and resolves with the messages per millisecond that it reached. */
async function warmUp(run, width, duration) {
  const end = performance.now() + duration;
  for (let count = width; ;) {
    const elapsed = await timed(() => run(count));
    if (performance.now() >= end) return count / elapsed;
    if (elapsed < duration / 8) count *= 2;
  }
}

/** The mean seconds that `lap` takes. */
function timeLaps(lap) {
  return new Promise((resolve, reject) => {
    new Benchmark({
      defer: true,
      fn: (deferred) => void lap().then(() => deferred.resolve(), reject),
      // Every lap is a sample: none is spent on calibration, and there is no pause for background work to hide in.
      minSamples: LAPS,
      minTime: Number.MIN_VALUE,
      maxTime: -Infinity,
      delay: 0,
      onError: ({ target }) => reject(target.error),
      onComplete: ({ target }) => resolve(target.stats.mean),
    }).run();
  });
}

/** Warms up, and resolves with a function that measures for about `duration`. */
async function prepare(store, { workload, duration }) {
  const { run, latencies } = await createDriver(store, workload);
  const pace = await warmUp(run, workload.width, duration * WARM_UP_SHARE);
  const count = workload.width * Math.ceil((pace * duration) / LAPS / workload.width);
  return async () => {
    latencies.samples.length = 0;
    const rate = count / (await timeLaps(() => run(count)));
    return { rate, latencies: Float64Array.from(latencies.samples) };
  };
}

export function steady(job) {
  return withStore(job, 'store', async (store, traffic) => {
    const measure = await prepare(store, job);
    const result = await measure();
    await checkStore(store, traffic, job.workload);
    return result;
  });
}

export function onSlowDisk(job) {
  const syncs = slowDownSyncs(job.workload.syncDelay);
  return withStore(job, 'store', async (store, traffic) => {
    const { result, p99, longest } = await watchEventLoop(await prepare(store, job));
    await checkStore(store, traffic, job.workload);
    const quickest = result.latencies.reduce((least, latency) => Math.min(least, latency));
    assert.ok(quickest >= job.workload.syncDelay, 'A send resolved without waiting for a delayed sync.');
    return { ...result, loopP99: p99, loopLongest: longest, blockingSyncs: syncs.blocking };
  });
}

export async function relay(job) {
  const move = (name, count) =>
    withStore(job, name, async (store, traffic) => {
      await fill(store, count, FILL_BATCH);
      const elapsed = await timed(async () => assert.equal(await store.relay(count, job.workload.width), count));
      assert.equal(await store.depth(), 0);
      traffic.expectReceived(count);
      return { rate: count / (elapsed / 1000) };
    });
  await move('warm-up', Math.ceil(job.count / 4));
  return move('store', job.count);
}

export function fillBacklog(job) {
  return withStore(job, 'store', (store) => fill(store, job.count, FILL_BATCH));
}

/** Requires: `fillBacklog` has run. The time includes opening the store. */
export async function drainBacklog(job) {
  const { count, workload } = job;
  await withStore(job, 'warm-up', async (store) => {
    await fill(store, Math.ceil(count / 20), FILL_BATCH);
    await drain(store, Math.ceil(count / 20), workload.width);
  });
  const start = performance.now();
  return withStore(job, 'store', async (store, traffic) => {
    await drain(store, count, workload.width);
    const rate = count / ((performance.now() - start) / 1000);
    assert.equal(await store.depth(), 0);
    traffic.expectReceived(count);
    return { rate };
  });
}

/** Makes the directories `marks`, which show in a trace, before and after `count` messages. */
export function traced(job) {
  return withStore(job, 'store', async (store, traffic) => {
    const { run } = await createDriver(store, job.workload);
    fs.mkdirSync(job.marks[0]);
    await run(job.count);
    fs.mkdirSync(job.marks[1]);
    await checkStore(store, traffic, job.workload);
  });
}

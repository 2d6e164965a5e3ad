import { expect, test, vi } from 'vitest';
import { sleep, yieldTurn } from '../../src/platform/clock.js';
import { SimulatedClock, StalledError } from '../support/simulated/index.js';

const forever = new Promise(() => {});

test('events run by time, then in the order they were set, and microtasks drain between them', async () => {
  const clock = new SimulatedClock();
  const order: string[] = [];
  clock.timer(20, () => order.push('late'));
  clock.timer(10, async () => {
    for (let hop = 0; hop < 50; hop++) await new Promise((resolve) => process.nextTick(resolve));
    order.push('first');
  });
  clock.timer(10, () => order.push('second'));
  clock.timer(5, () => order.push('cancelled')).cancel();
  clock.defer(() => order.push('deferred'));
  await clock.run(sleep(clock, 30));
  expect(order).toEqual(['deferred', 'first', 'second', 'late']);
  expect(clock.monotonic()).toBe(30);
});

test('run settles as its promise does, and runs nothing after that', async () => {
  const clock = new SimulatedClock();
  const later = vi.fn();
  clock.timer(11, later);
  expect(await clock.run(sleep(clock, 10).then(() => 'value'))).toBe('value');
  await expect(clock.run(Promise.reject(new Error('mine')))).rejects.toThrow('mine');
  await new Promise((resolve) => setImmediate(resolve));
  expect(later).not.toHaveBeenCalled();
});

test('advance runs what becomes due up to its very end, and no more', async () => {
  const clock = new SimulatedClock();
  const order: string[] = [];
  clock.timer(4, () => clock.timer(6, () => clock.defer(() => order.push('at the end'))));
  clock.timer(10.5, () => order.push('after'));
  await clock.advance(10);
  expect([order, clock.monotonic()]).toEqual([['at the end'], 10]);
});

test('advance and run nest within run', async () => {
  const clock = new SimulatedClock();
  const scenario = async () => {
    await clock.advance(5);
    await expect(clock.run(forever)).rejects.toThrow(StalledError);
    await clock.run(sleep(clock, 5));
  };
  await clock.run(scenario());
  expect(clock.monotonic()).toBe(10);
});

test('jump moves the wall clock alone', async () => {
  const clock = new SimulatedClock(1000);
  const callback = vi.fn();
  clock.timer(50, callback);
  clock.jump(500);
  await clock.advance(1.5);
  expect([clock.now(), clock.monotonic(), callback.mock.calls]).toEqual([1501, 1.5, []]);
});

test('a stall is reported with its cause', async () => {
  const clock = new SimulatedClock();
  clock.timer(Infinity, () => {});
  await expect(clock.run(forever)).rejects.toThrow(/stalled.*nothing is left to run/);
  const tick = () => void clock.timer(1000, tick);
  tick();
  await expect(clock.run(forever, { maxMs: 5000 })).rejects.toThrow(/stalled at 5000 ms.*maxMs/);
  await expect(clock.run(forever, { maxEvents: 3 })).rejects.toThrow(/stalled at 8000 ms.*maxEvents/);
});

test('a loop that polls on every turn lets time pass', async () => {
  const clock = new SimulatedClock();
  let due = false;
  clock.timer(1, () => (due = true));
  const poll = async () => {
    while (!due) await yieldTurn(clock);
  };
  await clock.run(poll(), { maxEvents: 10_000 });
  expect(clock.monotonic()).toBeCloseTo(1, 0);
});

test('what an event throws rejects the run', async () => {
  const clock = new SimulatedClock();
  clock.defer(() => {
    throw new Error('uncaught');
  });
  await expect(clock.run(sleep(clock, 1))).rejects.toThrow('uncaught');
});

test('a stopped process loses its events, and others keep theirs', async () => {
  const clock = new SimulatedClock();
  const [dead, live] = [clock.forProcess(), clock.forProcess()];
  const order: string[] = [];
  const setBoth = () => {
    dead.timer(1, () => order.push('dead'));
    dead.defer(() => order.push('dead'));
  };
  setBoth();
  live.timer(1, () => order.push('live'));
  dead.stop();
  setBoth();
  await clock.advance(5);
  expect([order, clock.pending]).toEqual([['live'], 0]);
});

test('keptAlive tells whether a real process would stay', () => {
  const clock = new SimulatedClock();
  const timer = clock.timer(5, () => {});
  expect(clock.keptAlive).toBe(false);
  timer.keepAlive(true);
  expect(clock.keptAlive).toBe(true);
  timer.cancel();
  expect(clock.keptAlive).toBe(false);
});

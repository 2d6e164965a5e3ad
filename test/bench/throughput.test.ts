import { describe, expect, test } from 'vitest';
import { WORKLOADS } from '../../bench/throughput/catalogue.js';
import { drawChart } from '../../bench/throughput/chart.js';
import { createDriver } from '../../bench/throughput/drivers.js';
import { judge } from '../../bench/throughput/tables.js';
import { Traffic } from '../../bench/throughput/traffic.js';

describe.each(['256B', 'text', 'object'])('traffic of %s', (body) => {
  const sendAndCheck = (count, meddle) => {
    const traffic = new Traffic(body);
    const messages = meddle(traffic.take(count, (message) => message));
    for (const message of messages) traffic.check(message.body, message.options?.properties);
    traffic.expectReceived(count);
  };

  test('passes when each message comes back once, in any order', () => {
    expect(() => sendAndCheck(200, (messages) => messages.reverse())).not.toThrow();
  });

  test('fails when one is lost, or another comes in its place', () => {
    expect(() => sendAndCheck(200, (messages) => messages.slice(1))).toThrow('each once');
    expect(() => sendAndCheck(200, (messages) => messages.with(5, messages[6]))).toThrow('each once');
  });

  test('fails when bodies come back changed', () => {
    const changed = (old) => {
      if (typeof old === 'string') return `${old.slice(0, -1)}!`;
      return Buffer.isBuffer(old) ? Buffer.from(old).fill(0, 100) : { ...old, lines: [] };
    };
    const meddle = (messages) => messages.map((message) => ({ ...message, body: changed(message.body) }));
    expect(() => sendAndCheck(200, meddle)).toThrow(/changed|deep-equal/);
  });
});

test('a driver keeps as many calls in flight as it says, and makes as many as it is asked', async () => {
  const seen = { calls: 0, inFlight: 0, most: 0 };
  const send = async () => {
    seen.calls++;
    seen.most = Math.max(seen.most, ++seen.inFlight);
    await new Promise(setImmediate);
    seen.inFlight--;
  };
  const { run, latencies } = await createDriver({ calls: () => ({ send }) }, { kind: 'send', width: 8 });
  await run(310);
  expect(seen).toEqual({ calls: 310, inFlight: 0, most: 8 });
  expect(latencies.samples).toHaveLength(10);
});

test('a cycle fails when a batch does not come back', async () => {
  const { run } = await createDriver({ sendBatch() {}, receiveBatch: () => 0 }, { kind: 'cycle', width: 8 });
  await expect(run(8)).rejects.toThrow('8 messages that were sent did not come back');
});

describe('targets', () => {
  const row = (name, rates) => ({
    workload: WORKLOADS.find((workload) => workload.name === name),
    figures: Object.fromEntries(Object.entries(rates).map(([entrant, rate]) => [entrant, { rate }])),
  });
  const rows = [
    row('send-256', { spoolmq: 300, sqlite: 100, lmdb: 200, disk: 900 }),
    row('send-1', { spoolmq: 50, sqlite: 100 }),
    row('send-4KiB', { spoolmq: 80, lmdb: 500, disk: 100 }),
    row('cycle-256', { spoolmq: 300, disk: 900 }),
  ];

  test('are judged against the best peer, or the disk, and only where it ran', () => {
    expect(judge(rows)).toMatchObject([
      { rival: 'LMDB', ratio: 1.5, isMet: false },
      { rival: 'SQLite', ratio: 0.5, isMet: false },
      { rival: 'Disk limit', ratio: 0.8, isMet: true },
    ]);
  });

  test('are all drawn, the missed with the met', () => {
    expect(drawChart(judge(rows)).match(/[\d.]+× [\w ]+: \w+/g)).toEqual([
      '1.50× LMDB: missed',
      '0.50× SQLite: missed',
      '0.80× Disk limit: met',
    ]);
  });
});

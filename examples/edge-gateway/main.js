// A gateway whose uplink comes and goes. It records readings in a local store, which never waits for the network, and a
// bridge forwards them whenever the upstream broker can be reached. Stop it, kill it or unplug it: no reading is lost.
//
//   node examples/edge-gateway/main.js ./buffer amqp://user:password@host1,host2
import { once } from 'node:events';
import { loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'spoolmq';
import { bridge } from 'spoolmq/bridge';

const [directory, upstreamUrl] = process.argv.slice(2);
if (upstreamUrl === undefined) {
  console.error('Usage: node main.js DIRECTORY UPSTREAM_URL');
  process.exit(2);
}

const stopping = new AbortController();
const { signal } = stopping;
const stopped = once(signal, 'abort');
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stopping.abort());
const pause = (milliseconds) => sleep(milliseconds, undefined, { signal }).catch(() => {});

// In an outage of more than two days or so, the oldest readings make way.
const local = await connect(directory, { policy: { maxMessages: 1_000_000, overflow: 'drop-oldest' } });
local.on('warning', (warning) => console.error(warning.message));

async function record() {
  for (let reading = 1; !signal.aborted; reading++) {
    await local.send('readings', { reading, time: Date.now(), load: loadavg()[0] });
    const { depth } = (await local.admin.stats()).queues.find(({ name }) => name === 'readings');
    console.log(`Recorded reading ${reading}; ${depth} buffered.`);
    await pause(200);
  }
}

// `connect` fails while nothing answers. Once it has succeeded, the bridge waits out each outage by itself.
async function forward() {
  while (!signal.aborted) {
    const upstream = await connect(upstreamUrl).catch((error) => {
      if (error.code !== 'DISCONNECTED') throw error;
      console.error(error.message);
    });
    if (upstream) {
      upstream.on('warning', (warning) => console.error(warning.message));
      const uplink = await bridge({ connection: local, from: 'readings' }, { connection: upstream, to: 'readings' });
      await Promise.race([uplink.stopped, stopped]);
      await uplink.close({ timeout: 5000 });
      await upstream.close();
    }
    await pause(1000);
  }
}

await Promise.all([record(), forward()]);
await local.close();

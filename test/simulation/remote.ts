import type { ConnectOptions } from '../../src/model/options.js';
import type { Clock } from '../../src/platform/clock.js';
import { SimulatedBucket, randomBucketMishap } from '../support/simulated/bucket.js';
import type { Random } from '../support/simulated/index.js';

/** The bucket of a store that has a replica. Some of its requests fail, lose their replies or land late. */
export class Remote {
  readonly bucket: SimulatedBucket;
  readonly options: ConnectOptions;
  mishaps = 0;
  lostMachines = 0;

  constructor(clock: Clock, random: Random, trace?: (line: string) => void) {
    // A dead holder's last request may land during an open, and looks like a sign of life.
    this.options = { replica: { url: 's3://bucket/store', lease: random.pick([1000, 15_000]) }, lockTimeout: 60_000 };
    this.bucket = new SimulatedBucket(clock);
    this.bucket.latencyMs = random.pick([0.05, 0.5, 5]);
    this.bucket.pageSize = random.pick([50, 1000]);
    const rate = random.pick([0, 0.01, 0.05]);
    this.bucket.hook = ({ kind, key }) => {
      const mishap = random.chance(rate) ? randomBucketMishap(random) : undefined;
      if (mishap !== undefined) this.mishaps++;
      trace?.(`  ${clock.monotonic().toFixed(2)} bucket ${kind} ${key} ${JSON.stringify(mishap) ?? ''}`);
      return mishap;
    };
  }
}

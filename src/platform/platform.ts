import type { Clock } from './clock.js';
import type { Disk } from './disk.js';

/** All that the engine takes from outside. With simulated parts, a run is a function of its seed. */
export interface Platform {
  readonly disk: Disk;
  readonly clock: Clock;
  randomBytes(length: number): Buffer;
}

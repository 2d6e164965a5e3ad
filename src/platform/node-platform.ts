import { randomBytes } from 'node:crypto';
import { nodeClock } from './node-clock.js';
import { nodeDisk } from './node-disk.js';
import type { Platform } from './platform.js';

export const nodePlatform: Platform = { disk: nodeDisk, clock: nodeClock, randomBytes };

import { connectOn } from '../../src/connect/connect.js';
import type { connect } from '../../src/index.js';
import { nodePlatform } from '../../src/platform/node-platform.js';

/** Open stores are listed by platform, so a connection with one of its own meets the lock as another process would. */
export const connectElsewhere: typeof connect = (url, options) => connectOn({ ...nodePlatform }, url, options);

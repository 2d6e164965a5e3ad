import { connectOn } from '../../src/connect/connect.js';
import { nodePlatform } from '../../src/platform/node-platform.js';
import { describeConformance, type Deployment, type StoreOptions } from '../conformance/suite.js';
import { tempDirectory } from '../support/temp.js';

/** Open stores are listed by platform, so with one of its own the holder is as good as another process. */
async function start(options: StoreOptions): Promise<Deployment> {
  const url = tempDirectory();
  const hold = (given: StoreOptions) => connectOn({ ...nodePlatform }, url, { ...given, share: true });
  let holder = await hold(options);
  return {
    url,
    connectOptions: { share: true, maxMessageBytes: options.maxMessageBytes },
    async restart(changes) {
      await holder.close();
      holder = await hold(changes);
    },
    stop: () => holder.close(),
  };
}

describeConformance({ name: 'a shared directory', start, variants: ['live', 'restarted'] });

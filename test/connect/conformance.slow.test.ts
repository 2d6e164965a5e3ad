import { describeConformance, type Deployment, type StoreOptions } from '../conformance/suite.js';
import { tempDirectory } from '../support/temp.js';
import { connectElsewhere } from './elsewhere.js';

/** Every connection of a scenario is attached to the holder through its socket. */
async function start(options: StoreOptions): Promise<Deployment> {
  const url = tempDirectory();
  const hold = (given: StoreOptions) => connectElsewhere(url, { ...given, share: true });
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

describeConformance({ name: 'a shared directory', start, variants: ['live'] });

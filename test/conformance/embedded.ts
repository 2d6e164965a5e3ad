import { connect } from '../../src/index.js';
import { tempDirectory } from '../support/temp.js';
import type { Deployment, StoreOptions } from './subject.js';

/** A store in a temporary directory. One connection holds it open, as a server would. */
export async function startEmbedded(options: StoreOptions): Promise<Deployment> {
  const url = tempDirectory();
  let holder = await connect(url, options);
  return {
    url,
    connectOptions: { maxMessageBytes: options.maxMessageBytes },
    async restart(changes) {
      await holder.close();
      holder = await connect(url, changes);
    },
    stop: () => holder.close(),
  };
}

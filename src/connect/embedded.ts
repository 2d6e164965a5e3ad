import { Broker } from '../broker/broker.js';
import { LocalProvider, type Tenancy } from '../broker/local-provider.js';
import { SpoolError, ignore, show } from '../model/errors.js';
import type { ConnectOptions, FsyncPolicy } from '../model/options.js';
import type { Provider } from '../model/provider.js';
import type { Platform } from '../platform/platform.js';
import { type StoreOptions, findDirectory, openStore } from '../store/open.js';

/** By the identity of their directories. */
const residences = new WeakMap<Platform, Map<string, Residence>>();

/** One open store, and the count of the connections in this thread that share it. */
class Residence implements Tenancy {
  readonly broker: Promise<Broker>;
  /** Set once it takes no more connections. Resolves when its lock is free and it is off the list. */
  ending: Promise<void> | undefined = undefined;
  #tenants: number = 0;
  readonly #delist: () => void;

  constructor(options: StoreOptions, delist: () => void) {
    this.#delist = delist;
    this.broker = openStore(options).then((store) => new Broker(store, (released) => this.#end(released)));
    this.broker.catch(() => this.#end(Promise.resolve()));
  }

  enter(): void {
    this.#tenants++;
  }

  async leave(): Promise<void> {
    if (--this.#tenants > 0 || this.ending !== undefined) return this.ending;
    const closing = this.broker.then((broker) => broker.close());
    this.#end(closing);
    await closing;
  }

  #end(released: Promise<void>): void {
    this.ending ??= released.catch(ignore).then(this.#delist);
  }
}

/** Opens the store in `directory`, or joins it if this thread has it open. */
export async function openEmbedded(platform: Platform, directory: string, options: ConnectOptions): Promise<Provider> {
  const { fsync = 'always', blockingSync = true, lockTimeout = 0, create = true, onProgress } = options;
  const storeOptions = { platform, directory, fsync, blockingSync, lockTimeout, create, onProgress };
  const identity = await findDirectory(storeOptions);
  const open = residences.get(platform) ?? new Map<string, Residence>();
  residences.set(platform, open);
  while (open.get(identity)?.ending !== undefined) await open.get(identity)?.ending;
  const residence = open.get(identity) ?? new Residence(storeOptions, () => open.delete(identity));
  open.set(identity, residence);

  residence.enter();
  try {
    const broker = await residence.broker;
    checkFsync(directory, broker.store.fsync, options.fsync);
    const provider = new LocalProvider(broker, residence, { clientId: options.clientId });
    const { policy, policies, maxBytes, segmentBytes } = options;
    await broker.configure({ policy, policies, maxBytes, segmentBytes }).catch(async (error: unknown) => {
      await provider.close();
      throw error;
    });
    return provider;
  } finally {
    await residence.leave().catch(ignore);
  }
}

function checkFsync(directory: string, actual: FsyncPolicy, asked: FsyncPolicy | undefined): void {
  const exposure = (policy: FsyncPolicy): number =>
    policy === 'always' ? -1 : policy === 'never' ? Infinity : policy.interval;
  if (asked === undefined || exposure(asked) >= exposure(actual)) return;
  throw new SpoolError(
    'CONFLICT',
    `${directory} is open with fsync ${show(actual)}, which is weaker than ${show(asked)}. Open both with the same.`,
  );
}

import type { Connection, Message } from '../client/types.js';
import type { Destination } from '../model/destination.js';
import { SpoolError } from '../model/errors.js';
import type { Selection } from '../model/options.js';
import { within } from '../platform/deadline.js';
import { nodeClock } from '../platform/node-clock.js';
import { TaskGroup } from '../util/task-group.js';

const MAX_SCANS = 4;
const SCAN_DEADLINE_MS = 10_000;

type ScanEnd = 'all' | 'visitor' | 'time';

export interface Scope {
  readonly from: Destination;
  readonly selection: Selection;
  /** Hides the messages that the visitor may not read. */
  readonly isVisible?: (message: Message) => boolean;
}

/** Browses for the console. It limits how many scans run and for how long, to protect the service that hosts it. */
export class Scanner {
  readonly #connection: Connection;
  readonly #running: TaskGroup = new TaskGroup();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Calls `visit` for each message until it returns false. Resolves with what ended the scan. */
  async scan(scope: Scope, visit: (message: Message) => boolean): Promise<ScanEnd> {
    if (this.#running.size >= MAX_SCANS) {
      throw new SpoolError('BUSY', `${MAX_SCANS} searches are running already. Try again when one has ended.`);
    }
    let isLate = false;
    // A browse cannot be stopped between two matches, so a scan that has timed out still counts until it ends.
    const work = this.#running.add(this.#browse(scope, (message) => !isLate && visit(message)));
    return within<ScanEnd>(nodeClock, SCAN_DEADLINE_MS, work, () => {
      isLate = true;
      return 'time';
    });
  }

  async #browse({ from, selection, isVisible }: Scope, visit: (message: Message) => boolean): Promise<ScanEnd> {
    const session = this.#connection.createSession('auto');
    try {
      for await (const message of session.browse(from, selection)) {
        if ((isVisible?.(message) ?? true) && !visit(message)) return 'visitor';
      }
      return 'all';
    } finally {
      await session.close();
    }
  }
}

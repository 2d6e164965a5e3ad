import type { Delivery } from '../model/provider.js';
import type { Selector } from '../selector/selector.js';
import type { Store } from '../store/store.js';
import { LocalDelivery } from './delivery.js';
import type { Dispatcher } from './dispatcher.js';
import { Pace } from './walk.js';

/** Shows what was waiting at the start and still is, by priority and then offset. It holds nothing meanwhile. */
export async function* browse(
  store: Store,
  dispatchers: readonly Dispatcher[],
  selector: Selector | undefined,
): AsyncGenerator<Delivery, void> {
  const pace = new Pace(store);
  const ends = dispatchers.map(({ backlog }) => backlog.log.end);
  for (let priority = 9; priority >= 0; priority--) {
    for (const [i, dispatcher] of dispatchers.entries()) {
      const { log, waiting } = dispatcher.backlog;
      if ((log.priorities & (1 << priority)) === 0) continue;
      for (let from = waiting.next(0); from < ends[i] && !dispatcher.source.isGone; from = waiting.next(from)) {
        if (store.failure !== undefined) throw store.failure;
        const [offset, isMatch] = nextInBlock(dispatcher, from, priority);
        from = offset + 1;
        if (isMatch && offset < ends[i] && (selector?.(store.reader.read(log, offset, false)) ?? true)) {
          yield new LocalDelivery(dispatcher, store.reader.read(log, offset));
        }
        if (pace.isDue()) await pace.pause();
      }
    }
  }
}

/** The first waiting message of that priority from `from` on in its block, or else the block's last offset. */
function nextInBlock({ backlog, reader }: Dispatcher, from: number, priority: number): [number, boolean] {
  const block = reader.blockOf(backlog.log, from);
  if ((block.priorities & (1 << priority)) === 0) return [block.last, false];
  const entries = reader.entries(block);
  for (let i = block.indexOf(entries, from); i < block.count; i++) {
    const offset = block.offsetAt(entries, i);
    if (entries.priority(i) === priority && backlog.waiting.has(offset)) return [offset, true];
  }
  return [block.last, false];
}

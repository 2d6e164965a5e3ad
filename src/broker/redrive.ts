import { fromDeadLetter } from '../model/dead-letter.js';
import type { Selector } from '../selector/selector.js';
import { Reason } from '../store/records.js';
import type { Dispatcher } from './dispatcher.js';
import { evictEach } from './eviction.js';
import { audienceOf } from './routes.js';

/** Returns dead letters to the queue or subscription that failed them. Those whose source has gone stay. */
export function redrive(dispatcher: Dispatcher, selector: Selector | undefined): Promise<number> {
  const { routes, queues, subscriptions, store } = dispatcher.source.broker;
  return evictEach(dispatcher, Reason.acknowledged, (offset, draft) => {
    const letter = store.reader.read(dispatcher.backlog.log, offset);
    const { from, subscription: key } = letter.headers.o ?? {};
    if (from === undefined || queues.isGone(from) || !(selector?.(letter) ?? true)) return false;
    const subscription = key === undefined ? undefined : subscriptions.find(key);
    if (from.kind === 'topic' && !subscription?.pattern.matches(from.name)) return false;
    const audience = subscription === undefined ? undefined : audienceOf([subscription.spec], false);
    draft.add(routes.to(from), fromDeadLetter(letter, from), audience);
    return true;
  });
}

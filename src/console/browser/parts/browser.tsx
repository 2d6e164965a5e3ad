import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { MAX_SKIP, type MessagePage, type MessageSummary, PAGE_SIZE, type Place } from '../../wire.js';
import { formatCount, formatTime } from '../format.js';
import { useAnswer } from '../hooks.js';
import { linkTo } from '../route.js';
import type { View } from '../view.js';
import { Alert, Card, Empty, Pending } from './basics.js';
import { FindForm, SelectorForm } from './search.js';
import { StatePill } from './state.js';
import { type Column, Pager, Table, minor } from './table.js';

const ENDINGS: Record<MessagePage['end'], string> = {
  all: '',
  page: '',
  time: ' The search was stopped after ten seconds, and there may be more.',
};

/** The address of a link whose messages are to be brought into view. */
let revealed: string | undefined;

/** For a link to a selector's messages. The list may be on this page or on the next. */
export function revealMessages({ currentTarget }: MouseEvent): void {
  const { hash } = currentTarget as HTMLAnchorElement;
  if (hash === location.hash) reveal(document.querySelector('.messages'));
  else revealed = hash;
}

function reveal(list: HTMLElement | null): void {
  list?.focus({ preventScroll: true });
  list?.scrollIntoView();
}

/** The messages of a backlog, with a selector. */
export function Browser({ view, place }: { view: View; place: Place }): VNode {
  const selector = view.route.query.get('selector') ?? '';
  const skip = Number(view.route.query.get('skip')) || 0;
  const loaded = useAnswer<MessagePage>('messages', { ...place, selector: selector || undefined, skip }, view.revision);
  const [findError, setFindError] = useState<string | undefined>(undefined);
  const list = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (revealed !== location.hash || loaded.value === undefined) return undefined;
    revealed = undefined;
    reveal(list.current);
    // The reasons above the list may come later, and would push it out of view again.
    const above = list.current?.previousElementSibling;
    if (above?.querySelector('table') !== null) return undefined;
    const observer = new MutationObserver(() => {
      observer.disconnect();
      list.current?.scrollIntoView();
    });
    observer.observe(above, { childList: true });
    return () => observer.disconnect();
  }, [loaded.value]);
  const go = (selector: string, skip: number): void => {
    location.hash = linkTo('backlog', { ...place, selector: selector || undefined, skip: skip > 0 ? skip : undefined });
  };
  const search = (typed: string): void => (typed === selector && skip === 0 ? view.refresh() : go(typed, 0));
  const forms = (
    <div class="searches">
      <SelectorForm selector={selector} onSearch={search} />
      <FindForm place={place} onFailure={setFindError} />
    </div>
  );
  return (
    <div class="messages" ref={list} tabIndex={-1}>
      <Card title="Messages" aside={forms}>
        <Alert error={findError} look="remark" />
        {loaded.value === undefined ? (
          <Pending loaded={loaded} />
        ) : (
          <Messages {...{ place, page: loaded.value, selector, skip }} onTurn={(to) => go(selector, to)} />
        )}
      </Card>
    </div>
  );
}

interface Props {
  readonly place: Place;
  readonly page: MessagePage;
  readonly selector: string;
  readonly skip: number;
  readonly onTurn: (skip: number) => void;
}

function Messages({ place, page: { messages, end }, selector, skip, onTurn }: Props): VNode {
  const isLast = end !== 'page' || skip + PAGE_SIZE > MAX_SKIP;
  const range = messages.length === 0 ? '' : `${formatCount(skip + 1)}–${formatCount(skip + messages.length)}.`;
  const none = selector === '' ? 'There are no messages here.' : 'No message matches the selector.';
  return (
    <>
      {messages.length === 0 ? (
        <Empty>{skip > 0 && end === 'all' ? 'The list ends before this page now.' : none}</Empty>
      ) : (
        <Table rows={messages} columns={columnsFor(place, messages)} keyOf={({ id, offset }) => `${id} ${offset}`} />
      )}
      {(skip > 0 || end !== 'all') && (
        <Pager
          text={range + (end === 'page' && isLast ? ' Use a selector to find those that lie deeper.' : ENDINGS[end])}
          onBack={skip > 0 && (() => onTurn(messages.length === 0 ? 0 : skip - PAGE_SIZE))}
          onNext={!isLast && (() => onTurn(skip + PAGE_SIZE))}
        />
      )}
    </>
  );
}

function columnsFor(place: Place, messages: readonly MessageSummary[]): Column<MessageSummary>[] {
  const due: Column<MessageSummary> = { title: 'Due', cell: ({ deliveryTime: at }) => (at ? formatTime(at) : '–') };
  return [
    minor({ title: 'Offset', kind: 'number', cell: ({ offset }) => offset }),
    {
      title: 'Body',
      kind: 'wide',
      cell: ({ id, offset, preview }) => (
        <a class="code" href={linkTo('message', { ...place, id, offset })}>
          {preview.trim() || '(empty)'}
        </a>
      ),
    },
    { title: 'State', cell: ({ state }) => state && <StatePill state={state} /> },
    minor({ title: 'Priority', kind: 'number', cell: ({ priority }) => priority }),
    minor({ title: 'Sent', cell: ({ timestamp }) => formatTime(timestamp) }),
    ...(messages.some(({ deliveryTime }) => deliveryTime) ? [minor(due)] : []),
  ];
}

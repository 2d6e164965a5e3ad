import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { MessageSummary, Place } from '../../wire.js';
import { ask } from '../client.js';
import { linkTo } from '../route.js';

const MAX_ROWS = 6;

export function SelectorForm({ selector, onSearch }: { selector: string; onSearch: (typed: string) => void }): VNode {
  // A text field drops line breaks, and a text area turns CR into LF. Either would change a quoted reason.
  const shown = selector.replace(/\r\n?/g, '\n');
  const [draft, setDraft] = useState(shown);
  useLayoutEffect(() => setDraft(shown), [shown]);
  const search = (event: Event): void => {
    event.preventDefault();
    onSearch(draft.replace(shown, () => selector).trim());
  };
  const field = {
    class: 'code',
    'aria-label': 'Selector',
    value: draft,
    spellcheck: false,
    onInput: (event: Event) => setDraft((event.currentTarget as HTMLInputElement).value),
  };
  return (
    <form role="search" class="selector-form" onSubmit={search}>
      {shown.includes('\n') ? (
        <textarea
          {...field}
          rows={Math.min(draft.split('\n').length + 1, MAX_ROWS)}
          onKeyDown={(event) => event.key === 'Enter' && !event.shiftKey && search(event)}
        />
      ) : (
        <input {...field} type="search" placeholder="Selector, such as region = 'eu' AND JMSPriority > 4" />
      )}
      <button>Search</button>
    </form>
  );
}

/** Opens the message that has the typed id or key. */
export function FindForm({ place, onFailure }: { place: Place; onFailure: (error?: string) => void }): VNode {
  const [text, setText] = useState('');
  const find = (event: Event): void => {
    event.preventDefault();
    onFailure(undefined);
    // A pasted id often has spaces around it. In a key they count.
    ask<MessageSummary>('find', { ...place, text: /^\s*ID:/.test(text) ? text.trim() : text }).then(
      ({ id, offset }) => (location.hash = linkTo('message', { ...place, id, offset })),
      ({ message }: Error) => onFailure(message),
    );
  };
  const label = place.subscription === undefined ? 'Id or key' : 'Id';
  return (
    <form class="find-form" onSubmit={find}>
      <input
        class="code"
        aria-label={label}
        placeholder={label}
        required
        autocapitalize="off"
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button>Find</button>
    </form>
  );
}

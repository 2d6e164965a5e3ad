import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type Count, type CountedAction, DRAFT_TYPE } from '../../wire.js';
import { type Query, ask, request } from '../client.js';
import { Alert } from '../parts/basics.js';
import type { Action } from './action.js';
import { Input, valuesOf } from './form.js';
import { OUTCOMES, QUESTIONS, headingOf } from './wording.js';

/** With a count of 0 these would do nothing. */
export const TAKING: readonly Action['endpoint'][] = ['purge', 'redrive', 'move', 'replay'];

/** The second click of a double click lands on whatever the first click has put there. */
export function onSingleClick(handle: () => void): (event: MouseEvent) => void {
  return (event) => {
    event.preventDefault();
    if (event.detail <= 1) handle();
  };
}

interface Props {
  readonly action: Action;
  readonly onConfirm: (query: Query, count?: Count) => void;
  readonly onSent: (text: string) => void;
  readonly onClose: () => void;
}

/** Asks for the action's form, if it has one. Then it shows how many messages the action takes, and asks to confirm. */
export function ActionDialog({ action, onConfirm, onSent, onClose }: Props): VNode {
  const { endpoint, form: fields } = action;
  const dialog = useRef<HTMLDialogElement>(null);
  const form = useRef<HTMLFormElement>(null);
  const cancel = useRef<HTMLButtonElement>(null);
  const [counted, setCounted] = useState<{ count: Count; query: Query } | undefined>(undefined);
  const [{ isBusy, error }, setProgress] = useState<{ isBusy?: boolean; error?: string }>({});
  const close = (): void => dialog.current?.close();
  const attempt = (work: () => Promise<void>): void => {
    setProgress({ isBusy: true });
    work().then(
      () => setProgress({}),
      ({ message }: Error) => setProgress({ error: message }),
    );
  };
  const count = async (query: Query): Promise<void> =>
    setCounted({ query, count: await ask<Count>(`${endpoint}/count`, query, 'POST') });
  const send = async (draft: Query): Promise<void> => {
    const init = { method: 'POST', body: new Blob([JSON.stringify(draft)], { type: DRAFT_TYPE }) };
    onSent(OUTCOMES.send((await (await request('send', action.query, init)).json()) as never));
    close();
  };
  useLayoutEffect(() => {
    dialog.current?.showModal();
    if (fields === undefined && endpoint in QUESTIONS) attempt(() => count({ ...action.query }));
  }, []);
  // Cancel has the focus, so that a stray Enter destroys nothing.
  useLayoutEffect(() => void (counted && cancel.current?.focus()), [counted]);

  const isFilling = fields !== undefined && counted === undefined;
  const proceed = (): void => {
    if (isBusy || form.current === null) return;
    if (!isFilling) {
      close();
      onConfirm(counted ? { ...counted.query, ticket: counted.count.ticket } : { ...action.query }, counted?.count);
    } else if (form.current.reportValidity()) {
      const values = valuesOf(form.current, fields);
      attempt(() => (endpoint === 'send' ? send(values) : count({ ...action.query, ...values })));
    }
  };
  const [title, verb] = headingOf(action);
  const [effect, conditions] = counted ? QUESTIONS[endpoint as CountedAction](counted.count, counted.query) : [];
  const { selector } = counted?.query ?? action.query ?? {};
  const isUseful = counted
    ? counted.count.count > 0 || !TAKING.includes(endpoint)
    : isFilling || endpoint === 'unschedule';
  const isHarmless = isFilling || endpoint === 'redrive' || (endpoint === 'policy' && counted?.count.count === 0);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form ref={form} class="stack">
        <h2>{title}</h2>
        {isFilling && fields.map((field) => <Input key={field.name} field={field} />)}
        <div class="stack" aria-live="polite">
          {effect && <p class="effect">{effect}</p>}
          {selector !== undefined && (
            <p>
              Only messages that match <span class="code selector">{selector}</span>
            </p>
          )}
          {conditions && <p class="muted">{conditions}</p>}
          {endpoint === 'unschedule' && <p>It sends no more messages. Messages that it has sent stay.</p>}
          {isBusy && <p class="muted">{endpoint === 'send' ? 'Sending…' : 'Counting…'}</p>}
        </div>
        <Alert error={error} />
        <div class="buttons">
          <button type="button" ref={cancel} onClick={onSingleClick(close)}>
            {isUseful || isBusy ? 'Cancel' : 'Close'}
          </button>
          {isUseful && (
            <button
              class={`solid ${isHarmless ? 'primary' : 'danger'}`}
              aria-disabled={isBusy}
              onClick={onSingleClick(proceed)}
            >
              {isFilling && endpoint !== 'send' ? 'Count' : verb}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

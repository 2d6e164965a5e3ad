import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Outcome } from '../../wire.js';
import { ask } from '../client.js';
import { formatBytes, plural } from '../format.js';
import type { Action, View } from '../view.js';

const NOTICE_MS = 8000;

const OUTCOMES: Record<Action['endpoint'], (count: number) => string> = {
  purge: (count) => `Purged ${plural(count, 'message')}.`,
  redrive: (count) =>
    count > 0
      ? `Redrove ${plural(count, 'message')}.`
      : 'Nothing was redriven. A dead letter stays if its source has gone, or while a consumer holds it.',
  compact: (count) => `Compaction freed ${formatBytes(count)}.`,
};

interface Notice {
  readonly text: string;
  readonly state: 'working' | 'done' | 'failed';
}

/** Runs actions. `surface` is the question that comes before one, and the notice that comes after. */
export function useActions(onChange: () => void): { act: View['act']; surface: VNode } {
  const [asked, setAsked] = useState<Action | undefined>(undefined);
  const [notice, setNotice] = useState<Notice | undefined>(undefined);
  useEffect(() => {
    const timer = notice?.state === 'done' ? setTimeout(() => setNotice(undefined), NOTICE_MS) : undefined;
    return () => clearTimeout(timer);
  }, [notice]);

  const run = async ({ endpoint, query, next }: Action): Promise<void> => {
    setNotice({ state: 'working', text: 'Working…' });
    try {
      const { count } = await ask<Outcome>(endpoint, query, 'POST');
      setNotice({ state: 'done', text: OUTCOMES[endpoint](count) });
      if (next !== undefined && count > 0) location.hash = next;
    } catch (error) {
      setNotice({ state: 'failed', text: (error as Error).message });
    }
    onChange();
  };
  const answer = (isYes: boolean): void => {
    setAsked(undefined);
    if (isYes && asked !== undefined) void run(asked);
  };
  const surface = (
    <>
      {asked?.question && <Question {...asked.question} onAnswer={answer} />}
      <div class="notices" role="status">
        {notice && (
          <p class={notice.state}>
            {notice.text} {notice.state === 'failed' && <button onClick={() => setNotice(undefined)}>Dismiss</button>}
          </p>
        )}
      </div>
    </>
  );
  return { act: (action) => (action.question === undefined ? void run(action) : setAsked(action)), surface };
}

/** Cancel has the focus, so that a stray Enter destroys nothing. */
function Question(props: NonNullable<Action['question']> & { onAnswer: (isYes: boolean) => void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={props.title} onClose={() => props.onAnswer(dialog.current?.returnValue === 'yes')}>
      <h2>{props.title}</h2>
      <p>{props.text}</p>
      <div class="buttons">
        <button onClick={() => dialog.current?.close()}>Cancel</button>
        <button class="danger solid" onClick={() => dialog.current?.close('yes')}>
          {props.verb}
        </button>
      </div>
    </dialog>
  );
}

/** It is there only for those who may use it. */
export function ActionButton({
  view,
  action,
  children,
}: {
  view: View;
  action: Action;
  children: string;
}): VNode | null {
  if (!view.snapshot.isAdmin) return null;
  return (
    <button class={action.endpoint === 'purge' ? 'danger' : 'primary'} onClick={() => view.act(action)}>
      {children}
    </button>
  );
}

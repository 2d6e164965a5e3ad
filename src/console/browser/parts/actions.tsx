import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Count } from '../../wire.js';
import type { Action } from '../actions/action.js';
import { ActionDialog, TAKING, onSingleClick } from '../actions/dialog.js';
import { OUTCOMES, shortfallOf } from '../actions/wording.js';
import { type Query, ask } from '../client.js';
import type { View } from '../view.js';

const NOTICE_MS = 8000;
/** These take no message and can be undone, so nothing is asked. */
const IMMEDIATE: readonly Action['endpoint'][] = ['pause', 'resume', 'compact'];
const DESTRUCTIVE: readonly Action['endpoint'][] = ['purge', 'delete', 'unschedule'];

interface Notice {
  readonly text: string;
  readonly state: 'working' | 'done' | 'failed';
}

/** Runs actions. `surface` is the dialog that comes before one, and the notice that comes after. */
export function useActions(onChange: () => void): { act: View['act']; surface: VNode } {
  const [asked, setAsked] = useState<Action | undefined>(undefined);
  const [notice, setNotice] = useState<Notice | undefined>(undefined);
  useEffect(() => {
    const timer = notice?.state === 'done' ? setTimeout(() => setNotice(undefined), NOTICE_MS) : undefined;
    return () => clearTimeout(timer);
  }, [notice]);

  const report = (outcome: Notice): void => {
    setNotice(outcome);
    onChange();
  };
  const run = async ({ endpoint, next }: Action, query?: Query, counted?: Count): Promise<void> => {
    setNotice({ state: 'working', text: 'Working…' });
    try {
      const result = await ask<{ count: number; id: string }>(endpoint, query, 'POST');
      const missing = counted !== undefined && TAKING.includes(endpoint) ? counted.count - result.count : 0;
      if (next !== undefined && missing === 0) location.hash = next;
      report({ state: 'done', text: OUTCOMES[endpoint](result) + (missing > 0 ? ` ${shortfallOf(missing)}` : '') });
    } catch (error) {
      report({ state: 'failed', text: (error as Error).message });
    }
  };
  const surface = (
    <>
      {asked && (
        <ActionDialog
          key={asked}
          action={asked}
          onConfirm={(query, count) => void run(asked, query, count)}
          onSent={(text) => report({ state: 'done', text })}
          onClose={() => setAsked((current) => (current === asked ? undefined : current))}
        />
      )}
      <div class="notices" role="status">
        {notice && (
          <p class={notice.state}>
            {notice.text} {notice.state === 'failed' && <button onClick={() => setNotice(undefined)}>Dismiss</button>}
          </p>
        )}
      </div>
    </>
  );
  const act = (action: Action): void =>
    IMMEDIATE.includes(action.endpoint) ? void run(action, action.query) : setAsked({ ...action });
  return { act, surface };
}

interface ButtonProps {
  readonly view: View;
  readonly action: Action;
  /** Whether the visitor may use it. By default that takes admin rights to the whole store. */
  readonly isAllowed?: boolean;
  readonly children: string;
}

/** It is there only for those who may use it. */
export function ActionButton({ view, action, isAllowed = view.snapshot.isAdmin, children }: ButtonProps): VNode | null {
  if (!isAllowed) return null;
  const tone = DESTRUCTIVE.includes(action.endpoint) ? 'danger' : 'primary';
  return (
    <button class={tone} aria-disabled={view.isStale} onClick={onSingleClick(() => view.isStale || view.act(action))}>
      {children}
    </button>
  );
}

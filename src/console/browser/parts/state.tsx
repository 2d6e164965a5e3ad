import type { VNode } from 'preact';
import type { MessageState } from '../../wire.js';

const STATES: Record<MessageState, [label: string, tone: string, meaning: string]> = {
  ready: ['Ready', 'idle', 'It waits for a consumer.'],
  delayed: ['Delayed', 'note', 'It was sent with a delay that has not ended.'],
  retrying: ['Retrying', 'warn', 'It has failed, and waits for its next delivery.'],
  'in-flight': ['In flight', 'good', 'A consumer holds it, so it cannot be moved or deleted now.'],
  prepared: ['In doubt', 'warn', 'A prepared transaction holds it, so it cannot be moved or deleted now.'],
};

export function StatePill({ state }: { state: MessageState }): VNode {
  const [label, tone] = STATES[state];
  return <span class={`pill ${tone}`}>{label}</span>;
}

export function StateFinding({ state }: { state: MessageState }): VNode {
  const [, tone, meaning] = STATES[state];
  return (
    <li class={tone}>
      <StatePill state={state} />
      <p>{meaning}</p>
    </li>
  );
}

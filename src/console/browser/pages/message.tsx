import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { DeadLetterDetail, MessageDetail } from '../../wire.js';
import { useDestination } from '../actions/destination.js';
import { moveForm } from '../actions/forms.js';
import { formatTime, plural } from '../format.js';
import { useAnswer } from '../hooks.js';
import { ActionButton } from '../parts/actions.js';
import { Card, Empty, Fields, Finding, Heading, Pending } from '../parts/basics.js';
import { BodyCard } from '../parts/body.js';
import { StateFinding } from '../parts/state.js';
import { linkTo, placeOf } from '../route.js';
import { titleOf } from '../snapshot.js';
import type { View } from '../view.js';

export function MessagePage(view: View): VNode {
  const place = placeOf(view.route);
  const [id, offset] = ['id', 'offset'].map((name) => view.route.query.get(name) ?? '');
  const query = { ...place, id, offset };
  const [part, setPart] = useState(0);
  const loaded = useAnswer<MessageDetail>('message', { ...query, part }, view.revision);
  // The last part stays while the next one loads, so that the keyboard keeps its place.
  const shown = useRef<{ message: MessageDetail; part: number } | undefined>(undefined);
  if (loaded.value !== undefined) shown.current = { message: loaded.value, part };
  else if (loaded.error !== undefined) shown.current = undefined;
  const { mayAdminister = false } = useDestination(view, place);
  const next = linkTo('backlog', place);
  const title = `Message ${offset}`;
  const above = <a href={next}>{titleOf(place)}</a>;
  if (shown.current === undefined) {
    return (
      <>
        <Heading title={title} above={above} />
        <div class="card">
          <Pending loaded={loaded} />
        </div>
      </>
    );
  }
  const { state, deadLetter, body, headers, properties: all } = shown.current.message;
  const properties = all.filter(([name]) => name !== 'deadLetterError' || deadLetter === undefined);
  const isAllowed = mayAdminister && state !== 'in-flight' && state !== 'prepared';
  return (
    <>
      <Heading title={title} above={above}>
        <div class="buttons">
          {deadLetter?.mayRedrive && (
            <ActionButton {...{ view, isAllowed }} action={{ endpoint: 'redrive', query, next }}>
              Redrive…
            </ActionButton>
          )}
          <ActionButton
            {...{ view, isAllowed }}
            action={{ endpoint: 'move', query, next, form: moveForm(view.snapshot) }}
          >
            Move…
          </ActionButton>
          <ActionButton {...{ view, isAllowed }} action={{ endpoint: 'purge', query, next }}>
            Delete…
          </ActionButton>
        </div>
      </Heading>
      <ul class="card findings" aria-label="State">
        {deadLetter && <Failure {...deadLetter} />}
        {state && !(deadLetter && state === 'ready') && <StateFinding state={state} />}
      </ul>
      {deadLetter?.error !== undefined && (
        <Card title="Stack">
          <pre tabIndex={0}>{deadLetter.error}</pre>
        </Card>
      )}
      <BodyCard body={body} query={query} part={shown.current.part} onTurn={setPart} />
      <div class="pair">
        <Card title="Headers">
          <Fields fields={headers} />
        </Card>
        <Card title="Properties">
          {properties.length === 0 ? <Empty>The message has no properties.</Empty> : <Fields fields={properties} />}
        </Card>
      </div>
    </>
  );
}

function Failure({ source, reason = '', time, deliveries }: DeadLetterDetail): VNode {
  const tries = deliveries ? `, after ${plural(deliveries, 'attempt')}` : '';
  return (
    <Finding
      subject={`It failed in ${source}:`}
      diagnosis={{
        level: 'warn',
        label: 'Dead letter',
        cause: reason,
        remedy: time === undefined ? undefined : `Failed at ${formatTime(time)}${tries}.`,
      }}
    />
  );
}

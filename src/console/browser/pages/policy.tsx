import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { type DestinationInfo, encodePolicy } from '../../wire.js';
import { onSingleClick } from '../actions/dialog.js';
import { POLICY_SECTIONS, type PolicyField, type PolicyValues, changeOf, textOf } from '../actions/policy-fields.js';
import { plural } from '../format.js';
import { useAnswer } from '../hooks.js';
import { showName } from '../names.js';
import { Alert, Card, Heading, Pending } from '../parts/basics.js';
import { linkTo } from '../route.js';
import type { View } from '../view.js';

/** The policy of one queue, or with `kind=topic` of one topic. */
export function PolicyPage(view: View): VNode {
  const name = view.route.query.get('name') ?? '';
  const isTopic = view.route.query.get('kind') === 'topic';
  const destination = { name, kind: isTopic ? 'topic' : undefined };
  const loaded = useAnswer<DestinationInfo>('destination', destination, view.revision);
  const subject = `${isTopic ? 'the topic ' : ''}${showName(name)}`;
  const above = isTopic ? (
    <a href={linkTo('subscriptions')}>Subscriptions</a>
  ) : (
    <a href={linkTo('backlog', { name })}>{showName(name)}</a>
  );
  return (
    <>
      <Heading title={`Policy of ${subject}`} above={above} />
      {loaded.value === undefined ? (
        <div class="card">
          <Pending loaded={loaded} />
        </div>
      ) : (
        <Editor key={loaded.value.own} {...{ view, info: loaded.value, destination, subject }} />
      )}
    </>
  );
}

interface Props {
  readonly view: View;
  readonly info: DestinationInfo;
  readonly destination: { name: string; kind: string | undefined };
  readonly subject: string;
}

function Editor({ view, info, destination, subject }: Props): VNode {
  const [own, inherited] = [info.own, info.inherited].map((text) => JSON.parse(text) as PolicyValues);
  const [typed, setTyped] = useState<Record<string, string | undefined>>({});
  const [error, setError] = useState<string | undefined>(undefined);
  const save = (): void => {
    try {
      const change = changeOf(own, typed);
      if (Object.keys(change).length === 0) throw new Error('No field has been changed.');
      setError(undefined);
      view.act({ endpoint: 'policy', subject, query: { ...destination, policy: encodePolicy(change) } });
    } catch (problem) {
      setError((problem as Error).message);
    }
  };
  const isTopic = destination.kind === 'topic';
  const { queues, topics } = view.snapshot.stats;
  const retained = (isTopic ? topics : queues).find(({ name }) => name === destination.name)?.retained;
  const row = (field: PolicyField): VNode => (
    <label>
      <span class="code">{field.path}</span>
      <input
        aria-label={field.path}
        aria-describedby={field.path}
        value={typed[field.path] ?? textOf(own, field)}
        placeholder={textOf(field.path.split('.')[0] in own ? {} : inherited, field) || field.fallback}
        readOnly={!info.mayAdminister}
        autocapitalize="off"
        spellcheck={false}
        onInput={({ currentTarget: { value } }) => setTyped((before) => ({ ...before, [field.path]: value }))}
      />
      <span class="muted" id={field.path}>
        {field.help}
      </span>
    </label>
  );
  return (
    <form class="page policy" onSubmit={(event) => event.preventDefault()}>
      <p class="muted">
        An empty field shows in grey the value that applies without it: from a wider pattern, or the default.
      </p>
      {Object.entries(POLICY_SECTIONS).map(([title, fields]) => (
        <Card
          title={title}
          aside={
            title === 'Retention' &&
            retained !== undefined && <span class="muted">{plural(retained, 'message')} retained</span>
          }
        >
          {fields.filter(({ isForQueues }) => !(isTopic && isForQueues)).map(row)}
        </Card>
      ))}
      {info.mayAdminister && (
        <div class="buttons save">
          <Alert error={error} />
          <button class="primary solid" onClick={onSingleClick(save)}>
            Save…
          </button>
        </div>
      )}
    </form>
  );
}

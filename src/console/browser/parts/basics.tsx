import type { ComponentChildren, VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Diagnosis, Level } from '../diagnosis.js';
import { formatCount } from '../format.js';
import type { Loaded } from '../hooks.js';

type Children = { children?: ComponentChildren };

/** `children` are the page's buttons. */
export function Heading({ title, above, children }: { title: string; above?: ComponentChildren } & Children): VNode {
  useEffect(() => void (document.title = `${title} · spoolmq`), [title]);
  return (
    <div class="heading">
      <div>
        {above && <p class="muted">{above}</p>}
        <h1>{title}</h1>
      </div>
      {children}
    </div>
  );
}

export function Card({ title, aside, children }: { title: string; aside?: ComponentChildren } & Children): VNode {
  return (
    <section class="card" aria-label={title}>
      <div class="card-head">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

export function Pill({ diagnosis }: { diagnosis: Diagnosis }): VNode {
  return <span class={`pill ${diagnosis.level}`}>{diagnosis.label}</span>;
}

export function Finding({ diagnosis, subject }: { diagnosis: Diagnosis; subject?: ComponentChildren }): VNode {
  return (
    <li class={diagnosis.level}>
      <Pill diagnosis={diagnosis} />
      <div>
        <p>
          {subject && <span class="subject">{subject}</span>} {diagnosis.cause}
        </p>
        <p class="muted">
          {diagnosis.remedy} {diagnosis.link && <a href={diagnosis.link.href}>{diagnosis.link.text}</a>}
        </p>
      </div>
    </li>
  );
}

export interface Tile {
  readonly name: string;
  readonly value: string | number | undefined;
  readonly level?: Level | false;
  readonly link?: string | false;
}

export function Tiles({ tiles }: { tiles: Tile[] }): VNode {
  return (
    <dl class="card tiles">
      {tiles.map(({ name, value = '–', level, link }) => {
        const text = typeof value === 'number' ? formatCount(value) : value;
        return (
          <div class={level || undefined}>
            <dt>{name}</dt>
            <dd>{link ? <a href={link}>{text}</a> : text}</dd>
          </div>
        );
      })}
    </dl>
  );
}

export function Fields({ fields }: { fields: readonly (readonly [string, string])[] }): VNode {
  return (
    <dl class="fields">
      {fields.map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Empty({ children }: Children): VNode {
  return <p class="empty">{children}</p>;
}

/** Stands in for an answer that has not come. */
export function Pending({ loaded: { error } }: { loaded: Loaded<unknown> }): VNode {
  return error === undefined ? <Empty>Loading…</Empty> : <Alert error={error} look="empty" />;
}

/** Shows nothing without an error. `look` is a further class. */
export function Alert({ error, look }: { error: string | undefined; look?: 'empty' | 'remark' }): VNode | null {
  if (error === undefined) return null;
  return (
    <p class={look ? `error ${look}` : 'error'} role="alert">
      {error}
    </p>
  );
}

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { BodyPart } from '../../wire.js';
import { type Query, request } from '../client.js';
import { formatBytes, formatCount } from '../format.js';
import { Card, Empty } from './basics.js';
import { Pager } from './table.js';

/** The browser needs the data for a moment after the click. */
const DOWNLOAD_GRACE_MS = 60_000;

interface Props {
  readonly body: BodyPart;
  /** Names the message. */
  readonly query: Query;
  readonly part: number;
  readonly onTurn: (part: number) => void;
}

/** Shows one part of a body. Copy and Download take all of it. */
export function BodyCard({ body, query, part, onTurn }: Props): VNode {
  const [status, setStatus] = useState<{ text: string; isError?: boolean }>({ text: '' });
  const withWhole = (use: (body: Blob) => Promise<string> | string) => (): void => {
    setStatus({ text: 'Loading…' });
    request('body', query)
      .then(async (response) => setStatus({ text: await use(await response.blob()) }))
      .catch(({ message }: Error) => setStatus({ text: message, isError: true }));
  };
  const isData = body.kind === 'data';
  const file = `message-${query.offset}.${isData ? 'json' : body.isBinary ? 'bin' : 'txt'}`;
  const facts = [isData ? 'data, as JSON' : body.kind, body.bytes !== undefined && formatBytes(body.bytes)];
  const aside = (
    <>
      <span class="muted body-facts">{facts.filter(Boolean).join(', ')}</span>
      <div class="buttons">
        <span class={status.isError ? 'error' : 'muted'} role="status">
          {status.text}
        </span>
        {!body.isBinary && <button onClick={withWhole(copy)}>{isData ? 'Copy as JSON' : 'Copy'}</button>}
        <button onClick={withWhole((blob) => download(blob, file))}>Download</button>
      </div>
    </>
  );
  return (
    <Card title="Body" aside={aside}>
      {body.text === '' && body.parts <= 1 ? (
        <Empty>The body is empty.</Empty>
      ) : (
        <pre key={body} tabIndex={0}>
          {body.text}
        </pre>
      )}
      {body.parts > 1 && (
        <Pager
          text={`Part ${formatCount(part + 1)} of ${formatCount(body.parts)}`}
          onBack={part > 0 && (() => onTurn(part - 1))}
          onNext={part + 1 < body.parts && (() => onTurn(part + 1))}
        />
      )}
    </Card>
  );
}

async function copy(blob: Blob): Promise<string> {
  const text = await blob.text();
  if (isSecureContext) await navigator.clipboard.writeText(text);
  else copyWithoutClipboardApi(text);
  return 'Copied.';
}

/** A page that comes over plain HTTP from another machine has no `navigator.clipboard`. */
function copyWithoutClipboardApi(text: string): void {
  const fill = (event: ClipboardEvent): void => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  document.addEventListener('copy', fill);
  const isCopied = document.execCommand('copy');
  document.removeEventListener('copy', fill);
  if (!isCopied) throw new Error('The browser refused to copy. Use Download.');
}

/** A plain link would lack the header that the API requires. */
function download(blob: Blob, name: string): string {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_GRACE_MS);
  return '';
}

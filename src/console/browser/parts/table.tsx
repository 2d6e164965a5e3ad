import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { formatCount } from '../format.js';
import { byName } from '../snapshot.js';

const ROWS_PER_PAGE = 50;

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** With it, the table can be sorted by the column. */
  readonly value?: (row: Row) => string | number;
  /** One column is 'wide': it takes the room that is left, and cuts its text. */
  readonly kind?: 'number' | 'wide' | 'prose';
}

export function numberColumn<Row>(
  title: string,
  read: (row: Row) => number | undefined,
  format: (value: number) => string = formatCount,
): Column<Row> {
  const cell = (row: Row): ComponentChildren => {
    const value = read(row);
    return value ? format(value) : <span class="faint">{value ?? '–'}</span>;
  };
  return { title, cell, value: (row) => read(row) ?? -1, kind: 'number' };
}

interface Props<Row> {
  readonly rows: readonly Row[];
  readonly columns: readonly Column<Row>[];
  /** Keeps a row's elements, and so the focus, while it moves. */
  readonly keyOf: (row: Row) => string | number;
}

export function Table<Row>({ rows, columns, keyOf }: Props<Row>): VNode {
  const [order, setOrder] = useState<{ title: string; sign: number } | undefined>(undefined);
  const [wanted, setStart] = useState(0);
  const value = columns.find(({ title }) => title === order?.title)?.value;
  const sorted = order && value ? rows.toSorted((a, b) => order.sign * compare(value(a), value(b))) : rows;
  const start = wanted < rows.length ? wanted : 0;
  const end = Math.min(start + ROWS_PER_PAGE, rows.length);
  const sortBy = ({ title, kind }: Column<Row>): void => {
    setOrder({ title, sign: order?.title === title ? -order.sign : kind === 'number' ? -1 : 1 });
    setStart(0);
  };
  return (
    <>
      <div class="scroller">
        <table>
          <thead>
            <tr>
              {columns.map((column) => (
                <th
                  scope="col"
                  class={column.kind}
                  aria-sort={order?.title !== column.title ? undefined : order.sign > 0 ? 'ascending' : 'descending'}
                >
                  {column.value ? <button onClick={() => sortBy(column)}>{column.title}</button> : column.title}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {sorted.slice(start, end).map((row) => (
              <tr key={keyOf(row)}>
                {columns.map(({ cell, kind }) => (
                  <td class={kind}>{cell(row)}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length > ROWS_PER_PAGE && (
        <Pager
          text={`${formatCount(start + 1)}–${formatCount(end)} of ${formatCount(rows.length)}`}
          onBack={start > 0 && (() => setStart(start - ROWS_PER_PAGE))}
          onNext={end < rows.length && (() => setStart(end))}
        />
      )}
    </>
  );
}

type Turn = false | (() => void);

export function Pager({ text, onBack, onNext }: { text: string; onBack: Turn; onNext: Turn }): VNode {
  return (
    <div class="pager">
      <span class="muted">{text}</span>
      <button aria-disabled={!onBack} onClick={onBack || undefined}>
        Previous
      </button>
      <button aria-disabled={!onNext} onClick={onNext || undefined}>
        Next
      </button>
    </div>
  );
}

function compare(a: string | number, b: string | number): number {
  return typeof a === 'number' && typeof b === 'number' ? a - b : byName(String(a), String(b));
}

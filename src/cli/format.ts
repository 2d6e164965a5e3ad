import bytes from 'bytes';
import ms from 'ms';
import stringWidth from 'string-width';

export function formatBytes(count: number): string {
  return bytes.format(count, { decimalPlaces: 1, unitSeparator: ' ' }) ?? String(count);
}

export function formatDuration(milliseconds: number): string {
  return ms(Math.round(milliseconds));
}

/** '1 message', '2 messages'. Counts have no separators, so that a script can read them. */
export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Makes a user's text safe for a terminal: on one line, and with no control sequences. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export interface Column<Row> {
  title: string;
  cell: (row: Row) => string | number;
  /** Default: right for numbers, else left. */
  align?: 'left' | 'right';
  /** The column is left out if all of its cells are 0 or empty. */
  isOptional?: boolean;
}

/** The lines of a table, the titles first. Without rows there are none. */
export function formatTable<Row>(rows: readonly Row[], columns: readonly Column<Row>[]): string[] {
  if (rows.length === 0) return [];
  const shown = columns.filter(({ isOptional, cell }) => !isOptional || rows.some(cell));
  const padded = shown.map(({ title, cell, align }) => {
    const values = rows.map(cell);
    const texts = [title, ...values.map((value) => printable(String(value)))];
    const widths = texts.map((text) => stringWidth(text));
    const width = widths.reduce((a, b) => Math.max(a, b));
    const right = align === undefined ? typeof values[0] === 'number' : align === 'right';
    return texts.map((text, i) =>
      right ? ' '.repeat(width - widths[i]) + text : text + ' '.repeat(width - widths[i]),
    );
  });
  return padded[0].map((_, i) =>
    padded
      .map((column) => column[i])
      .join('  ')
      .trimEnd(),
  );
}

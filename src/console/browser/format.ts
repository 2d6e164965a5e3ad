import bytes from 'bytes';
import ms from 'ms';

const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const formatCount = (count: number): string => WHOLE.format(count);
export const formatShort = (value: number): string => SHORT.format(value);
export const formatRate = (perSecond: number): string => SHORT.format(Math.round(perSecond * 10) / 10);
export const formatAge = (age: number): string => (age < 1000 ? '<1s' : ms(Math.round(age)));
export const formatSpan = (span: number): string => ms(Math.max(Math.round(span), 1000), { long: true });
export const formatLatency = (latency: number): string => `${Number(latency.toPrecision(3))} ms`;

export function formatBytes(count: number): string {
  return bytes.format(count, { decimalPlaces: 1, unitSeparator: ' ' }) ?? String(count);
}

/** In local time, and in the order of ISO 8601. */
export function formatTime(time: number): string {
  return new Date(time).toLocaleString('sv');
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

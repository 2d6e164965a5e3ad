import type { VNode } from 'preact';
import { formatAge, formatCount, formatRate, formatShort } from '../format.js';
import { type Point, WINDOW_MS } from '../history.js';
import type { Snapshot } from '../snapshot.js';
import { Card } from './basics.js';

/** The time axis grows through these as the page goes on watching. */
const SPANS_MS = [30_000, 60_000, 120_000, WINDOW_MS];
const SIZE = 1000;

interface Line {
  readonly name: string;
  readonly points: readonly Point[];
}

interface Props {
  readonly title: string;
  readonly lines: readonly Line[];
  readonly now: number;
  readonly format: (value: number) => string;
}

export function Chart({ title, lines, now, format }: Props): VNode {
  const points = lines.flatMap((line) => line.points);
  const span = SPANS_MS.find((length) => points.every(([time]) => now - time <= length)) ?? WINDOW_MS;
  const top = roundUp(Math.max(...points.map(([, value]) => value), 0));
  const x = (time: number): number => SIZE * (1 - (now - time) / span);
  const trace = (line: Line): string =>
    line.points.map(([time, value]) => `${x(time)},${SIZE * (1 - value / top)}`).join(' ');
  const legend = (
    <ul class="legend">
      {lines.map(({ name, points }, i) => (
        <li class={`series-${i}`}>
          {name} <b>{points.length === 0 ? '–' : format(points[points.length - 1][1])}</b>
        </li>
      ))}
    </ul>
  );
  return (
    <Card title={title} aside={legend}>
      <div class="chart" aria-hidden="true">
        <div class="y-axis">
          {[top, top / 2, 0].map((value) => (
            <span>{formatShort(value)}</span>
          ))}
        </div>
        <svg viewBox={`0 0 ${SIZE} ${SIZE}`} preserveAspectRatio="none">
          <path class="grid" d={[0, SIZE / 2, SIZE].map((y) => `M0 ${y}H${SIZE}`).join('')} />
          {lines.map(
            (line, i) =>
              line.points.length > 0 && (
                <g class={`series-${i}`}>
                  <path class="area" d={`M${x(line.points[0][0])},${SIZE} ${trace(line)}V${SIZE}Z`} />
                  <path class="line" d={`M${trace(line)}h0`} />
                </g>
              ),
          )}
        </svg>
        <div class="x-axis">
          <span>{formatAge(span)} ago</span>
          <span>now</span>
        </div>
      </div>
    </Card>
  );
}

/** The rates and depth of one backlog, or of all. */
export function TrafficCharts({ snapshot: { history, time }, of }: { snapshot: Snapshot; of: string }): VNode {
  const dead = history.rates(of, 'deadLettered');
  const rates = [
    { name: 'In', points: history.rates(of, 'enqueued') },
    { name: 'Acknowledged', points: history.rates(of, 'acknowledged') },
    ...(dead.some(([, rate]) => rate > 0) ? [{ name: 'Dead', points: dead }] : []),
  ];
  const depth = [{ name: 'Messages', points: history.levels(of, 'depth') }];
  return (
    <div class="pair">
      <Chart title="Messages a second" lines={rates} now={time} format={formatRate} />
      <Chart title="Depth" lines={depth} now={time} format={formatCount} />
    </div>
  );
}

/** To a number whose half is round as well. */
function roundUp(value: number): number {
  if (value === 0) return 2;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

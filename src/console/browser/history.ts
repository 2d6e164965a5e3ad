export const WINDOW_MS = 5 * 60_000;
/** Rates are averages over at least this long, once the page has watched so long. */
const RATE_MS = 15_000;

/** What is followed of a backlog, or of all together. */
export interface Reading {
  readonly depth: number;
  readonly enqueued: number;
  readonly acknowledged: number;
  readonly deadLettered: number;
}

const FIELDS = ['depth', 'enqueued', 'acknowledged', 'deadLettered'] as const;
type Field = (typeof FIELDS)[number];

export type Point = readonly [time: number, value: number];

/** How a backlog has moved of late. Rates are per second. */
export interface Movement {
  readonly enqueued: number;
  readonly acknowledged: number;
}

interface Sample {
  readonly time: number;
  /** By column, then field. NaN where a backlog was not there. An object for each would not do for 10,000 queues. */
  readonly values: Float64Array;
}

/** The last minutes of readings. It lives in the page, so the server does nothing while nobody looks. */
export class History {
  readonly #columns: Map<string, number> = new Map();
  #samples: Sample[] = [];

  add(time: number, readings: readonly (readonly [key: string, Reading])[]): void {
    // The clock of a server that has restarted begins again.
    this.#samples = this.#samples.filter((sample) => sample.time < time && sample.time >= time - WINDOW_MS);
    for (const [key] of readings) if (!this.#columns.has(key)) this.#columns.set(key, this.#columns.size);
    const values = new Float64Array(this.#columns.size * FIELDS.length).fill(NaN);
    for (const [key, reading] of readings) {
      for (const field of FIELDS) values[this.#indexOf(key, field)] = reading[field];
    }
    this.#samples.push({ time, values });
  }

  levels(key: string, field: Field): Point[] {
    const index = this.#indexOf(key, field);
    const points = this.#samples.map(({ time, values }): Point => [time, values[index]]);
    return points.filter(([, value]) => value >= 0);
  }

  /** Undefined until there are two readings. */
  movement(key: string): Movement | undefined {
    const samples = this.#samples;
    const acks = this.#indexOf(key, 'acknowledged');
    const last = samples.length - 1;
    let from = last;
    while (samples[last].time - samples[from].time < RATE_MS && samples[from - 1]?.values[acks] >= 0) from--;
    if (from === last) return undefined;
    const rate = (field: Field): number => {
      const pointOf = ({ time, values }: Sample): Point => [time, values[this.#indexOf(key, field)]];
      return perSecond(pointOf(samples[from]), pointOf(samples[last]));
    };
    return { enqueued: rate('enqueued'), acknowledged: rate('acknowledged') };
  }

  rates(key: string, field: Field): Point[] {
    const levels = this.levels(key, field);
    return levels.slice(1).map((point, i) => [point[0], perSecond(levels[i], point)]);
  }

  #indexOf(key: string, field: Field): number {
    return (this.#columns.get(key) ?? NaN) * FIELDS.length + FIELDS.indexOf(field);
  }
}

/** A counter falls when a subscription is deleted. */
function perSecond([then, before]: Point, [now, after]: Point): number {
  return (1000 * Math.max(after - before, 0)) / (now - then);
}

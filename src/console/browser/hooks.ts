import { useEffect, useRef, useState } from 'preact/hooks';
import type { Overview } from '../wire.js';
import { type Query, SILENCE, ask, encode } from './client.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';

const MIN_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 5000;
/** A pause is this many times as long as the last answer took, so that a large store is not kept busy with being watched. */
const PAUSE_FACTOR = 8;
/** The page reports an outage after this long without an answer, or after three times as long as the last look took. */
const [MIN_PATIENCE_MS, MAX_PATIENCE_MS] = [3000, 9000];
/** A request on a dead connection would wait for minutes, so it is dropped and made again. */
const GIVE_UP_MS = 15_000;

/** The last answer, and why there is no newer one. */
export interface Loaded<Value> {
  readonly value?: Value;
  readonly error?: string;
}

const clamp = (value: number, min: number, max: number): number => Math.min(Math.max(value, min), max);

/** Looks at the store again and again while the page can be seen, and at once when `revision` changes. */
export function useSnapshot(revision: number): Loaded<Snapshot> {
  const [loaded, setLoaded] = useState<Loaded<Snapshot>>({});
  useEffect(() => {
    let timer: number | undefined;
    let isCurrent = true;
    let took = 0;
    const fail = (error: string): void => void (isCurrent && setLoaded(({ value }) => ({ value, error })));
    const look = async (): Promise<void> => {
      const start = performance.now();
      const alarm = setTimeout(() => fail(SILENCE), clamp(3 * took, MIN_PATIENCE_MS, MAX_PATIENCE_MS));
      try {
        const overview = document.hidden
          ? undefined
          : await ask<Overview>('overview', {}, 'GET', AbortSignal.timeout(GIVE_UP_MS));
        if (isCurrent && overview) setLoaded(({ value }) => ({ value: takeSnapshot(overview, value) }));
      } catch (error) {
        fail((error as Error).message);
      }
      clearTimeout(alarm);
      took = performance.now() - start;
      if (isCurrent) timer = setTimeout(() => void look(), clamp(PAUSE_FACTOR * took, MIN_PAUSE_MS, MAX_PAUSE_MS));
    };
    void look();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [revision]);
  return loaded;
}

/**
 * Asks once, and again when the query or `revision` changes. Until a query is answered it has no value and no error.
 * It also asks again when `version` changes. However often that happens, one request runs at a time and a pause follows
 * it, because the answer may take a long scan.
 */
export function useAnswer<Value>(endpoint: string, query: Query, revision: number, version?: string): Loaded<Value> {
  const question = `${endpoint}?${encode(query)}`;
  const [answer, setAnswer] = useState<Loaded<Value> & { question?: string }>({});
  const [round, setRound] = useState(0);
  const [answered, setAnswered] = useState<{ version?: string } | undefined>(undefined);
  const latest = useRef(version);
  latest.current = version;
  useEffect(() => {
    let isCurrent = true;
    let timer: number | undefined;
    const [start, asked] = [performance.now(), latest.current];
    const finish = (loaded: Loaded<Value>): void => {
      if (!isCurrent) return;
      setAnswer({ question, ...loaded });
      timer = setTimeout(() => setAnswered({ version: asked }), PAUSE_FACTOR * (performance.now() - start));
    };
    setAnswered(undefined);
    ask<Value>(endpoint, query).then(
      (value) => finish({ value }),
      ({ message }: Error) => finish({ error: message }),
    );
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [question, revision, round]);
  const isOutdated = answered !== undefined && answered.version !== version;
  useEffect(() => void (isOutdated && setRound((count) => count + 1)), [isOutdated]);
  return answer.question === question ? answer : {};
}

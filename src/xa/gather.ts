import { setImmediate } from 'node:timers';

let gathered: (() => void)[] = [];

/**
 * Calls `resume` once the event loop has read all the replies that are waiting. Their transactions then take each next
 * step together, while its code is in the processor's cache, and a listener fills all their slots with one poll. On
 * cores that are shared with the database, that was measured at a tenth more transactions. Requires: it does not throw.
 */
export function gather(resume: () => void): void {
  if (gathered.push(resume) === 1) setImmediate(resumeAll);
}

function resumeAll(): void {
  const all = gathered;
  gathered = [];
  for (const resume of all) resume();
}

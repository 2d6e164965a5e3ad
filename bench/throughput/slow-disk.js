import fs from 'node:fs';

/**
 * Makes every sync in this process take `delay` ms longer: one on the thread pool answers late, and one on the main
 * thread blocks. Returns a live count of the `blocking` ones.
 */
export function slowDownSyncs(delay) {
  const syncs = { blocking: 0 };
  const neverSet = new Int32Array(new SharedArrayBuffer(4));
  for (const name of ['fdatasync', 'fsync']) {
    const [sync, syncNow] = [fs[name], fs[`${name}Sync`]];
    fs[name] = (fd, done) => sync(fd, (error) => callAt(performance.now() + delay, () => done(error)));
    fs[`${name}Sync`] = (fd) => {
      syncs.blocking++;
      syncNow(fd);
      Atomics.wait(neverSet, 0, 0, delay);
    };
  }
  return syncs;
}

/** A timer counts whole milliseconds, and may fire up to one early. */
function callAt(time, callback) {
  if (performance.now() >= time) callback();
  else setTimeout(callAt, time - performance.now(), time, callback);
}

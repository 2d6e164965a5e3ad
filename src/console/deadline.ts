import { SpoolError } from '../model/errors.js';

/** Stops waiting for `work`, which goes on, and rejects with TIMEOUT. */
export async function within<T>(ms: number, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const message = `The store has not answered in ${ms / 1000} s. Its disk may have stalled, or the way to it.`;
    timer = setTimeout(() => reject(new SpoolError('TIMEOUT', message)), ms).unref();
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}

// Who gets a topic's message is a set of subscription ids. It is stored as varints: for each run, the gap before it
// and its length.

export function encodeAudience(ascendingIds: readonly number[]): Uint8Array {
  const bytes: number[] = [];
  const putVarint = (value: number): void => {
    for (; value >= 0x80; value >>>= 7) bytes.push((value & 0x7f) | 0x80);
    bytes.push(value);
  };
  for (let i = 0, previous = 0; i < ascendingIds.length;) {
    const first = ascendingIds[i];
    let length = 0;
    while (ascendingIds[i] === first + length) [i, length] = [i + 1, length + 1];
    putVarint(first - previous);
    putVarint(length);
    previous = first + length;
  }
  return Uint8Array.from(bytes);
}

/** As half-open ranges of ids. */
export function decodeAudience(buffer: Buffer, start: number, end: number): number[] {
  const bounds: number[] = [];
  for (let i = start, bound = 0, scale = 1; i < end; i++) {
    bound += (buffer[i] & 0x7f) * scale;
    scale = buffer[i] < 0x80 ? 1 : scale * 0x80;
    if (scale === 1) bounds.push(bound);
  }
  return bounds;
}

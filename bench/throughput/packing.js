import { pack, unpack } from 'msgpackr';

/** How a peer that stores one value per message turns a message into that value, and has one checked. */
export function packing(traffic) {
  if (!traffic.hasProperties) return { encode: ({ body }) => body, check: (value) => traffic.check(value) };
  return {
    encode: ({ body, options }) => pack([body, options.properties]),
    check(value) {
      const [body, properties] = unpack(value);
      traffic.check(body, properties);
    },
  };
}

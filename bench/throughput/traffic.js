import assert from 'node:assert/strict';

/** A message's number among the distinct ones is its first character, from '#' on. */
const FIRST_TAG = 35;
const COMPARE_EVERY = 61;

/** `text` says that the entrant takes no bytes, and gets as many ASCII characters. */
function plain(bytes, isText = false) {
  return (tag, { text }) => {
    const body = String.fromCharCode(FIRST_TAG + tag).padEnd(bytes, `message-${tag}-`);
    return { body: isText || text ? body : Buffer.from(body), options: undefined };
  };
}

function order(tag) {
  const body = {
    tag,
    id: `order-${100_000 + tag}`,
    customer: { id: 7000 + tag, name: 'Example Trading Ltd', country: 'NZ' },
    lines: [1, 2, 3].map((line) => ({ sku: `SKU-${tag}-${line}`, quantity: line, price: 19.99 * line })),
    paid: tag % 2 === 0,
  };
  return { body, options: { properties: { tag, region: 'south', express: tag % 3 === 0 } } };
}

export const BODIES = {
  '64B': { title: '64 B', bytes: 64, make: plain(64) },
  '256B': { title: '256 B', bytes: 256, make: plain(256) },
  '4KiB': { title: '4 KiB', bytes: 4096, make: plain(4096) },
  '1MiB': { title: '1 MiB', bytes: 2 ** 20, make: plain(2 ** 20), distinct: 5 },
  text: { title: '256 characters', bytes: 256, make: plain(256, true) },
  object: { title: 'object with properties', bytes: 256, make: order, hasProperties: true },
};

/**
 * Hands out messages that were made beforehand, and checks those that come back. Each is counted by its tag and has
 * its length or a property checked, and one in 61 is compared whole, which keeps the check out of the figures.
 */
export class Traffic {
  sent = 0;
  received = 0;
  hasProperties;
  isBytes;
  #messages;
  #receivedByTag;
  #nextTag = 0;

  constructor(body, { text = false } = {}) {
    const { make, distinct = 53, hasProperties = false } = BODIES[body];
    this.#messages = Array.from({ length: distinct }, (_, tag) => make(tag, { text }));
    this.#receivedByTag = new Uint32Array(distinct);
    this.hasProperties = hasProperties;
    this.isBytes = Buffer.isBuffer(this.#messages[0].body);
  }

  /** The next `{ body, options }` to send. */
  next() {
    const message = this.#messages[this.#nextTag];
    if (++this.#nextTag === this.#messages.length) this.#nextTag = 0;
    this.sent++;
    return message;
  }

  /** The next `count` messages, each passed through `encode`. */
  take(count, encode) {
    const encoded = new Array(count);
    for (let index = 0; index < count; index++) encoded[index] = encode(this.next());
    return encoded;
  }

  check(body, properties) {
    const { length } = body;
    const tag = this.hasProperties ? body.tag : (this.isBytes ? body[0] : body.charCodeAt(0)) - FIRST_TAG;
    const expected = this.#messages[tag];
    if (expected === undefined || (this.hasProperties ? properties.tag !== tag : length !== expected.body.length)) {
      assert.fail('A message came back that was never sent.');
    }
    this.#receivedByTag[tag]++;
    if (this.received++ % COMPARE_EVERY !== 0) return;
    if (this.isBytes) return assert.ok(expected.body.compare(body, 0, length) === 0, 'A body came back changed.');
    assert.deepEqual(body, expected.body);
    if (this.hasProperties) assert.deepEqual({ ...properties }, expected.options.properties);
  }

  /** Throws unless the first `count` messages, and no others, have come back. */
  expectReceived(count) {
    const distinct = this.#messages.length;
    const expected = this.#receivedByTag.map((_, tag) => Math.floor(count / distinct) + (tag < count % distinct));
    assert.deepEqual(this.#receivedByTag, expected, `${count} messages should have come back, each once.`);
  }
}

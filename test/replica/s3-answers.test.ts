import { once } from 'node:events';
import { type ServerResponse, createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { nodeClock } from '../../src/platform/node-clock.js';
import { BucketClient } from '../../src/replica/bucket/bucket-client.js';
import { openS3Bucket } from '../../src/replica/bucket/s3-bucket.js';
import { useEndpoint } from '../support/s3.js';
import { rejectsWith } from '../support/temp.js';

const URL = 's3://bucket/orders';

type Answer = (response: ServerResponse) => void;

const stored: Answer = (response) => response.writeHead(200, { ETag: '"1"' }).end();

/** A client of a server that gives these answers in turn, and then repeats the last. */
async function clientOf(...answers: Answer[]): Promise<BucketClient> {
  const server = createServer((request, response) => {
    const answer = answers.length > 1 ? answers.shift()! : answers[0];
    request.resume().on('end', () => answer(response));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  useEndpoint(endpoint);
  const bucket = await openS3Bucket({ url: URL, endpoint });
  onTestFinished(() => {
    bucket.close();
    server.close();
  });
  return new BucketClient(bucket, URL, nodeClock);
}

test.each([
  ['an empty 200', 200, {}, ''],
  ['an empty 204', 204, {}, ''],
  ['a 202 with an ETag', 202, { ETag: '"1"' }, ''],
  ['a page', 200, { 'Content-Type': 'text/html' }, '<html>Down for maintenance</html>'],
  ['a page without a type', 200, {}, 'OK'],
  ['a page with its own ETag', 200, { ETag: 'W/"2-a"', 'Content-Length': 2 }, 'OK'],
])('%s from a proxy does not pass for a stored object', async (_, status, headers, page) => {
  const client = await clientOf((response) => response.writeHead(status, headers).end(page));
  await rejectsWith(client.create('log/1', Buffer.of(1)), 'IO_FAILED', 'not from S3');
});

test('an empty answer with an ETag confirms a write, whatever its content type', async () => {
  const headers = { ETag: '"1"', 'Content-Type': 'text/html', 'Content-Length': 0 };
  const client = await clientOf((response) => response.writeHead(200, headers).end());
  expect(await client.create('log/1', Buffer.of(1))).toBe(true);
});

test("a caller that waits out failures writes again after a proxy's empty answer", async () => {
  const client = await clientOf((response) => response.end(), stored);
  const failures: Error[] = [];
  expect(await client.create('log/1', Buffer.of(1), { onFailure: (error) => failures.push(error) > 0 })).toBe(true);
  expect(failures).toHaveLength(1);
});

test('a request that is refused because the clock is wrong is signed again', async () => {
  const skewed: Answer = (response) =>
    response
      .writeHead(403, { Date: new Date(Date.now() + 3_600_000).toUTCString() })
      .end('<Error><Code>RequestTimeTooSkewed</Code></Error>');
  const client = await clientOf(skewed, stored);
  expect(await client.create('log/1', Buffer.of(1))).toBe(true);
});

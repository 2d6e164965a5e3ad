import type * as S3 from '@aws-sdk/client-s3';
import { SpoolError } from '../../model/errors.js';
import {
  type Bucket,
  type BucketAddress,
  BucketError,
  type BucketFault,
  type ListPage,
  type ListQuery,
} from '../../platform/bucket.js';

type Sdk = typeof S3;

/** The fields that the SDK's errors may have. */
interface SdkError {
  readonly name?: string;
  readonly code?: string;
  readonly $metadata?: { readonly httpStatusCode?: number };
}

interface HttpResponse {
  readonly statusCode: number;
  readonly headers: Partial<Record<string, string>>;
}

/** S3 sends these with status 400 or 403. */
const FAULT_BY_NAME: ReadonlyMap<string | undefined, BucketFault> = new Map([
  ['RequestTimeout', 'busy'],
  ['IncompleteBody', 'busy'],
  ['BadDigest', 'busy'],
  ['XAmzContentSHA256Mismatch', 'busy'],
  // The SDK corrects its clock by this answer, so the next attempt succeeds.
  ['RequestTimeTooSkewed', 'busy'],
  ['ExpiredToken', 'denied'],
  ['InvalidToken', 'denied'],
]);

export async function openS3Bucket({ url, endpoint }: BucketAddress): Promise<Bucket> {
  const sdk = await import('@aws-sdk/client-s3').catch((cause: unknown) => {
    const message = 'A replica needs the package @aws-sdk/client-s3. Run: npm install @aws-sdk/client-s3';
    throw new SpoolError('UNSUPPORTED', message, { cause });
  });
  const config: S3.S3ClientConfig = {
    endpoint,
    forcePathStyle: Boolean(endpoint ?? (process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL)),
    followRegionRedirects: true,
    // The caller retries, because it must know when a request may have taken effect.
    maxAttempts: 1,
    // Waiting for "100 Continue" would cost each large write a round trip.
    expectContinueHeader: false,
    // The signature covers what is sent, and every object has a checksum of its own.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
  };
  // The SDK demands a region even from a service that has none. AWS redirects a request to the right one.
  const region = await new sdk.S3Client(config).config.region().catch(() => 'us-east-1');
  const [name, ...path] = url.slice('s3://'.length).split('/');
  return new S3Bucket(sdk, new sdk.S3Client({ ...config, region }), name, path.map((part) => `${part}/`).join(''));
}

class S3Bucket implements Bucket {
  readonly #sdk: Sdk;
  readonly #client: S3.S3Client;
  readonly #name: string;
  readonly #prefix: string;

  constructor(sdk: Sdk, client: S3.S3Client, name: string, prefix: string) {
    this.#sdk = sdk;
    this.#client = client;
    this.#name = name;
    this.#prefix = prefix;
  }

  async create(key: string, bytes: Buffer, abortSignal: AbortSignal): Promise<boolean> {
    const input = { Bucket: this.#name, Key: this.#prefix + key, Body: bytes, IfNoneMatch: '*' };
    const command = new this.#sdk.PutObjectCommand(input);
    command.middlewareStack.add((next) => async (args) => {
      const result = await next(args);
      if (!confirmsWrite(result.response as HttpResponse))
        throw new BucketError('rejected', 'the answer is not from S3');
      return result;
    });
    try {
      await this.#client.send(command, { abortSignal });
      return true;
    } catch (error) {
      if ((error as SdkError).$metadata?.httpStatusCode === 412) return false;
      throw error instanceof BucketError ? error : toBucketError(error as SdkError);
    }
  }

  async read(
    key: string,
    length: number | undefined,
    abortSignal: AbortSignal,
    into?: Buffer,
  ): Promise<Buffer | undefined> {
    const range = length === undefined ? undefined : `bytes=0-${length - 1}`;
    const input = { Bucket: this.#name, Key: this.#prefix + key, Range: range };
    try {
      const { Body } = await this.#client.send(new this.#sdk.GetObjectCommand(input), { abortSignal });
      return await readBody(Body as AsyncIterable<Buffer>, into ?? Buffer.alloc(0), abortSignal);
    } catch (error) {
      const { name, $metadata } = error as SdkError;
      if ($metadata?.httpStatusCode === 404 && name !== 'NoSuchBucket') return undefined;
      // No range fits an empty object.
      if ($metadata?.httpStatusCode === 416) return Buffer.alloc(0);
      throw toBucketError(error as SdkError);
    }
  }

  async list({ prefix, after, token }: ListQuery, abortSignal: AbortSignal): Promise<ListPage> {
    const command = new this.#sdk.ListObjectsV2Command({
      Bucket: this.#name,
      Prefix: this.#prefix + prefix,
      StartAfter: after === undefined || token !== undefined ? undefined : this.#prefix + after,
      ContinuationToken: token,
    });
    const page = await this.#client.send(command, { abortSignal }).catch(throwBucketError);
    // A proxy's own page would otherwise pass for an empty listing.
    if (page.IsTruncated === undefined || (page.IsTruncated && !page.NextContinuationToken)) {
      throw new BucketError('rejected', 'the answer is not an S3 listing');
    }
    return {
      objects: (page.Contents ?? []).map(({ Key = '', Size = 0 }) => ({
        key: Key.slice(this.#prefix.length),
        bytes: Size,
      })),
      next: page.IsTruncated ? page.NextContinuationToken : undefined,
    };
  }

  async delete(keys: readonly string[], abortSignal: AbortSignal): Promise<void> {
    const command = new this.#sdk.DeleteObjectsCommand({
      Bucket: this.#name,
      Delete: { Objects: keys.map((key) => ({ Key: this.#prefix + key })), Quiet: true },
    });
    const { Errors = [] } = await this.#client.send(command, { abortSignal }).catch(throwBucketError);
    const failure = Errors.find(({ Code }) => Code !== 'NoSuchKey');
    if (failure !== undefined)
      throw new BucketError(failure.Code === 'AccessDenied' ? 'denied' : 'busy', `${failure.Code}`);
  }

  close(): void {
    this.#client.destroy();
  }
}

/** S3 answers with status 200, an ETag and no body. Any other success comes from a proxy, which has stored nothing. */
function confirmsWrite({ statusCode, headers }: HttpResponse): boolean {
  return statusCode === 200 && Boolean(headers.etag) && Number(headers['content-length'] ?? 0) === 0;
}

export async function readBody(body: AsyncIterable<Buffer>, into: Buffer, signal: AbortSignal): Promise<Buffer> {
  const overflow: Buffer[] = [];
  let length = 0;
  for await (const part of body) {
    // The next attempt may be filling the same buffer.
    signal.throwIfAborted();
    const copied = part.copy(into, length);
    length += copied;
    if (copied < part.length) overflow.push(part.subarray(copied));
  }
  return overflow.length === 0 ? into.subarray(0, length) : Buffer.concat([into, ...overflow]);
}

function throwBucketError(error: SdkError): never {
  throw toBucketError(error);
}

/** Keeps only the name and the status. The rest of an SDK error can hold the access key and the signed request. */
function toBucketError({ name, code, $metadata }: SdkError): BucketError {
  if (name === 'CredentialsProviderError') return new BucketError('denied', 'the AWS SDK found no credentials');
  const status = $metadata?.httpStatusCode;
  if (status === undefined || status < 300) return new BucketError('unreachable', `no answer (${code ?? name})`);
  return new BucketError(FAULT_BY_NAME.get(name) ?? faultOf(status), `${name} (HTTP ${status})`);
}

function faultOf(status: number): BucketFault {
  if (status === 401 || status === 403) return 'denied';
  if (status === 404) return 'no-bucket';
  if (status === 501) return 'unsupported';
  // 409 says that another conditional write to the key was under way.
  return status >= 500 || status === 408 || status === 409 || status === 429 ? 'busy' : 'rejected';
}

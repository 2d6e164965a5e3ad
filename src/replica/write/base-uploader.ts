import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { positionAfter } from '../../journal/format/frame.js';
import { SEGMENT_HEADER_BYTES, type Segment, encodeSegmentHeader } from '../../journal/format/segment.js';
import { FrameReader } from '../../journal/read/frame-reader.js';
import { badFrame, openSegment } from '../../journal/read/scan.js';
import { ignore } from '../../model/errors.js';
import { closeAfter, readBytes, unlessMissing, withFile } from '../../platform/files.js';
import type { Platform } from '../../platform/platform.js';
import { TimeSlice } from '../../platform/time-slice.js';
import { indexName } from '../../store/index/index-file.js';
import type { Snapshot } from '../../store/snapshot.js';
import type { BucketClient } from '../bucket/bucket-client.js';
import { type BaseFile, type Chunk, type Manifest, baseKey, sizeOf } from '../format/manifest.js';
import { seal } from '../format/sealed-json.js';

/** A chunk of a segment ends with the frame that passes this size. */
const CHUNK_BYTES = 4 * 2 ** 20;
/** When a segment has grown, a last chunk below this size is replaced, so that the number of chunks stays small. */
const SMALL_CHUNK_BYTES = CHUNK_BYTES / 4;
const PARALLEL_UPLOADS = 4;

/** Uploads the objects of a base. It leaves out what the bucket has from the base before. */
export class BaseUploader {
  readonly #platform: Platform;
  readonly #directory: string;
  readonly #client: BucketClient;
  readonly #holder: string;
  #serial: number = 0;
  /** The files of the newest named base, and those uploaded since. No clean-up so far deletes their objects. */
  #reusable: Map<string, BaseFile> = new Map();
  readonly #uploads: Set<Promise<unknown>> = new Set();

  constructor(platform: Platform, directory: string, client: BucketClient, holder: string) {
    this.#platform = platform;
    this.#directory = directory;
    this.#client = client;
    this.#holder = holder;
  }

  /** Call it with each base that is named, before its clean-up. */
  follow({ files }: Manifest): void {
    this.#reusable = new Map(files.map((file) => [file.name, file]));
  }

  /** `isPresent` says whether the bucket still has a chunk. Resolves once it has all. Requires: one call at a time. */
  async upload(snapshot: Snapshot, storeId: string, isPresent: (chunk: Chunk) => boolean): Promise<[Manifest, Chunk]> {
    const files: BaseFile[] = [];
    try {
      for (const { segment, indexBytes } of snapshot.segments) {
        const salt = segment.salt.toString('hex');
        const reusable = (name: string): readonly Chunk[] => {
          const file = this.#reusable.get(name);
          return file?.salt === salt && file.chunks.every(isPresent) ? file.chunks : [];
        };
        const add = (name: string, chunks: readonly Chunk[]): void => {
          files.push({ name, salt, chunks });
          this.#reusable.set(name, files[files.length - 1]);
        };
        const index = indexName(segment);
        const indexChunks = indexBytes === 0 ? [] : await this.#uploadIndex(index, indexBytes, reusable(index));
        if (indexChunks.length > 0) add(index, indexChunks);
        add(segment.name, await this.#uploadSegment(segment, storeId, reusable(segment.name)));
      }
      const manifest = { files, checkpoint: await this.#put(snapshot.checkpoint) };
      const manifestChunk = await this.#put(seal(manifest));
      await Promise.all(this.#uploads);
      return [manifest, manifestChunk];
    } finally {
      this.#uploads.clear();
    }
  }

  /** An index that is damaged or missing here is rebuilt after a restore. */
  async #uploadIndex(name: string, indexBytes: number, uploaded: readonly Chunk[]): Promise<readonly Chunk[]> {
    if (sizeOf(uploaded) === indexBytes) return uploaded;
    const path = join(this.#directory, name);
    const bytes = unlessMissing(() => withFile(this.#platform.disk, path, (file) => readBytes(file, 0, indexBytes)));
    return bytes === undefined ? [] : [await this.#put(bytes)];
  }

  /** Checks every frame, because local damage must not replace the sound copy that the log objects have. */
  async #uploadSegment(segment: Segment, storeId: string, uploaded: readonly Chunk[]): Promise<readonly Chunk[]> {
    if (sizeOf(uploaded) === segment.size) return uploaded;
    const chunks = uploaded.filter(({ bytes }, i) => i < uploaded.length - 1 || bytes >= SMALL_CHUNK_BYTES);
    const path = join(this.#directory, segment.name);
    return closeAfter(openSegment(this.#platform.disk, path), async (file) => {
      const reader = new FrameReader(segment);
      const slice = new TimeSlice(this.#platform.clock);
      for (let start = sizeOf(chunks), position; start < segment.size; start = position) {
        const parts = start === 0 ? [encodeSegmentHeader(segment, storeId)] : [];
        position = Math.max(start, SEGMENT_HEADER_BYTES);
        while (position < segment.size && position - start < CHUNK_BYTES) {
          const frame = reader.read(file, position, segment.size);
          if (frame === undefined) throw badFrame(path, position);
          parts.push(Buffer.from(frame.buffer.subarray(frame.at, frame.end)));
          position = positionAfter(frame);
          if (slice.isOver()) await slice.next();
        }
        chunks.push(await this.#put(Buffer.concat(parts)));
      }
      return chunks;
    });
  }

  /** Resolves once the upload has begun. One that fails stays in the set, and so fails the base. */
  async #put(bytes: Buffer): Promise<Chunk> {
    const uploads = this.#uploads;
    while (uploads.size >= PARALLEL_UPLOADS) await Promise.race(uploads);
    const key = baseKey(this.#holder, ++this.#serial);
    // Nobody else writes this key, so if it exists, an earlier attempt has succeeded.
    const upload = this.#client.create(key, bytes);
    uploads.add(upload);
    upload.then(() => uploads.delete(upload), ignore);
    return { key, bytes: bytes.length, crc: crc32(bytes) };
  }
}

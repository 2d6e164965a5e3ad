import * as is from '../../store/format/schema.js';
import { kindOfFile } from '../../store/format/file-names.js';
import { BAD_CHECKSUM, DamagedObject } from './damage.js';
import { unseal } from './sealed-json.js';

export const BASE_PREFIX = 'base/';

/** One object, which holds a part of a file. */
export interface Chunk {
  readonly key: string;
  readonly bytes: number;
  readonly crc: number;
}

export interface BaseFile {
  readonly name: string;
  /** Of the segment, in hexadecimal. A name can be used again after a crash, but never with the same salt. */
  readonly salt: string;
  readonly chunks: readonly Chunk[];
}

/** Lists the objects of a base. */
export interface Manifest {
  /** Segments and indexes. The last file is the open segment. */
  readonly files: readonly BaseFile[];
  readonly checkpoint: Chunk;
}

export const isBaseKey: is.Shape = (key) => typeof key === 'string' && /^base\/[0-9a-f]{32}-\d+$/.test(key);

const CHUNK = is.fields({ key: isBaseKey, bytes: is.count, crc: is.uint32 });
/** A restore writes to these names, so no other name may pass. */
const isFileName: is.Shape = (name) => typeof name === 'string' && ['segment', 'index'].includes(kindOfFile(name));
const FILES = is.listOf(is.fields({ name: isFileName, salt: is.name, chunks: is.listOf(CHUNK) }));
const MANIFEST = is.fields({ files: (files) => FILES(files) && (files as unknown[]).length > 0, checkpoint: CHUNK });

/** A holder never uses a serial number twice, so a late request cannot touch a newer object. */
export function baseKey(holder: string, serial: number): string {
  return `${BASE_PREFIX}${holder}-${serial}`;
}

export function decodeManifest(bytes: Buffer, url: string, key: string): Manifest {
  const manifest = unseal<Manifest>(bytes, MANIFEST, `${url}/${key}`);
  if (manifest === undefined) throw new DamagedObject(url, key, BAD_CHECKSUM);
  return manifest;
}

export function chunksOf({ files, checkpoint }: Manifest): Chunk[] {
  return [...files.flatMap(({ chunks }) => chunks), checkpoint];
}

export function sizeOf(objects: readonly { readonly bytes: number }[]): number {
  return objects.reduce((sum, { bytes }) => sum + bytes, 0);
}

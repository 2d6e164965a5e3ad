// The build replaces this module with its values (scripts/embed-console.js), so that the package needs neither
// esbuild nor any file beside its code, and survives being bundled.

import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

/** Their code ends up in the page, and their licences ask to go with it. */
const LIBRARIES = ['preact/LICENSE', 'ms/license.md', 'bytes/LICENSE'];

const fromRoot = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));

function bundle(entry: string): string {
  const entryPoints = [fromRoot(`src/console/browser/${entry}`)];
  return buildSync({ entryPoints, bundle: true, minify: true, write: false, target: 'es2022' }).outputFiles[0].text;
}

const licences = LIBRARIES.map((path) => `/* ${path}\n${readFileSync(fromRoot(`node_modules/${path}`), 'utf8')}*/\n`);

// A browser hashes a script after it has turned CRLF into LF.
export const SCRIPT: string = (bundle('main.tsx') + licences.join('')).replaceAll('\r', '');
export const STYLE: string = bundle('style/index.css');

// Replaces the module that bundles the console's page with one that holds the result.

import { writeFileSync } from 'node:fs';

const module = new URL('../dist/console/assets.js', import.meta.url);
const values = Object.entries(await import(module));
writeFileSync(module, values.map(([name, text]) => `export const ${name} = ${JSON.stringify(text)};\n`).join(''));

import { createHash } from 'node:crypto';
import { SCRIPT, STYLE } from './assets.js';
import type { Reply } from './reply.js';

const ICON =
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16' fill='none' stroke='#3b6fe0' stroke-width='2'>" +
  "<circle cx='8' cy='8' r='7'/><circle cx='8' cy='8' r='2.5'/></svg>";

const hash = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** Nothing runs but the page's own script, and that cannot turn text into markup. */
const POLICY = [
  "default-src 'none'",
  `script-src ${hash(SCRIPT)}`,
  `style-src ${hash(STYLE)}`,
  "connect-src 'self'",
  'img-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
];

/** One document with no links to files, so it works under any path, with or without a final slash. */
export const PAGE: Reply = {
  type: 'text/html; charset=utf-8',
  headers: { 'content-security-policy': POLICY.join('; ') },
  body: `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>spoolmq</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${STYLE}</style>
<noscript>The console needs JavaScript. The command spoolmq stats shows the same counts.</noscript>
<div id="app"></div>
<script>${SCRIPT}</script>
</html>
`,
};

import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { launch } from './cli/run.js';
import { tempDirectory } from './support/temp.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const RUN_TIMEOUT_MS = 30_000;

const FENCE = /^( *)(`{3,})(\w*)(.*)\n([^]*?)^ *\2 *$/gm;
const LANGUAGES = { js: 'js', mjs: 'js', javascript: 'js', ts: 'ts', typescript: 'ts' };

interface Block {
  page: string;
  /** Of the opening fence. */
  line: number;
  language: 'js' | 'ts';
  runs: boolean;
  code: string;
}

function blocksOf(page: string, text: string): Block[] {
  return [...text.matchAll(FENCE)].flatMap(({ 1: indent, 3: tag, 4: rest, 5: code, index }) => {
    const language = LANGUAGES[tag.toLowerCase()];
    const line = text.slice(0, index).split('\n').length;
    const runs = !rest.split(' ').includes('no-run');
    return language ? [{ page, line, language, runs, code: code.replace(new RegExp(`^${indent}`, 'gm'), '') }] : [];
  });
}

const read = (page: string) => readFileSync(join(ROOT, page), 'utf8');
const manual = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
const pages = ['README.md', ...manual.map((name) => `docs/${name}`)];
const blocks = pages.flatMap((page) => blocksOf(page, read(page)));

/** Blocks that must be found at fault, so that a check which has gone blind is noticed. */
const [wrongJs, wrongTs] = blocksOf(
  'wrong',
  ['js', 'ts'].map((tag) => `  \`\`\`${tag}\n  import { queue } from 'spoolmq';\n  queue(5);\n  \`\`\`\n`).join(''),
);

let scratch: string;
const complaints = new Map<Block, string[]>();

function fileOf({ page, line }: Block, language: string): string {
  return join(scratch, 'app', `${page.replace('/', '-')}-${line}.m${language}`);
}

function typeCheck(group: Block[], options: ts.CompilerOptions) {
  for (const block of group) writeFileSync(fileOf(block, block.language), block.code);
  const program = ts.createProgram(
    group.map((block) => fileOf(block, block.language)),
    {
      target: ts.ScriptTarget.ES2022,
      module: ts.ModuleKind.NodeNext,
      lib: ['lib.es2023.d.ts', 'lib.esnext.disposable.d.ts'],
      types: ['node'],
      typeRoots: [join(ROOT, 'node_modules/@types')],
      strict: true,
      skipLibCheck: true,
      ...options,
    },
  );
  for (const block of group) {
    const source = program.getSourceFile(fileOf(block, block.language))!;
    const found = [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)];
    const describe = ({ start, messageText }: ts.Diagnostic) => {
      const line = block.line + 1 + source.getLineAndCharacterOfPosition(start ?? 0).line;
      return `${block.page}:${line}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`;
    };
    complaints.set(block, found.map(describe));
  }
}

function run(block: Block) {
  const file = fileOf(block, 'js');
  if (block.language === 'ts') {
    writeFileSync(file, ts.transpile(block.code, { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.ES2022 }));
  }
  const stdio = ['ignore', 'pipe', 'pipe'] as const;
  const options = { cwd: tempDirectory(), stdio: [...stdio], timeout: RUN_TIMEOUT_MS, killSignal: 'SIGKILL' as const };
  return launch(process.execPath, [file], options).done;
}

beforeAll(() => {
  // A block finds the built package by its name, and above that whatever else is installed here.
  scratch = mkdtempSync(join(tmpdir(), 'spoolmq-docs-'));
  mkdirSync(join(scratch, 'app/node_modules'), { recursive: true });
  symlinkSync(ROOT, join(scratch, 'app/node_modules/spoolmq'));
  symlinkSync(join(ROOT, 'node_modules'), join(scratch, 'node_modules'));

  const inLanguage = (wanted: string) => [wrongJs, wrongTs, ...blocks].filter(({ language }) => language === wanted);
  typeCheck(inLanguage('ts'), {});
  // Plain JavaScript has no way to annotate a parameter or a caught error.
  typeCheck(inLanguage('js'), {
    allowJs: true,
    checkJs: true,
    noImplicitAny: false,
    useUnknownInCatchVariables: false,
  });
});

afterAll(() => rmSync(scratch, { recursive: true, force: true }));

test.each([wrongJs, wrongTs])('a wrong $language block is caught by both checks', async (block) => {
  expect(complaints.get(block)).toEqual([expect.stringMatching(`^wrong:${block.line + 2}: .*'number'.*'string'`)]);
  expect(await run(block)).toMatchObject({ code: 1, stderr: expect.stringContaining('A queue name') });
});

describe.each(blocks.map((block) => [`${block.page}:${block.line}`, block] as const))('%s', (_, block) => {
  test('type-checks', () => expect(complaints.get(block)).toEqual([]));

  if (!block.runs) return;
  test('runs, and exits by itself', async () => {
    const { code, signal, stderr } = await run(block);
    expect({ code, signal }, stderr).toEqual({ code: 0, signal: null });
  });
});

function leadsSomewhere(page: string, link: string): boolean {
  const [path, anchor] = link.split('#');
  const target = path === '' ? page : join(dirname(page), path);
  if (!existsSync(join(ROOT, target))) return false;
  const slug = (heading: string) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .trim()
      .replaceAll(' ', '-');
  return anchor === undefined || (read(target).match(/^#+ .*/gm) ?? []).map(slug).includes(anchor);
}

test.each(pages)('every link of %s within the project leads somewhere', (page) => {
  const prose = read(page).replace(FENCE, '').replace(/`.*?`/g, '');
  const links = prose.match(/(?<=\]\()[^):]+(?=\))/g) ?? [];
  expect(links.filter((link) => !leadsSomewhere(page, link))).toEqual([]);
});

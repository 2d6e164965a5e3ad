import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { expect, test } from 'vitest';

test('a strict program that uses the public types compiles against the built declarations', () => {
  const file = fileURLToPath(new URL('fixtures/typed-program.ts', import.meta.url));
  const program = ts.createProgram([file], {
    target: ts.ScriptTarget.ES2022,
    module: ts.ModuleKind.NodeNext,
    lib: ['lib.es2022.d.ts', 'lib.esnext.disposable.d.ts'],
    types: ['node'],
    strict: true,
  });
  const ours = program.getSourceFiles().filter(({ fileName }) => !fileName.includes('/node_modules/'));
  expect(ours.map(({ fileName }) => fileName)).toContainEqual(expect.stringMatching(/dist\/index\.d\.ts$/));
  const complaints = ours.flatMap((source) => program.getSemanticDiagnostics(source));
  expect(ts.formatDiagnostics(complaints, ts.createCompilerHost({}))).toBe('');
});

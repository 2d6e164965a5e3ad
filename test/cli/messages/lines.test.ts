import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LineSplitter } from '../../../src/cli/messages/lines.js';

function split(input: Buffer, chunkBytes: number, splitter = new LineSplitter(Infinity)) {
  const lines: [number, string][] = [];
  for (let at = 0; at < input.length; at += chunkBytes) {
    for (const text of splitter.push(input.subarray(at, at + chunkBytes))) lines.push([splitter.line, text]);
  }
  for (const text of splitter.end()) lines.push([splitter.line, text]);
  return lines;
}

test('a BOM, CRLF, blank lines and a missing last newline, wherever the chunks end', () => {
  const input = Buffer.from('\uFEFFa\r\n\r\n \t\n  é😀 \r\nb\rc\n\uFEFF\uFFFD\nlast');
  for (let chunkBytes = 1; chunkBytes <= input.length; chunkBytes++) {
    expect(split(input, chunkBytes)).toEqual([
      [1, 'a'],
      [4, '  é😀 '],
      [5, 'b\rc'],
      [6, '\uFEFF\uFFFD'],
      [7, 'last'],
    ]);
  }
});

test('an input without any LF has its lines ended by CR', () => {
  expect(split(Buffer.from('a\r\rb\rc'), 2)).toEqual([
    [1, 'a'],
    [3, 'b'],
    [4, 'c'],
  ]);
  expect(split(Buffer.from('a\nb\rc'), 2)[1]).toEqual([2, 'b\rc']);
});

test('any lines come back as they were', () => {
  const line = fc.string({ unit: 'binary' }).map((text) => `<${text.replace(/[\r\n]/g, '')}>`);
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 50 }), (lines, chunkBytes) => {
    expect(split(Buffer.from(lines.join('\n')), chunkBytes).map(([, text]) => text)).toEqual(lines);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ['Latin-1', Buffer.from('a\n\ncafé\n', 'latin1'), 3],
  ['UTF-16', Buffer.from('\uFEFFa\n', 'utf16le'), 1],
])('%s is refused at its line', (_, input, line) => {
  const splitter = new LineSplitter(Infinity);
  expect(() => split(input, 100, splitter)).toThrow(/not valid UTF-8/);
  expect(splitter.line).toBe(line);
});

test('a line past the limit is refused before its end has come', () => {
  const splitter = new LineSplitter(10);
  expect([...splitter.push(Buffer.from('a\n0123456789'))]).toEqual(['a']);
  expect(() => [...splitter.push(Buffer.from('0'))]).toThrow(/longer than 10 bytes/);
  expect(splitter.line).toBe(2);
});

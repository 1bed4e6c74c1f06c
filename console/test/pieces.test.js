import MarkdownIt from 'markdown-it';
import { expect, test } from 'vitest';

import { Pieces } from '../src/text/pieces.ts';

const lines = (count, line) => Array.from({ length: count }, (_, n) => `${line(n)}\n`).join('');
const html = (source) => new MarkdownIt().render(source);
const sources = (pieces) => pieces.map(({ source }) => source);
const cut = (text) => sources(new Pieces().of(text));

const BLOCKS = [
  '# Heading\n\nSome *text*.\n\n',
  '- loose\n\n- list\n\n  with more\n\nAfter.\n\n',
  '````md\n```\n\nstill code\n\n````\n\n',
  '1. ```sh\n   a\n\n   b\n   ```\n\n```inline``` is no fence\n\n',
  '| a | b |\r\n| - | - |\r\n| 1 | 2 |\r\n\r\n',
];
const TEXTS = {
  prose: BLOCKS.join('').repeat(150),
  code: `\`\`\`rust\n${lines(3000, (n) => (n % 3 ? `# line *${n}*` : ''))}\`\`\`\n`,
  table: `| n |\n| - |\n${lines(3000, (n) => `| row ${n} |`)}`,
  line: 'word '.repeat(19_000),
  emoji: `a${'😀'.repeat(40_000)}`,
};

test.each(Object.keys(TEXTS))('%s is cut into small pieces, however it arrives', (name) => {
  const text = TEXTS[name];
  const whole = cut(text);
  for (const stride of [7, 997]) {
    const pieces = new Pieces();
    for (let end = 0; end < text.length; end += stride) pieces.of(text.slice(0, end));
    expect(sources(pieces.of(text))).toEqual(whole);
  }
  expect(whole.length).toBeGreaterThan(1);
  expect(whole.every((piece) => piece.length <= 41_000 && piece.isWellFormed())).toBe(true);
});

test('ordinary Markdown looks the same in pieces as whole', () => {
  expect(cut(TEXTS.prose).map(html).join('')).toBe(html(TEXTS.prose));
});

test.each([
  ['code', /<\/code><\/pre>\n<pre><code[^>]*>/g],
  ['table', /<\/tbody>\n<\/table>\n<table>[^]*?<tbody>\n/g],
])('%s that is cut goes on as what it was', (name, seam) => {
  expect(cut(TEXTS[name]).map(html).join('').replace(seam, '')).toBe(html(TEXTS[name]));
});

test.each(['line', 'emoji'])('a long %s loses nothing', (name) => {
  expect(cut(TEXTS[name]).join('')).toBe(TEXTS[name]);
});

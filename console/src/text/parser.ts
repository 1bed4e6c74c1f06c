// The Markdown that models write: CommonMark, with tables, task lists and TeX.

import MarkdownIt, { type StateBlock, type StateCore, type StateInline } from 'markdown-it';

/** A formula that is longer stays text, which also bounds the search for its end. */
const LONGEST_FORMULA = 4000;

// A definition of a link could be in another piece than its use, so both stay as they are written.
export const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).disable(
  'reference',
);
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
parser.inline.ruler.before('escape', 'math', inlineMath);
parser.block.ruler.before('table', 'math', blockMath, { alt: ['paragraph', 'blockquote', 'list'] });
parser.core.ruler.before('inline', 'tasks', tasks);
// At this point an escaped `<` is still a token of its own, so it stays text.
parser.core.ruler.after('inline', 'cell_breaks', cellBreaks);

const FORMULAS: [pattern: RegExp, type: string][] = [
  [/^\$\$([^$`]+)\$\$/, 'math_display'],
  // Prices and a shell's variables have dollars too: `$5 or $6`, `$HOME/$USER`.
  [/^\$(?![\s{(][A-Za-z_]{2}|\s)((?:\\.|[^$\\\n`])+)(?<![\s/:=])\$(?![\w{])/, 'math'],
  [/^\\\(((?:(?!\\\()[^])+?)\\\)/, 'math'],
  // Brackets round plain words, as in `\[1\]`, are only escaped.
  [/^\\\[(?=[^\]]*[\\^_=][^\]])((?:(?!\\\[)[^])+?)\\\]/, 'math_display'],
];

function inlineMath(state: StateInline, silent: boolean): boolean {
  const { src, pos, posMax } = state;
  if (src[pos] !== '$' && src[pos] !== '\\') return false;
  // As in `US$5`.
  if (src[pos] === '$' && /\w/.test(src[pos - 1] ?? '')) return false;
  const ahead = src.slice(pos, Math.min(posMax, pos + LONGEST_FORMULA));
  for (const [pattern, type] of FORMULAS) {
    const [whole, tex = ''] = pattern.exec(ahead) ?? [];
    if (!whole) continue;
    if (!silent) state.push(type, '', 0).content = tex;
    state.pos += whole.length;
    return true;
  }
  return false;
}

/** A formula on lines of its own, some of which could be taken for a list or a heading's rule. */
function blockMath(state: StateBlock, first: number, last: number, silent: boolean): boolean {
  const lineAt = (line: number) => state.getLines(line, line + 1, 0, false).trim();
  const at = (state.bMarks[first] ?? 0) + (state.tShift[first] ?? 0);
  const opening = state.src.slice(at, at + 2);
  if (opening !== '$$' && opening !== '\\[') return false;
  const closing = opening === '$$' ? '$$' : '\\]';
  let tex = state.src.slice(at + 2, state.eMarks[first]).trim();
  let line = first;
  while (!tex.includes(closing)) {
    if (++line >= last || state.isEmpty(line) || tex.length > LONGEST_FORMULA) return false;
    if (lineAt(line).startsWith('\\[')) return false;
    tex += `\n${lineAt(line)}`;
  }
  // One line is left to the rule for inline formulas.
  if (line === first || tex.indexOf(closing) !== tex.length - 2) return false;
  if (silent) return true;
  state.push('math_display', '', 0).content = tex.slice(0, -2);
  state.line = line + 1;
  return true;
}

/** Moves the `[x]` that begins an item to that item's `info`. */
function tasks({ tokens }: StateCore): void {
  for (const [index, item] of tokens.entries()) {
    const inline = tokens[index + 2];
    if (item.type !== 'list_item_open' || inline?.type !== 'inline') continue;
    const box = /^\[([ xX])\] +/.exec(inline.content);
    if (!box) continue;
    item.info = box[1] === ' ' ? 'to do' : 'done';
    inline.content = inline.content.slice(box[0].length);
  }
}

/** Makes a line break of each `<br>` in a table's cell, which has no other way to hold one. */
function cellBreaks({ tokens, Token }: StateCore): void {
  for (const [index, cell] of tokens.entries()) {
    const inline = tokens[index + 1];
    if ((cell.type !== 'td_open' && cell.type !== 'th_open') || !inline?.children) continue;
    inline.children = inline.children.flatMap((child) => {
      if (child.type !== 'text') return child;
      return child.content.split(/<br ?\/?>/i).flatMap((content, at) => {
        const text = Object.assign(new Token('text', '', 0), { content, level: child.level });
        return at === 0 ? text : [new Token('hardbreak', 'br', 0), text];
      });
    });
  }
}

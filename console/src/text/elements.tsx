// Markdown becomes elements from a fixed list, never HTML, so there is no markup to sanitise.

import type { Token } from 'markdown-it';
import { createElement, type ReactNode } from 'react';

import { CodeBlock, Coloured } from './Code.js';
import { Formula } from './Formula.js';
import { type Mark, type MarkedPiece, placed } from './marks.js';
import { parser } from './parser.js';
import { Plain } from './Plain.js';

/** A block that is inside no other, before it is put in its element. */
export interface Block {
  token: Token;
  children: ReactNode[];
}

export function blocksOf(piece: MarkedPiece): Block[] {
  const all = parser.parse(piece.source, {});
  for (const [inline, marks] of placed(piece, all)) inline.meta = { marks };
  const tokens = all.values();
  return Array.from(tokens, (token) => ({
    token,
    children: token.nesting === 0 ? [] : nested(tokens, 1),
  }));
}

export function elementOf({ token, children }: Block): ReactNode {
  return token.nesting === 0 ? leaf(token) : container(token, children);
}

export function languageOf({ info }: Token): string {
  return /^\s*([\w#+.-]{0,24})/.exec(info)?.[1] ?? '';
}

/** Past this, marks are dropped and their text is kept. The parser does not limit emphasis. */
const DEEPEST = 32;

/** Takes tokens up to the one that closes the current element. */
function nested(tokens: IterableIterator<Token>, depth = 0): ReactNode[] {
  const nodes = [];
  let flattened = 0;
  for (let next = tokens.next(); !next.done; next = tokens.next()) {
    const token = next.value;
    if (token.nesting === 0) nodes.push(leaf(token));
    else if (token.nesting < 0 && flattened === 0) break;
    else if (depth >= DEEPEST) flattened += token.nesting;
    else nodes.push(container(token, nested(tokens, depth + 1)));
  }
  return nodes;
}

function leaf(token: Token): ReactNode {
  switch (token.type) {
    case 'inline': {
      const { marks = [] } = (token.meta ?? {}) as { marks?: Mark[] };
      return [...nested((token.children ?? []).values()), ...marks.map(citation)];
    }
    case 'code_inline':
      return (
        <code>
          <Plain text={token.content} />
        </code>
      );
    case 'fence':
    case 'code_block': {
      const language = languageOf(token);
      return (
        <CodeBlock language={language} whole={() => token.content}>
          <Coloured code={token.content} language={language} />
        </CodeBlock>
      );
    }
    case 'math':
    case 'math_display':
      return <Formula tex={token.content} display={token.type === 'math_display'} />;
    case 'image':
      return link(token.attrGet('src'), `Image: ${token.content || 'no description'}`);
    case 'softbreak':
    case 'hardbreak':
      return <br />;
    case 'hr':
      return <hr />;
    default:
      return token.content;
  }
}

const BARE_TAGS = new Set('p em strong s blockquote ul li thead tbody tr'.split(' '));

function container(token: Token, children: ReactNode[]): ReactNode {
  const { tag } = token;
  if (tag === 'a') return link(token.attrGet('href'), children);
  if (tag === 'ol') return <ol start={Number(token.attrGet('start') ?? 1)}>{children}</ol>;
  if (tag === 'li' && (token.info === 'done' || token.info === 'to do')) {
    return (
      <li className="task">
        <input type="checkbox" checked={token.info === 'done'} aria-label={token.info} disabled />
        {children}
      </li>
    );
  }
  if (tag === 'th' || tag === 'td') {
    const className = /center|right/.exec(String(token.attrGet('style')))?.[0];
    return createElement(tag, { className }, children);
  }
  if (tag === 'table') {
    return (
      <div className="wide" tabIndex={0}>
        <table>{children}</table>
      </div>
    );
  }
  // The page's own headings come first.
  if (/^h\d$/.test(tag)) return createElement(`h${Math.min(6, Number(tag[1]) + 2)}`, {}, children);
  return BARE_TAGS.has(tag) && !token.hidden ? createElement(tag, {}, children) : children;
}

function citation({ label, title, url }: Mark): ReactNode {
  return (
    <span className="citation" title={title}>
      {link(url ?? '', label, title)}
    </span>
  );
}

/** A link to another site, or only its label if the target is anything else. */
export function link(target: string | number | null, label: ReactNode, title?: string): ReactNode {
  const href = String(target);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return label;
  return (
    <a href={href} title={title ?? href} target="_blank" rel="noopener noreferrer nofollow">
      {label}
    </a>
  );
}

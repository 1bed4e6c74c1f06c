// Markdown becomes elements from a fixed list, never HTML, so there is no markup to sanitise.

import MarkdownIt, { type Token } from 'markdown-it';
import { createElement, memo, type ReactNode, useRef } from 'react';

import { Copy } from '../parts/Copy.js';
import { Windowed } from '../parts/Windowed.js';
import { Pieces } from './pieces.js';
import { Plain } from './Plain.js';

const PIECES_A_PAGE = 12;

// A definition of a link could be in another piece than its use, so both stay as they are written.
const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).disable('reference');
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

/** While `growing`, each `text` must begin with the one before. */
export const Markdown = memo(function Markdown(props: { text: string; growing?: boolean }) {
  const cutter = useRef<Pieces>(undefined);
  cutter.current = props.growing ? (cutter.current ?? new Pieces()) : undefined;
  const pieces = (cutter.current ?? new Pieces()).of(props.text);
  return (
    <div className="markdown">
      <Windowed items={pieces} page={PIECES_A_PAGE} noun="part">
        {(source) => <Piece source={source} />}
      </Windowed>
    </div>
  );
});

const Piece = memo(function Piece({ source }: { source: string }) {
  return <>{nested(parser.parse(source, {}).values())}</>;
});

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
    case 'inline':
      return nested((token.children ?? []).values());
    case 'code_inline':
      return (
        <code>
          <Plain text={token.content} />
        </code>
      );
    case 'fence':
    case 'code_block':
      return (
        <div className="code">
          <pre>
            <Plain text={token.content} />
          </pre>
          <Copy text={token.content} label="Copy the code" />
        </div>
      );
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
  if (tag === 'th' || tag === 'td') {
    const className = /center|right/.exec(String(token.attrGet('style')))?.[0];
    return createElement(tag, { className }, children);
  }
  if (tag === 'table') {
    return (
      <div className="wide">
        <table>{children}</table>
      </div>
    );
  }
  // The page's own headings come first.
  if (/^h\d$/.test(tag)) return createElement(`h${Math.min(6, Number(tag[1]) + 2)}`, {}, children);
  return BARE_TAGS.has(tag) && !token.hidden ? createElement(tag, {}, children) : children;
}

function link(target: string | number | null, label: ReactNode): ReactNode {
  const href = String(target);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return label;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
      {label}
    </a>
  );
}

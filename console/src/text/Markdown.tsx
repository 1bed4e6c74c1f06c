// Draws Markdown piece by piece, and joins the blocks that the cuts went through.

import { Fragment, memo, type ReactNode, useRef } from 'react';

import { useWindow } from '../parts/Windowed.js';
import { CodeBlock, Coloured } from './Code.js';
import { type Block, blocksOf, elementOf, languageOf } from './elements.js';
import { type Mark, type MarkedPiece as Piece, withMarks } from './marks.js';
import { Pieces } from './pieces.js';

/** The first page of a text is always drawn, and so is its last until the reader moves on. */
const PIECES_A_PAGE = 24;
/** Colours cost an element a word, so they end after this many pieces of one block. */
const COLOURED_PIECES = 12;

interface Props {
  text: string;
  /** While it is, each `text` must begin with the one before. */
  growing?: boolean;
  marks?: readonly Mark[] | undefined;
}

export const Markdown = memo(function Markdown(props: Props) {
  const cutter = useRef<Pieces>(undefined);
  cutter.current = props.growing ? (cutter.current ?? new Pieces()) : undefined;
  const pieces = withMarks((cutter.current ?? new Pieces()).of(props.text), props.marks ?? []);
  const head = Math.min(PIECES_A_PAGE, pieces.length);
  const { start, end, earlier, later } = useWindow(pieces.length - head, PIECES_A_PAGE, 'part');
  const parts =
    start === 0
      ? groupsOf(pieces, 0, head + end)
      : [
          ...groupsOf(pieces, 0, head),
          <Fragment key="gap">{earlier}</Fragment>,
          ...groupsOf(pieces, head + start, head + end),
        ];
  return (
    <div className="markdown">
      {parts}
      {later}
    </div>
  );
});

/** The pieces in this range, with those that continue one another in one group. */
function groupsOf(pieces: Piece[], start: number, end: number): ReactNode[] {
  const groups = [];
  for (let from = start, to; from < end; from = to) {
    let [first, last] = [from, from + 1];
    while (pieces[first]?.continues) first--;
    while (pieces[last]?.continues) last++;
    to = Math.min(last, end);
    groups.push(
      <Group key={from} pieces={pieces.slice(first, last)} from={from - first} to={to - first} />,
    );
  }
  return groups;
}

const parsed = new WeakMap<Piece, Block[]>();

function blocksIn(piece: Piece | undefined): Block[] {
  if (!piece) return [];
  const blocks = parsed.get(piece) ?? blocksOf(piece);
  parsed.set(piece, blocks);
  return blocks;
}

interface GroupProps {
  pieces: Piece[];
  /** The range of them that is drawn. */
  from: number;
  to: number;
}

const Group = memo(
  function Group({ pieces, from, to }: GroupProps) {
    const nodes: ReactNode[] = [];
    for (let index = from; index < to; index++) {
      for (const [at, block] of blocksIn(pieces[index]).entries()) {
        if (at === 0 && index > from && isJoined(pieces, index)) continue;
        const isCut =
          (at === 0 && isJoined(pieces, index)) ||
          (block === blocksIn(pieces[index]).at(-1) && isJoined(pieces, index + 1));
        nodes.push(isCut ? joined(pieces, index, block, to) : elementOf(block));
      }
    }
    return <>{nodes}</>;
  },
  (old, now) =>
    old.from === now.from &&
    old.to === now.to &&
    old.pieces.length === now.pieces.length &&
    old.pieces.every(({ source, marks }, index) => {
      const other = now.pieces[index];
      return source === other?.source && JSON.stringify(marks) === JSON.stringify(other.marks);
    }),
);

/** Whether this piece's first block is the rest of the block before it. */
function isJoined(pieces: Piece[], index: number): boolean {
  if (index === 0 || index >= pieces.length) return false;
  const [before, after] = [blocksIn(pieces[index - 1]).at(-1), blocksIn(pieces[index])[0]];
  const kind = (block?: Block) => `${block?.token.type} ${block?.token.markup}`;
  const canJoin = after?.token.type === 'fence' || after?.token.nesting === 1;
  return canJoin && kind(before) === kind(after);
}

/** The parts of a block in the pieces before (`-1`) or after (`1`) its own, in their order. */
function partsBeside(
  pieces: Piece[],
  index: number,
  block: Block,
  way: 1 | -1,
  to = Infinity,
): Block[] {
  const parts = [];
  for (let at = index, part = block; at + way < to; at += way) {
    const isAtEdge = part === blocksIn(pieces[at]).at(way > 0 ? -1 : 0);
    if (!isAtEdge || !isJoined(pieces, way > 0 ? at + 1 : at)) break;
    part = blocksIn(pieces[at + way]).at(way > 0 ? 0 : -1) ?? part;
    parts.push(part);
  }
  return way > 0 ? parts : parts.reverse();
}

/** One element for a block and for the rest of it, as far as the piece `to`. */
function joined(pieces: Piece[], index: number, block: Block, to: number): ReactNode {
  const { token } = block;
  const parts = [block, ...partsBeside(pieces, index, block, 1, to)];
  const earlier = () => partsBeside(pieces, index, block, -1);
  if (token.type === 'fence') {
    const language = languageOf(token);
    const all = () => [...earlier(), block, ...partsBeside(pieces, index, block, 1)];
    return (
      <CodeBlock
        language={language}
        whole={() =>
          all()
            .map((part) => part.token.content)
            .join('')
        }
      >
        {parts.map((part, at) => (
          <Coloured
            key={at}
            code={part.token.content}
            language={at < COLOURED_PIECES ? language : ''}
          />
        ))}
      </CodeBlock>
    );
  }
  // Each part of a table begins with the same head.
  const children = parts.map((part, at) =>
    at > 0 && token.tag === 'table' ? part.children.slice(1) : part.children,
  );
  if (token.tag !== 'ol') return elementOf({ token, children });
  const hidden = earlier();
  const first = Number((hidden[0] ?? block).token.attrGet('start') ?? 1);
  return (
    <ol start={hidden.reduce((start, part) => start + part.children.length, first)}>{children}</ol>
  );
}

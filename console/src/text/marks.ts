// Marks, such as those of citations, go at the end of the paragraph, item or row that they are in.
// They are added after parsing, so that they cannot change what the Markdown means.

import type { Token } from 'markdown-it';

import type { Piece } from './pieces.js';

export interface Mark {
  /** The place in the text that it follows. */
  at: number;
  label: string;
  title: string;
  url: string | undefined;
}

export interface MarkedPiece extends Piece {
  /** With their places in `source`. */
  marks?: Mark[];
}

/** Gives each piece the marks that are in it. One with none keeps its identity. */
export function withMarks(pieces: Piece[], marks: readonly Mark[]): MarkedPiece[] {
  if (marks.length === 0) return pieces;
  return pieces.map((piece, index) => {
    const start = pieces[index - 1]?.end ?? -1;
    const own = marks.filter(({ at }) => at > start && at <= piece.end);
    const shift = piece.source.length - piece.end;
    return own.length > 0
      ? { ...piece, marks: own.map((mark) => ({ ...mark, at: mark.at + shift })) }
      : piece;
  });
}

/** The marks that follow each run of inline text, with no label twice. */
export function placed({ source, marks = [] }: MarkedPiece, tokens: Token[]): Map<Token, Mark[]> {
  const places = new Map<Token, Mark[]>();
  for (const mark of marks) {
    const line = source.slice(0, mark.at).trimEnd().split('\n').length - 1;
    const later = tokens.findIndex(({ map }) => map !== null && map[0] > line);
    const inline = tokens
      .slice(0, later < 0 ? undefined : later)
      .findLast(({ type }) => type === 'inline');
    const there = (inline && places.get(inline)) ?? [];
    if (inline && there.every(({ label }) => label !== mark.label))
      places.set(inline, [...there, mark]);
  }
  return places;
}

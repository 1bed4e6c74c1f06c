// The text of the latest response in the pieces that it came in, so that only new ones are parsed.

import type { StepItem } from '../transcript/types.js';
import type { RunEvent } from '../wire.js';
import { PartialJson } from './parser.js';

/** The newest link of a list. Without `callId` it is a piece of the answer. */
export interface Piece {
  readonly text: string;
  readonly callId?: string | undefined;
  readonly before?: Piece | undefined;
}

/** What the list up to a piece was read as. Only the latest reading keeps the parser. */
interface Reading {
  value: unknown;
  parser: PartialJson | undefined;
}

const readings = new WeakMap<Piece, Map<string | undefined, Reading>>();

/** The list after an event that added to a response. */
export function withPiece(before: Piece | undefined, event: RunEvent): Piece | undefined {
  if (event.type === 'text_delta') return { text: event.text, before };
  if (event.type !== 'tool_input_delta') return before;
  return { text: event.text, callId: event.call_id, before };
}

/** The list for a step that is being written, after the `output` that earlier steps left. */
export function piecesOf(step: StepItem, output: string): Piece {
  const text = (step.continues ? output : '') + step.text.slice(step.earlier?.text.length);
  return step.calls.reduce<Piece>(
    (before, { argsText = '', callId }) => ({ text: argsText, callId, before }),
    { text },
  );
}

/** The value of the answer's pieces, or of one call's. With `isWhole`, no piece will follow. */
export function valueOf(latest: Piece, callId: string | undefined, isWhole: boolean): unknown {
  const known = readings.get(latest) ?? new Map<string | undefined, Reading>();
  if (known.has(callId)) return known.get(callId)?.value;

  const unread: string[] = [];
  let earlier: Reading | undefined;
  for (let piece: Piece | undefined = latest; piece; piece = piece.before) {
    earlier = readings.get(piece)?.get(callId);
    if (earlier?.parser) break;
    if (piece.callId === callId) unread.push(piece.text);
  }
  const parser = earlier?.parser ?? new PartialJson();
  if (earlier) earlier.parser = undefined;
  for (const text of unread.reverse()) parser.push(text);
  if (isWhole) parser.end();
  readings.set(latest, known.set(callId, { value: parser.value, parser }));
  return parser.value;
}

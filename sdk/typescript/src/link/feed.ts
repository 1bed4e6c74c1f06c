import type { SessionEvent } from '../wire.js';

/** Which events of which run. */
export interface RunCursor {
  of: 'run';
  id: string;
  after: number;
  deltas: boolean;
}

/** Which events of which session. Only the server can read `after`. */
export interface SessionCursor {
  of: 'session';
  id: string;
  after: string | undefined;
  deltas: boolean;
}

export type Cursor = RunCursor | SessionCursor;

/** An event as it came. A WebSocket gives a cursor only with the last event of each message. */
export interface Frame {
  event: SessionEvent;
  cursor?: string | undefined;
}

/** A live connection to some events. Aborting the signal that it was opened with closes it. */
export interface Feed {
  transport: 'sse' | 'websocket';
  /** How long it may be silent before it counts as dead. */
  silenceMs: number;
  /** The next events, or `undefined` if there will be no more. Rejects when it breaks. */
  next(): Promise<Frame[] | undefined>;
}

/** Two missed heartbeats, and a margin. */
export function silenceFor(heartbeatMs: number): number {
  return heartbeatMs * 2.5;
}

import type { RunEvent } from '../wire.js';

/** Which events of which run. */
export interface Cursor {
  id: string;
  after: number;
  deltas: boolean;
}

/** A live connection to a run's events. Aborting the signal that it was opened with closes it. */
export interface Feed {
  transport: 'sse' | 'websocket';
  /** How long it may be silent before it counts as dead. */
  silenceMs: number;
  /** The next events, or `undefined` if the run has ended and has no more. Rejects when it breaks. */
  next(): Promise<RunEvent[] | undefined>;
}

/** Two missed heartbeats, and a margin. */
export function silenceFor(heartbeatMs: number): number {
  return heartbeatMs * 2.5;
}

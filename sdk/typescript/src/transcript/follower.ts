import { asError } from '../error.js';
import type { Dialer } from '../link/dialer.js';
import { type Connection, Link } from '../link/link.js';
import { RunSource } from '../link/sources.js';
import type { RunEvent } from '../wire.js';
import { emptyTranscript, reduceTranscript } from './reduce.js';
import type { Transcript } from './types.js';

export function hasEnded({ status }: Pick<Transcript, 'status'>): boolean {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

/** Keeps one run's transcript up to date. */
export class Follower {
  transcript = emptyTranscript;
  /** Absent before the first attempt, and once the run has ended. */
  connection: Connection | undefined;
  /** Why the server refused to give the events. */
  error: Error | undefined;
  readonly #dialer: Dialer;
  readonly #id: string;
  readonly #changed: () => void;
  #following: AbortSignal | undefined;

  constructor(dialer: Dialer, id: string, changed: () => void) {
    this.#dialer = dialer;
    this.#id = id;
    this.#changed = changed;
  }

  /** Adds events, from whichever stream. Those that it already has change nothing. */
  take(events: RunEvent[]): void {
    this.transcript = reduceTranscript(this.transcript, events);
    this.#changed();
  }

  /** Reads the run's own stream, once for each signal. With `polls` it begins by polling. */
  async follow(signal: AbortSignal, { polls = false } = {}): Promise<void> {
    if (hasEnded(this.transcript) || signal.aborted || signal === this.#following) return;
    this.#following = signal;
    this.error = undefined;
    const cursor = { id: this.#id, after: this.transcript.lastSeq, deltas: false };
    const link = new Link(this.#dialer, new RunSource(this.#dialer.http, cursor), (connection) => {
      this.connection = connection;
      this.#changed();
    });
    if (polls) link.startByPolling();
    try {
      for await (const events of link.batches(signal)) this.take(events);
    } catch (error) {
      if (error === signal.reason) return;
      this.error = asError(error);
    }
    this.connection = undefined;
    this.#changed();
  }
}

import { asError } from '../error.js';
import type { Dialer } from '../link/dialer.js';
import { type Connection, Link } from '../link/link.js';
import { emptyTranscript, reduceTranscript } from '../transcript/reduce.js';
import type { Transcript } from '../transcript/types.js';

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

  constructor(dialer: Dialer, id: string, changed: () => void) {
    this.#dialer = dialer;
    this.#id = id;
    this.#changed = changed;
  }

  async follow(signal: AbortSignal): Promise<void> {
    if (hasEnded(this.transcript) || signal.aborted) return;
    this.error = undefined;
    const cursor = { id: this.#id, after: this.transcript.lastSeq, deltas: false };
    const link = new Link(this.#dialer, cursor, (connection) => {
      this.connection = connection;
      this.#changed();
    });
    try {
      for await (const events of link.batches(signal)) {
        this.transcript = reduceTranscript(this.transcript, events);
        this.#changed();
      }
    } catch (error) {
      if (error === signal.reason) return;
      this.error = asError(error);
    }
    this.connection = undefined;
    this.#changed();
  }
}

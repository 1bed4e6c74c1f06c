// The two things that can be followed, a run and a session, and how far each has been read.

import { lost } from '../error.js';
import type { Http } from '../http.js';
import type { EventPage, RunEvent } from '../wire.js';
import type { Cursor, Frame, RunCursor, SessionCursor } from './feed.js';

/** What one poll has found. */
export interface Polled<Entry> {
  entries: Entry[];
  /** There is more to ask for at once. */
  isBehind: boolean;
}

export interface Source<Entry> {
  /** Where the next stream begins. */
  readonly cursor: Readonly<Cursor>;
  readonly hasEnded: boolean;
  /** Gives what is new among the frames, and moves the cursor past them. */
  accept(frames: Frame[], isLast: boolean): Entry[];
  /** Stands in while no stream can be opened. Without it, streams are tried for as long as it takes. */
  readonly poll?: ((signal: AbortSignal) => Promise<Polled<Entry>>) | undefined;
}

const LARGEST_PAGE = 1000;

export class RunSource implements Source<RunEvent> {
  readonly cursor: RunCursor;
  hasEnded = false;
  readonly #http: Http;
  #limit = LARGEST_PAGE;

  constructor(http: Http, cursor: Omit<RunCursor, 'of'>) {
    this.#http = http;
    this.cursor = { of: 'run', ...cursor };
  }

  accept(frames: Frame[], isLast: boolean): RunEvent[] {
    const events = frames.map(({ event }) => event as RunEvent);
    return this.#fresh(events, isLast);
  }

  readonly poll = async (signal: AbortSignal): Promise<Polled<RunEvent>> => {
    const { id, after, deltas } = this.cursor;
    const limit = this.#limit;
    const request = { path: ['runs', id, 'events'], query: { after, deltas, limit }, signal };
    try {
      const { events, done } = await this.#http.once<EventPage>(request);
      this.#limit = Math.min(limit * 2, LARGEST_PAGE);
      return { entries: this.#fresh(events, done), isBehind: done || events.length === limit };
    } catch (error) {
      // A link that keeps breaking may still carry a smaller page.
      this.#limit = Math.ceil(limit / 4);
      throw error;
    }
  };

  #fresh(events: RunEvent[], isLast: boolean): RunEvent[] {
    const fresh = [];
    let { after } = this.cursor;
    for (const event of events) {
      if (event.seq <= after) continue;
      if (this.cursor.deltas && event.seq !== after + 1) throw lost('an event was skipped');
      after = event.seq;
      fresh.push(event);
    }
    this.cursor.after = after;
    this.hasEnded = isLast || fresh.at(-1)?.type === 'run_completed';
    return fresh;
  }
}

export class SessionSource implements Source<Frame> {
  readonly cursor: SessionCursor;
  readonly poll: Source<Frame>['poll'];
  hasEnded = false;

  /** A session's stream has no pages, so polling is up to the caller, and gives no frames. */
  constructor(cursor: Omit<SessionCursor, 'of'>, poll?: (signal: AbortSignal) => Promise<void>) {
    this.cursor = { of: 'session', ...cursor };
    this.poll = poll && ((signal) => poll(signal).then(() => ({ entries: [], isBehind: false })));
  }

  accept(frames: Frame[], isLast: boolean): Frame[] {
    const last = frames.at(-1);
    this.cursor.after = last?.cursor ?? this.cursor.after;
    this.hasEnded = isLast || last?.event.type === 'session_deleted';
    return frames;
  }
}

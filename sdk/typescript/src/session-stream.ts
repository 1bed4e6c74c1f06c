import { invalid } from './error.js';
import type { RequestOptions } from './http.js';
import type { Dialer } from './link/dialer.js';
import type { Frame } from './link/feed.js';
import { type Connection, isSameConnection, Link } from './link/link.js';
import { SessionSource } from './link/sources.js';
import { childOf, onAbort } from './waiting.js';
import type { SessionEvent } from './wire.js';

export interface FollowOptions extends RequestOptions {
  /** A stream's `cursor`, or `current` for the active turn. By default it begins with the first. */
  after?: string | undefined;
  /** `false` catches up quickly, leaving out the deltas that a later event has already replaced. */
  deltas?: boolean | undefined;
  onConnectionChange?: ((connection: Connection) => void) | undefined;
}

/** All that happens in a session, each event once and in order, through broken connections. */
export class SessionStream implements AsyncIterable<SessionEvent> {
  readonly sessionId: string;
  readonly #dialer: Dialer;
  readonly #options: FollowOptions;
  readonly #source: SessionSource;
  readonly #closer = new AbortController();
  /** What has come but no loop has taken yet, the next one last. */
  #unread: Frame[] = [];
  #cursor: string | undefined;
  #connection: Connection | undefined;
  #isLooping = false;

  /** @internal */
  constructor(dialer: Dialer, sessionId: string, options: FollowOptions) {
    const { after, deltas = true } = options;
    if (dialer.onlyPolls)
      throw invalid("A session's stream needs a `transport` other than `poll`.");
    this.sessionId = sessionId;
    this.#dialer = dialer;
    this.#options = options;
    this.#source = new SessionSource({ id: sessionId, after, deltas });
    this.#cursor = after;
  }

  /**
   * The `after` for going on elsewhere. A WebSocket brings events in groups, and it then moves at
   * the end of each, so going on from the middle of a group repeats its first events.
   */
  get cursor(): string | undefined {
    return this.#cursor;
  }

  /** Detaches for good, and ends the loop. The session and its runs go on. */
  close(): void {
    this.#closer.abort();
  }

  /**
   * Ends after `session_deleted`. It is read no faster than the loop runs. Leaving the loop lets go
   * of its connection, and a later loop goes on from there.
   */
  async *[Symbol.asyncIterator](): AsyncGenerator<SessionEvent, void, undefined> {
    if (this.#isLooping) throw invalid('A stream can have one `for await` loop at a time.');
    this.#isLooping = true;
    const reading = childOf(this.#options.signal);
    const release = onAbort(this.#closer.signal, () => reading.abort());
    const link = new Link(this.#dialer, this.#source, (now) => this.#report(now));
    try {
      yield* this.#takeUnread(reading.signal);
      for await (const frames of link.batches(reading.signal)) {
        this.#unread = frames.reverse();
        yield* this.#takeUnread(reading.signal);
      }
    } catch (error) {
      if (!this.#closer.signal.aborted) throw error;
    } finally {
      reading.abort();
      release();
      this.#isLooping = false;
    }
  }

  *#takeUnread(signal: AbortSignal): Generator<SessionEvent> {
    for (;;) {
      signal.throwIfAborted();
      const frame = this.#unread.pop();
      if (!frame) return;
      this.#cursor = frame.cursor ?? this.#cursor;
      yield frame.event;
    }
  }

  #report(now: Connection): void {
    const before = this.#connection;
    this.#connection = now;
    if (!isSameConnection(before, now)) this.#options.onConnectionChange?.(now);
  }
}

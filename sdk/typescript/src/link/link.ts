// Gets each event of a run once and in order, whatever the network does.

import { isTransient, lost, type RunstreamError } from '../error.js';
import { childOf, sleep } from '../waiting.js';
import type { EventPage, RunEvent } from '../wire.js';
import type { Dialer } from './dialer.js';
import type { Cursor, Feed } from './feed.js';

/** How a reader is getting its events. */
export type Connection =
  | { connected: true; transport: 'sse' | 'websocket' | 'poll' }
  | { connected: false; error: RunstreamError; retryInMs: number };

const LARGEST_PAGE = 1000;

/** A feed, and the way to close it. */
interface Opened {
  feed: Feed;
  closer: AbortController;
}

type Batches<Result> = AsyncGenerator<RunEvent[], Result, undefined>;

export class Link {
  readonly #dialer: Dialer;
  readonly #cursor: Cursor;
  readonly #report: (connection: Connection) => void;
  /** Streams that have failed since one last worked. */
  #failures = 0;
  #ended = false;

  /** `report` hears of every success and failure, whether or not it is a change. */
  constructor(dialer: Dialer, cursor: Cursor, report: (connection: Connection) => void) {
    this.#dialer = dialer;
    this.#cursor = { ...cursor };
    this.#report = report;
  }

  /** Ends with the run. Throws the signal's reason, or what trying again would not mend. */
  async *batches(signal: AbortSignal): Batches<void> {
    const { timing, credential } = this.#dialer.http;
    while (!this.#ended) {
      const hasGivenUp = this.#failures > timing.reconnectDelaysMs.length;
      try {
        const opened =
          (hasGivenUp ? undefined : await this.#open(signal)) ?? (yield* this.#poll(signal));
        if (opened) yield* this.#stream(opened);
      } catch (error) {
        signal.throwIfAborted();
        if (!isTransient(error)) throw error;
        const retryInMs = timing.reconnectDelaysMs[this.#failures++] ?? 0;
        this.#report({ connected: false, error, retryInMs });
        await sleep(retryInMs, signal);
        credential.forget();
      }
    }
  }

  async #open(signal: AbortSignal): Promise<Opened | undefined> {
    const closer = childOf(signal);
    let feed;
    try {
      feed = await this.#dialer.open({ ...this.#cursor }, closer.signal);
      return feed && { feed, closer };
    } finally {
      if (!feed) closer.abort();
    }
  }

  async *#stream({ feed, closer }: Opened): Batches<void> {
    const openedAt = Date.now();
    try {
      this.#report({ connected: true, transport: feed.transport });
      while (!this.#ended) {
        const events = await feed.next();
        const fresh = this.#accept(events ?? [], events === undefined);
        if (fresh.length === 0) continue;
        this.#failures = 0;
        yield fresh;
      }
    } finally {
      closer.abort();
      // Only heartbeats could have kept it open for so long.
      if (Date.now() - openedAt > 2 * feed.silenceMs) this.#failures = 0;
    }
  }

  /** Polls until the run ends, or a stream opens again. A stream that hangs holds up no poll. */
  async *#poll(signal: AbortSignal): Batches<Opened | undefined> {
    const { http } = this.#dialer;
    const { pollIntervalMs } = http.timing;
    const probing = childOf(signal);
    let opened: Opened | undefined;
    let isHandedOver = false;
    const pause = childOf(signal);
    void this.#probe(probing).then((found) => {
      opened = found;
      pause.abort();
    });
    try {
      for (let limit = LARGEST_PAGE; !opened && !this.#ended;) {
        const { id, after, deltas } = this.#cursor;
        const request = { path: ['runs', id, 'events'], query: { after, deltas, limit }, signal };
        let isBehind = false;
        try {
          const { events, done } = await http.once<EventPage>(request);
          this.#report({ connected: true, transport: 'poll' });
          isBehind = done || events.length === limit;
          limit = Math.min(limit * 2, LARGEST_PAGE);
          const fresh = this.#accept(events, done);
          if (fresh.length > 0) yield fresh;
        } catch (error) {
          if (!isTransient(error)) throw error;
          this.#report({ connected: false, error, retryInMs: pollIntervalMs });
          // A link that keeps breaking may still carry a smaller page.
          limit = Math.ceil(limit / 4);
        }
        if (!isBehind) await sleep(pollIntervalMs, pause.signal).catch(() => undefined);
        signal.throwIfAborted();
      }
      isHandedOver = !this.#ended;
      return isHandedOver && opened ? { feed: opened.feed, closer: probing } : undefined;
    } finally {
      pause.abort();
      if (!isHandedOver) probing.abort();
    }
  }

  /** Tries to open a stream at the longest interval, until one opens or `probing` is aborted. */
  async #probe({ signal }: AbortController): Promise<Opened | undefined> {
    const { reconnectDelaysMs, pollIntervalMs } = this.#dialer.http.timing;
    while (!signal.aborted) {
      const opened = await sleep(reconnectDelaysMs.at(-1) ?? pollIntervalMs, signal)
        .then(() => this.#open(signal))
        .catch(() => undefined);
      if (opened) return opened;
    }
    return undefined;
  }

  /** Drops what was already delivered, and moves the cursor past the rest. */
  #accept(events: RunEvent[], isLast: boolean): RunEvent[] {
    const fresh = [];
    let { after } = this.#cursor;
    for (const event of events) {
      if (event.seq <= after) continue;
      if (this.#cursor.deltas && event.seq !== after + 1) throw lost('an event was skipped');
      after = event.seq;
      fresh.push(event);
    }
    this.#cursor.after = after;
    this.#ended = isLast || fresh.at(-1)?.type === 'run_completed';
    return fresh;
  }
}

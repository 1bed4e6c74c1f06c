// Gets each event of a run or a session once and in order, whatever the network does.

import { isTransient, lost, type RunstreamError } from '../error.js';
import { childOf, sleep } from '../waiting.js';
import type { Dialer } from './dialer.js';
import type { Feed } from './feed.js';
import type { Source } from './sources.js';

/** How a reader is getting its events. */
export type Connection =
  | { connected: true; transport: 'sse' | 'websocket' | 'poll' }
  | { connected: false; error: RunstreamError; retryInMs: number };

/** Whether both are broken, or both work over the same transport. */
export function isSameConnection(before: Connection | undefined, now: Connection): boolean {
  const transport = (connection: Connection) => connection.connected && connection.transport;
  return before !== undefined && transport(before) === transport(now);
}

/** A feed, and the way to close it. */
interface Opened {
  feed: Feed;
  closer: AbortController;
}

type Batches<Entry, Result> = AsyncGenerator<Entry[], Result, undefined>;

export class Link<Entry> {
  readonly #dialer: Dialer;
  readonly #source: Source<Entry>;
  readonly #report: (connection: Connection) => void;
  /** Streams that have failed since one last worked. */
  #failures = 0;

  /** `report` hears of every success and failure, whether or not it is a change. */
  constructor(dialer: Dialer, source: Source<Entry>, report: (connection: Connection) => void) {
    this.#dialer = dialer;
    this.#source = source;
    this.#report = report;
  }

  /** For a reader that knows that no stream gets through. It still streams once one opens. */
  startByPolling(): void {
    this.#failures = this.#dialer.http.timing.reconnectDelaysMs.length + 1;
  }

  /** Ends with its source. Throws the signal's reason, or what trying again would not mend. */
  async *batches(signal: AbortSignal): Batches<Entry, void> {
    const { timing, credential } = this.#dialer.http;
    const { poll } = this.#source;
    while (!this.#source.hasEnded) {
      const hasGivenUp = poll && this.#failures > timing.reconnectDelaysMs.length;
      try {
        const opened =
          (hasGivenUp ? undefined : await this.#open(signal)) ?? (yield* this.#poll(signal));
        if (opened) yield* this.#stream(opened);
      } catch (error) {
        signal.throwIfAborted();
        if (!isTransient(error)) throw error;
        const retryInMs = timing.reconnectDelaysMs[this.#failures++] ?? (poll ? 0 : this.#longest);
        this.#report({ connected: false, error, retryInMs });
        await sleep(retryInMs, signal);
        credential.forget();
      }
    }
  }

  get #longest(): number {
    const { reconnectDelaysMs, pollIntervalMs } = this.#dialer.http.timing;
    return reconnectDelaysMs.at(-1) ?? pollIntervalMs;
  }

  async #open(signal: AbortSignal): Promise<Opened | undefined> {
    const closer = childOf(signal);
    let feed;
    try {
      feed = await this.#dialer.open({ ...this.#source.cursor }, closer.signal);
      return feed && { feed, closer };
    } finally {
      if (!feed) closer.abort();
    }
  }

  async *#stream({ feed, closer }: Opened): Batches<Entry, void> {
    const openedAt = Date.now();
    try {
      this.#report({ connected: true, transport: feed.transport });
      while (!this.#source.hasEnded) {
        const frames = await feed.next();
        const fresh = this.#source.accept(frames ?? [], frames === undefined);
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

  /** Polls until the source ends, or a stream opens again. A stream that hangs holds up no poll. */
  async *#poll(signal: AbortSignal): Batches<Entry, Opened | undefined> {
    const source = this.#source;
    if (!source.poll) throw lost('this browser has no connection to spare for another stream');
    const { pollIntervalMs } = this.#dialer.http.timing;
    const probing = childOf(signal);
    let opened: Opened | undefined;
    let isHandedOver = false;
    const pause = childOf(signal);
    void this.#probe(probing).then((found) => {
      opened = found;
      pause.abort();
    });
    try {
      while (!opened && !source.hasEnded) {
        let isBehind = false;
        try {
          const polled = await source.poll(signal);
          this.#report({ connected: true, transport: 'poll' });
          isBehind = polled.isBehind;
          if (polled.entries.length > 0) yield polled.entries;
        } catch (error) {
          if (!isTransient(error)) throw error;
          this.#report({ connected: false, error, retryInMs: pollIntervalMs });
        }
        if (!isBehind) await sleep(pollIntervalMs, pause.signal).catch(() => undefined);
        signal.throwIfAborted();
      }
      isHandedOver = !source.hasEnded;
      return isHandedOver && opened ? { feed: opened.feed, closer: probing } : undefined;
    } finally {
      pause.abort();
      if (!isHandedOver) probing.abort();
    }
  }

  /** Tries to open a stream at the longest interval, until one opens or `probing` is aborted. */
  async #probe({ signal }: AbortController): Promise<Opened | undefined> {
    while (!signal.aborted) {
      const opened = await sleep(this.#longest, signal)
        .then(() => this.#open(signal))
        .catch(() => undefined);
      if (opened) return opened;
    }
    return undefined;
  }
}

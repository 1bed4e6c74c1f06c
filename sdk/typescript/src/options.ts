import { invalid } from './error.js';

export interface ClientOptions {
  /** Such as `http://127.0.0.1:7373`. In a browser it may be a path on the page's own origin. */
  baseUrl: string | URL;
  /** For a backend. It goes only in headers. A server with no keys needs no credential. */
  apiKey?: string | undefined;
  /** For a browser. A function is asked again on each reconnect, and after a 401. */
  token?: string | (() => string | Promise<string>) | undefined;
  /** How events come. `auto` is a WebSocket in a browser, and SSE elsewhere. */
  transport?: 'auto' | 'sse' | 'websocket' | 'poll' | undefined;
  /** The waits before each new attempt: 1, 2, 4, 8 and 10 s. After the last, a stream polls. */
  reconnectDelaysMs?: readonly number[] | undefined;
  /** The wait between polls: 2 s. */
  pollIntervalMs?: number | undefined;
  /** How long the server may be silent while it owes a response: 15 s. */
  timeoutMs?: number | undefined;
  /** In place of the global `fetch`. */
  fetch?: typeof fetch | undefined;
}

export interface Timing {
  reconnectDelaysMs: readonly number[];
  pollIntervalMs: number;
  timeoutMs: number;
}

/** Timers take a longer wait for no wait at all. */
export const LONGEST_TIMER_MS = 2 ** 30;

export function timingOf(options: ClientOptions): Timing {
  const {
    reconnectDelaysMs = [1000, 2000, 4000, 8000, 10_000],
    pollIntervalMs = 2000,
    timeoutMs = 15_000,
  } = options;
  const timing = { reconnectDelaysMs, pollIntervalMs, timeoutMs };
  for (const [name, waits] of Object.entries(timing)) {
    if (![waits].flat().every((ms) => ms > 0 && ms <= LONGEST_TIMER_MS)) {
      throw invalid(`\`${name}\` must be from 1 to ${LONGEST_TIMER_MS} milliseconds.`);
    }
  }
  return timing;
}

export function baseOf({ baseUrl }: Partial<ClientOptions>): URL {
  const page = typeof location === 'undefined' ? undefined : location.href;
  const base = baseUrl && URL.canParse(baseUrl, page) ? new URL(baseUrl, page) : undefined;
  if (!base || !/^https?:$/.test(base.protocol) || base.username || base.password) {
    throw invalid('`baseUrl` is not the URL of a server. Write it like http://127.0.0.1:7373');
  }
  return new URL(`${base.origin}${base.pathname.replace(/\/*$/, '')}/v1/`);
}

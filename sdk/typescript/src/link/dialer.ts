// Chooses the transport, so that streams never use up a browser's six connections to a host.

import { invalid, RunstreamError } from '../error.js';
import type { Http } from '../http.js';
import type { ClientOptions } from '../options.js';
import { childOf, onAbort } from '../waiting.js';
import type { Cursor, Feed } from './feed.js';
import { Socket } from './socket.js';
import { openSse } from './sse.js';

/** SSE streams to one server, over all the tabs of an origin. The rest is left for requests. */
const SSE_SLOTS = 3;

/** How long SSE is preferred once it has worked where a WebSocket did not. */
const SOCKET_REST_MS = 60_000;

export class Dialer {
  readonly http: Http;
  readonly #transport: NonNullable<ClientOptions['transport']>;
  readonly #sockets = new Set<Socket>();
  #socketRestsUntil = 0;

  constructor(http: Http, transport: ClientOptions['transport'] = 'auto') {
    const hasSockets = typeof WebSocket !== 'undefined';
    if (!['auto', 'sse', 'websocket', 'poll'].includes(transport)) {
      throw invalid('`transport` must be `auto`, `sse`, `websocket` or `poll`.');
    }
    if (transport === 'websocket' && !hasSockets) {
      throw invalid('There is no global `WebSocket`. Use Node 22, or leave `transport` out.');
    }
    const inBrowser = hasSockets && ('document' in globalThis || 'importScripts' in globalThis);
    const usual = inBrowser ? 'websocket' : 'sse';
    this.http = http;
    this.#transport = transport === 'auto' ? usual : transport;
  }

  get onlyPolls(): boolean {
    return this.#transport === 'poll';
  }

  /** Gives `undefined` if no stream may be opened now, and the caller is to poll. */
  async open(cursor: Cursor, signal: AbortSignal): Promise<Feed | undefined> {
    if (this.onlyPolls) return undefined;
    if (this.#transport === 'sse') return openSse(this.http, cursor, signal);

    const triesSocket = Date.now() >= this.#socketRestsUntil;
    const overSocket = triesSocket && (await this.#subscribe(cursor, signal));
    if (overSocket) return overSocket;
    if (!(await takeSlot(this.http.url([]).origin, signal))) return undefined;
    const feed = await openSse(this.http, cursor, signal);
    if (triesSocket) this.#socketRestsUntil = Date.now() + SOCKET_REST_MS;
    return feed;
  }

  /** A browser does not say why a WebSocket failed, so it is left to HTTP to find the cause. */
  async #subscribe(cursor: Cursor, signal: AbortSignal): Promise<Feed | undefined> {
    let socket = [...this.#sockets].find((open) => open.hasRoomFor(cursor));
    if (!socket) {
      const opened: Socket = new Socket(this.http, () => this.#sockets.delete(opened));
      this.#sockets.add((socket = opened));
    }
    const attempt = childOf(signal);
    try {
      return await socket.follow(cursor, attempt.signal);
    } catch (error) {
      attempt.abort();
      if (error instanceof RunstreamError && error.code === 'connection_lost') return undefined;
      throw error;
    }
  }
}

/** Holds a slot until the signal aborts. A page that is not a secure context has no locks. */
async function takeSlot(server: string, signal: AbortSignal): Promise<boolean> {
  if (typeof navigator === 'undefined' || !('locks' in navigator)) return false;
  for (let slot = 0; slot < SSE_SLOTS; slot++) {
    const taken = await new Promise<boolean>((resolve) => {
      const hold = async (lock: Lock | null) => {
        resolve(lock !== null);
        if (lock) await new Promise<void>((release) => onAbort(signal, release));
      };
      const name = `runstream-sse ${server} ${slot}`;
      navigator.locks.request(name, { ifAvailable: true }, hold).catch(() => resolve(false));
    });
    if (taken) return true;
  }
  return false;
}

// Many runs and sessions on one WebSocket.

import { lost, type RunstreamError } from '../error.js';
import type { Http } from '../http.js';
import { deferred, onAbort, unlessAborted } from '../waiting.js';
import type { SocketCommand, SocketNotice } from '../wire.js';
import { type Cursor, type Feed, type Frame, silenceFor } from './feed.js';

/** The server's own limit. */
const MOST_SUBSCRIPTIONS = 1000;

/** A WebSocket cannot be read slowly, so a reader this far behind is unsubscribed for the while. */
const MOST_UNREAD_CHARACTERS = 4 << 20;

type Delivery = Extract<SocketNotice, { type: 'events' | 'session_events' }>;

function keyOf({ of, id }: Pick<Cursor, 'of' | 'id'>): string {
  return `${of} ${id}`;
}

class Subscription {
  readonly cursor: Cursor;
  /** The id of the `subscribe` that has no answer yet. What comes until then is an earlier one's. */
  awaited: number | undefined;
  readonly accepted = deferred();
  unread: Frame[][] = [];
  unreadCharacters = 0;
  state: 'live' | 'behind' | 'ended' | RunstreamError = 'live';
  changed = deferred();

  constructor(cursor: Cursor) {
    this.cursor = { ...cursor };
  }

  /** Keeps the events for the reader, and moves the cursor past them. */
  add(notice: Delivery, characters: number): void {
    const { cursor } = this;
    const frames: Frame[] = notice.events.map((event) => ({ event }));
    const last = frames.at(-1);
    if (notice.type === 'events' && cursor.of === 'run') {
      cursor.after = notice.events.at(-1)?.seq ?? cursor.after;
    } else if (notice.type === 'session_events' && last) {
      cursor.after = last.cursor = notice.cursor;
    }
    this.unread.push(frames);
    this.unreadCharacters += characters;
  }

  become(state: Subscription['state']): void {
    if (this.state !== 'ended') this.state = state;
    if (state instanceof Error) this.accepted.reject(state);
    this.changed.resolve(undefined);
  }
}

/** A connection, which closes with its last subscription. */
export class Socket {
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #ready = deferred();
  readonly #onClose: () => void;
  #socket: WebSocket | undefined;
  #closed = false;
  #commands = 0;
  #silenceMs: number;
  #watchdog: ReturnType<typeof setTimeout> | undefined;

  constructor(http: Http, onClose: () => void) {
    this.#onClose = onClose;
    this.#silenceMs = http.timing.timeoutMs;
    this.#connect(http).catch((error: unknown) => {
      this.#ready.reject(error);
      this.#close(lost('the WebSocket could not be opened', error));
    });
  }

  /** The server keeps one subscription to a run or a session on each connection. */
  hasRoomFor(cursor: Cursor): boolean {
    return !this.#subscriptions.has(keyOf(cursor)) && this.#subscriptions.size < MOST_SUBSCRIPTIONS;
  }

  async follow(cursor: Cursor, signal: AbortSignal): Promise<Feed> {
    const subscription = new Subscription(cursor);
    this.#subscriptions.set(keyOf(cursor), subscription);
    onAbort(signal, () => this.#leave(cursor));
    await unlessAborted(this.#ready.promise, signal);
    this.#subscribe(subscription);
    await unlessAborted(subscription.accepted.promise, signal);
    const next = () => this.#next(subscription, signal);
    return { transport: 'websocket', silenceMs: this.#silenceMs, next };
  }

  async #connect(http: Http): Promise<void> {
    const secret = await http.credential.get();
    if (this.#closed) return;
    const url = http.url(['ws']).href.replace(/^http/, 'ws');
    // A subprotocol is the one header that a browser lets a page set.
    const offers = secret ? [`runstream.bearer.${base64Url(secret)}`] : [];
    this.#socket = new WebSocket(url, ['runstream.v1', ...offers]);
    this.#socket.onerror = this.#socket.onclose = () => this.#close(lost('the WebSocket closed'));
    this.#socket.onmessage = ({ data }: MessageEvent<string>) => {
      try {
        this.#take(JSON.parse(data) as SocketNotice, data.length);
        this.#watch();
      } catch (error) {
        this.#close(lost('a WebSocket message was unreadable', error));
      }
    };
    this.#watch();
  }

  #watch(): void {
    clearTimeout(this.#watchdog);
    const giveUp = () => this.#close(lost(`it was silent for ${this.#silenceMs} ms`));
    this.#watchdog = setTimeout(giveUp, this.#silenceMs);
  }

  #take(notice: SocketNotice, characters: number): void {
    if (notice.type === 'heartbeat') {
      this.#silenceMs = silenceFor(notice.interval_ms);
      this.#ready.resolve(undefined);
    } else if (notice.type === 'reply' || notice.type === 'error') {
      const asker = [...this.#subscriptions.values()].find(({ awaited }) => awaited === notice.id);
      if (!asker) return;
      asker.awaited = undefined;
      if (notice.type === 'reply') asker.accepted.resolve(undefined);
      else asker.become(lost(`the subscription was refused (${notice.error.code})`));
    } else {
      const key = keyOf(
        'run_id' in notice
          ? { of: 'run', id: notice.run_id }
          : { of: 'session', id: notice.session_id },
      );
      const subscription = this.#subscriptions.get(key);
      if (subscription?.state !== 'live' || subscription.awaited !== undefined) return;
      if (notice.type === 'events' || notice.type === 'session_events') {
        this.#queue(subscription, notice, characters);
      }
      if (notice.type === 'end' || notice.type === 'session_end') {
        subscription.become(notice.error ? lost(`the feed ended (${notice.error.code})`) : 'ended');
      }
    }
  }

  #queue(subscription: Subscription, notice: Delivery, characters: number): void {
    subscription.add(notice, characters);
    const isBehind = subscription.unreadCharacters > MOST_UNREAD_CHARACTERS;
    if (isBehind) this.#unsubscribe(subscription.cursor);
    subscription.become(isBehind ? 'behind' : 'live');
  }

  async #next(subscription: Subscription, signal: AbortSignal): Promise<Frame[] | undefined> {
    while (subscription.unread.length === 0) {
      if (subscription.state instanceof Error) throw subscription.state;
      if (subscription.state === 'ended') return undefined;
      if (subscription.state === 'behind') this.#subscribe(subscription);
      subscription.changed = deferred();
      await unlessAborted(subscription.changed.promise, signal);
    }
    subscription.unreadCharacters = 0;
    return subscription.unread.splice(0).flat();
  }

  #subscribe(subscription: Subscription): void {
    const { cursor } = subscription;
    subscription.state = 'live';
    subscription.awaited = ++this.#commands;
    const common = { id: subscription.awaited, deltas: cursor.deltas };
    this.#send(
      cursor.of === 'run'
        ? { type: 'subscribe', run_id: cursor.id, after: cursor.after, ...common }
        : { type: 'subscribe_session', session_id: cursor.id, after: cursor.after, ...common },
    );
  }

  #unsubscribe({ of, id }: Cursor): void {
    if (of === 'run') this.#send({ type: 'unsubscribe', run_id: id });
    else this.#send({ type: 'unsubscribe_session', session_id: id });
  }

  #leave(cursor: Cursor): void {
    this.#subscriptions.delete(keyOf(cursor));
    if (this.#subscriptions.size === 0) this.#close(lost('the WebSocket closed'));
    else this.#unsubscribe(cursor);
  }

  #send(command: SocketCommand): void {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(command));
  }

  #close(why: RunstreamError): void {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#watchdog);
    if (this.#socket) this.#socket.onmessage = null;
    this.#socket?.close();
    this.#ready.reject(why);
    for (const subscription of this.#subscriptions.values()) subscription.become(why);
    this.#onClose();
  }
}

function base64Url(text: string): string {
  return btoa(text).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

import { useEffect, useMemo, useSyncExternalStore } from 'react';

import { dialerOf, type Runstream } from '../client.js';
import { asError, invalid } from '../error.js';
import { listQuery } from '../executions.js';
import type { SessionChanges, SessionOptions } from '../sessions.js';
import type { Page, Session } from '../wire.js';
import { announceChange, onChange } from './changes.js';
import { Store } from './store.js';

export interface SessionsOptions {
  /** Only this agent's. `create` makes its sessions with this one by default. */
  agent?: string | undefined;
  /** For a client with a key: only this user's, and `create` makes theirs. */
  user?: string | undefined;
  /** Only those whose messages hold all of these words. */
  q?: string | undefined;
}

interface Commands {
  create: (options?: Partial<SessionOptions>) => Promise<Session>;
  rename: (id: string, title: string) => Promise<Session>;
  update: (id: string, changes: SessionChanges) => Promise<Session>;
  /** Makes a new session that continues from this one's head. */
  fork: (id: string, options?: { title?: string | undefined }) => Promise<Session>;
  /** Deletes the session, with its runs. */
  remove: (id: string) => Promise<void>;
  /** Adds the next 50. A failure is in `error`. */
  loadMore: () => Promise<void>;
  /** Reads the list again. A failure is in `error`. */
  refresh: () => Promise<void>;
}

export interface SessionsView extends Commands {
  /** The most recently used first. Each keeps its identity until it changes. */
  sessions: readonly Session[];
  /** The sessions for this `q` are not known yet. Those for the one before it stay meanwhile. */
  loading: boolean;
  hasMore: boolean;
  /** Why the list cannot be read. */
  error: Error | undefined;
}

const PAGE_SIZE = 50;
const LARGEST_PAGE = 200;

class SessionsStore extends Store<SessionsView> {
  readonly #client: Runstream;
  readonly #filters: Omit<SessionsOptions, 'q'>;
  #q = '';
  #wanted = PAGE_SIZE;
  /** The latest answer, and the `q` that it is for. */
  #found: { q: string; sessions: Session[]; hasMore: boolean; error?: Error } | undefined;
  #signal = AbortSignal.abort();
  #reading: Promise<void> = Promise.resolve();
  /** A read that has not begun, and so will see every change until now. */
  #next: Promise<void> | undefined;

  constructor(client: Runstream, filters: Omit<SessionsOptions, 'q'>) {
    super();
    this.#client = client;
    this.#filters = filters;
  }

  readonly #commands: Commands = {
    create: async (options = {}) => {
      const { agent = this.#filters.agent, user = this.#filters.user } = options;
      if (!agent) throw invalid('Give an `agent` to `create`, or to `useSessions`.');
      return this.#changing(this.#client.sessions.create({ ...options, agent, user }));
    },
    rename: (id, title) => this.#commands.update(id, { title }),
    update: (id, changes) => this.#changing(this.#client.sessions.update(id, changes)),
    fork: (id, options) => this.#changing(this.#client.sessions.fork(id, options)),
    remove: (id) => this.#changing(this.#client.sessions.delete(id)),
    loadMore: () => {
      this.#wanted = (this.#found?.sessions.length ?? 0) + PAGE_SIZE;
      return this.#refresh();
    },
    refresh: () => this.#refresh(),
  };

  search(q: string): void {
    if (q === this.#q) return;
    this.#q = q;
    this.#wanted = PAGE_SIZE;
    this.changed();
    void this.#refresh();
  }

  protected start(signal: AbortSignal): void {
    this.#signal = signal;
    const refresh = () => void this.#refresh();
    onChange(this.#client, refresh, signal);
    if (typeof document !== 'undefined') {
      // Another tab or device may have changed the list meanwhile.
      addEventListener('focus', refresh, { signal });
      document.addEventListener('visibilitychange', () => document.hidden || refresh(), { signal });
    }
    refresh();
  }

  protected snapshot(): SessionsView {
    const { q, sessions = [], hasMore = false, error } = this.#found ?? {};
    return { sessions, loading: q !== this.#q, hasMore, error, ...this.#commands };
  }

  /** Also after a failure: the cause may be that the session has gone. */
  #changing<T>(command: Promise<T>): Promise<T> {
    return command.finally(() => announceChange(this.#client));
  }

  /** One read is under way at a time, and one more waits for it. */
  #refresh(): Promise<void> {
    this.#next ??= this.#reading = this.#reading.then(async () => {
      this.#next = undefined;
      const [q, signal] = [this.#q, this.#signal];
      try {
        this.#found = { q, ...(await this.#read(q, signal)) };
      } catch (error) {
        if (signal.aborted) return;
        this.#found = { q, sessions: [], hasMore: false, error: asError(error) };
      }
      this.changed();
    });
    return this.#next;
  }

  /** It begins at the top each time, since any session may have moved there. */
  async #read(q: string, signal: AbortSignal) {
    const before = new Map(this.#found?.sessions.map((session) => [session.id, session]));
    const found = new Map<string, Session>();
    let cursor;
    do {
      signal.throwIfAborted();
      const limit = Math.min(this.#wanted - found.size, LARGEST_PAGE);
      const query = listQuery({ ...this.#filters, q: q || undefined, limit, cursor });
      const request = { path: ['sessions'], query, signal };
      const page: Page<Session> = await dialerOf(this.#client).http.insisting(request);
      for (const session of page.data) {
        const known = before.get(session.id);
        const isSame = known && JSON.stringify(known) === JSON.stringify(session);
        found.set(session.id, isSame ? known : session);
      }
      cursor = page.next_cursor;
    } while (cursor && found.size < this.#wanted);
    return { sessions: [...found.values()], hasMore: Boolean(cursor) };
  }
}

/**
 * A list of sessions, which with a user's token is that user's chats. It is read again after its own
 * commands, when a `useSession` of the same client sees a change, and when the page is come back to.
 * `client` must stay the same object between renders.
 */
export function useSessions(client: Runstream, options: SessionsOptions = {}): SessionsView {
  const { agent, user, q = '' } = options;
  const store = useMemo(() => new SessionsStore(client, { agent, user }), [client, agent, user]);
  useEffect(() => store.search(q.trim()), [store, q]);
  return useSyncExternalStore(store.subscribe, store.getSnapshot, store.getSnapshot);
}

// The server that served this page.

import { type Agent, Runstream, RunstreamError } from '@runstream/sdk';
import { createContext, useCallback, useContext, useEffect, useState } from 'react';

import { fetchAndSetClock } from './clock.js';

const REFRESH_MS = 4000;

export interface Clients {
  client: Runstream;
  /** Fails at once instead of retrying, for what is asked again soon anyway. */
  hasty: Runstream;
}

export function connect(apiKey: string): Clients {
  const options = { baseUrl: location.origin + location.pathname, apiKey: apiKey || undefined };
  const hasty = new Runstream({ ...options, reconnectDelaysMs: [], fetch: fetchAndSetClock });
  return { client: new Runstream(options), hasty };
}

export function isRefusal(error: unknown, status: number): boolean {
  return error instanceof RunstreamError && error.status === status;
}

export interface Server extends Clients {
  agents: Agent[];
  /** Whose key is signed in. A server with no keys has nobody. */
  owner: string | undefined;
  /** How many runs wait for a person, as the sidebar words it. It is empty if none do. */
  inboxCount: string;
  /** Why the latest request for the sidebar failed. */
  outage: Error | undefined;
  /** Brings the sidebar up to date now. */
  refresh: () => void;
  openMenu: () => void;
}

export const ServerContext = createContext<Server | undefined>(undefined);

export function useServer(): Server {
  const server = useContext(ServerContext);
  if (!server) throw new Error('There is no server outside of `Workspace`.');
  return server;
}

export interface Polled<T> {
  /** The latest answer, which stays through failures. */
  data?: T | undefined;
  error?: Error | undefined;
  refresh: () => void;
}

/**
 * Asks now, and again at intervals while the page is visible. After a failure it asks again within a
 * few seconds, whatever the interval. `load` must be memoised.
 */
export function usePolled<T>(
  load: (signal: AbortSignal) => Promise<T>,
  everyMs = REFRESH_MS,
): Polled<T> {
  const [state, setState] = useState<{ of?: unknown; data?: T | undefined; error?: Error }>({});
  const [round, setRound] = useState(0);
  const refresh = useCallback(() => setRound((count) => count + 1), []);
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const wake = () => document.hidden || refresh();
    const settle = (waitMs: number, next: (old: typeof state) => typeof state) => {
      if (stop.signal.aborted) return;
      setState((old) => ({ ...next(old.of === load ? old : {}), of: load }));
      timer = setTimeout(wake, waitMs);
    };
    document.addEventListener('visibilitychange', wake, { signal: stop.signal });
    load(stop.signal).then(
      (data) => settle(everyMs, () => ({ data })),
      (error: unknown) => settle(REFRESH_MS, ({ data }) => ({ data, error: error as Error })),
    );
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [load, everyMs, round, refresh]);
  return { ...(state.of === load && state), refresh };
}

/** Asks once, for something that does not change. `load` must be memoised. */
export function useLoaded<T>(
  load: (signal: AbortSignal) => Promise<T>,
): Omit<Polled<T>, 'refresh'> {
  const [state, setState] = useState<{ of?: unknown; data?: T; error?: Error }>({});
  useEffect(() => {
    const stop = new AbortController();
    const settle = (outcome: typeof state) =>
      stop.signal.aborted || setState({ ...outcome, of: load });
    load(stop.signal).then(
      (data) => settle({ data }),
      (error: unknown) => settle({ error: error as Error }),
    );
    return () => stop.abort();
  }, [load]);
  return state.of === load ? state : {};
}

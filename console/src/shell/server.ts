// The server that served this page.

import { type Agent, Runstream, RunstreamError } from '@runstream/sdk';
import { createContext, useCallback, useContext, useEffect, useState } from 'react';

const REFRESH_MS = 4000;

export interface Clients {
  client: Runstream;
  /** Fails at once instead of retrying, for what is asked again soon anyway. */
  hasty: Runstream;
}

export function connect(apiKey: string): Clients {
  const options = { baseUrl: location.origin + location.pathname, apiKey: apiKey || undefined };
  const hasty = new Runstream({ ...options, reconnectDelaysMs: [] });
  return { client: new Runstream(options), hasty };
}

export function isRefusal(error: unknown, status: number): boolean {
  return error instanceof RunstreamError && error.status === status;
}

export interface Server extends Clients {
  agents: Agent[];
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

/** Asks now, and again every few seconds while the page is visible. `load` must be memoised. */
export function usePolled<T>(load: (signal: AbortSignal) => Promise<T>): Polled<T> {
  const [state, setState] = useState<{ of?: unknown; data?: T | undefined; error?: Error }>({});
  const [round, setRound] = useState(0);
  const refresh = useCallback(() => setRound((count) => count + 1), []);
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const wake = () => document.hidden || refresh();
    const settle = (next: (old: typeof state) => typeof state) => {
      if (stop.signal.aborted) return;
      setState((old) => ({ ...next(old.of === load ? old : {}), of: load }));
      timer = setTimeout(wake, REFRESH_MS);
    };
    document.addEventListener('visibilitychange', wake, { signal: stop.signal });
    load(stop.signal).then(
      (data) => settle(() => ({ data })),
      (error: unknown) => settle(({ data }) => ({ data, error: error as Error })),
    );
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [load, round, refresh]);
  return { ...(state.of === load && state), refresh };
}

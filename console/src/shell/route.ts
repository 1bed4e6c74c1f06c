// The address is kept after `#`, so the console works under any path and needs one route.

import { useMemo, useSyncExternalStore } from 'react';

export interface Route {
  path: string[];
  query: Partial<Record<string, string>>;
}

export function href(path: string[], query: Route['query'] = {}): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1]));
  const search = new URLSearchParams(given).toString();
  return `#/${path.map(encodeURIComponent).join('/')}${search && `?${search}`}`;
}

export function go(...to: Parameters<typeof href>): void {
  location.hash = href(...to);
}

function parse(hash: string): Route {
  const [path = '', search] = hash.slice(1).split('?');
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { path: path.split('/').filter(Boolean).map(decodeURIComponent), query };
  } catch {
    return { path: [path], query };
  }
}

export function currentRoute(): Route {
  return parse(location.hash);
}

function subscribe(changed: () => void): () => void {
  addEventListener('hashchange', changed);
  return () => removeEventListener('hashchange', changed);
}

export function useRoute(): Route {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => parse(hash), [hash]);
}

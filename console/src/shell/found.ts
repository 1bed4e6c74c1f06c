import type { SessionView } from '@runstream/sdk/react';
import { useEffect, useRef } from 'react';

import { href } from './route.js';
import { useServer } from './server.js';

const MOST_MATCHES = 200;

/**
 * Switches to a branch that has the words `q`, unless the current one has them, or may have them
 * in turns that are not loaded. Then it takes them out of the address, so a reload switches nothing.
 * The chat of one of the owner's users stays as it is, since looking must not change what they see.
 */
export function useFoundBranch(view: SessionView, q: string | undefined): void {
  const { client } = useServer();
  const latest = useRef(view);
  latest.current = view;
  const sessionId = view.loading ? undefined : view.session?.id;
  useEffect(() => {
    if (!q || !sessionId) return;
    const left = new AbortController();
    const { signal } = left;
    const show = async () => {
      const { data } = await client.executions.list({ sessionId, q, limit: MOST_MATCHES, signal });
      const { session, turns, hasOlder, switchTo } = latest.current;
      const isShown = data.some(({ id }) => turns.some((turn) => turn.executionId === id));
      if (data[0] && !isShown && !hasOlder && !session?.user) await switchTo(data[0].id);
    };
    const forget = () => signal.aborted || location.replace(href(['sessions', sessionId]));
    // If the search fails, the chat is still of use on the branch that it has.
    show().then(forget, forget);
    return () => left.abort();
  }, [client, sessionId, q]);
}

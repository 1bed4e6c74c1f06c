// What every page needs to know of the server.

import { useCallback } from 'react';

import { type Clients, isRefusal, usePolled } from './server.js';

/** Pages that follow a stream ask for it anew when they see a change, so it can be slow. */
const REFRESH_MS = 30_000;
const MOST_COUNTED = 20;

export function useOverview({ hasty }: Clients, hasKey: boolean) {
  const load = useCallback(
    async (signal: AbortSignal) => {
      // A user's token can sign in too, and is not told of its owner.
      const unlessToken = (error: unknown) => {
        if (!isRefusal(error, 403)) throw error;
      };
      const [agents, waiting, owner] = await Promise.all([
        hasty.agents.list({ signal }),
        hasty.executions.list({ pending: true, limit: MOST_COUNTED, signal }),
        hasKey ? hasty.owner({ signal }).catch(unlessToken) : undefined,
      ]);
      const inboxCount = `${waiting.data.length || ''}${waiting.next_cursor ? '+' : ''}`;
      return { agents: agents.data, owner: owner?.name, inboxCount };
    },
    [hasty, hasKey],
  );
  return usePolled(load, REFRESH_MS);
}

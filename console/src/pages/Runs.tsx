import type { Execution, ExecutionStatus } from '@runstream/sdk';
import { useCallback } from 'react';

import { cost, duration, tokens } from '../format.js';
import { Status, STATUSES } from '../parts/notices.js';
import type { Route } from '../shell/route.js';
import { usePolled, useServer } from '../shell/server.js';
import { type Column, Listing, When } from './Listing.js';

const COLUMNS: Column<Execution>[] = [
  ['Status', '', ({ status, pending }) => <Status status={pending.length ? 'paused' : status} />],
  ['Agent', '', ({ agent }) => agent],
  ['Started', '', ({ created_at }) => <When time={created_at} />],
  ['Time', 'figure roomy', ({ summary }) => duration(summary.duration_ms)],
  ['Tokens', 'figure roomy', ({ summary }) => tokens(summary.usage)],
  ['Cost', 'figure roomy', ({ summary }) => cost(summary.usage) ?? '–'],
];

export function Runs({ query }: { query: Route['query'] }) {
  const { executions } = useServer().hasty;
  const { agent, user, cursor } = query;
  const status = query.status as ExecutionStatus | undefined;
  const load = useCallback(
    (signal: AbortSignal) => {
      // A run is not paused while one call waits for a decision and another is still running.
      const filter = status === 'paused' ? { pending: true } : { status };
      return executions.list({ agent, user, ...filter, cursor, signal });
    },
    [executions, agent, user, status, cursor],
  );
  const listing = { query, list: usePolled(load), filters: { status: STATUSES } };
  return <Listing title="Runs" section="runs" columns={COLUMNS} {...listing} />;
}

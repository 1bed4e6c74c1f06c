import type { Execution, ExecutionStatus, ListOptions } from '@runstream/sdk';
import { useCallback } from 'react';

import { cost, duration, tokens } from '../format.js';
import { Status, STATUSES } from '../parts/Status.js';
import { useServer } from '../shell/server.js';
import type { Query } from './Filters.js';
import { type Column, Listing, When } from './Listing.js';

/** The total of a run that is at work is only as of its latest event. */
const timeOf = ({ status, summary }: Execution) =>
  status === 'running' ? '–' : duration(summary.duration_ms);

const COLUMNS: Column<Execution>[] = [
  ['Status', '', (run) => <Status {...run} stopReason={run.stop_reason} />],
  ['Agent', '', ({ agent }) => agent],
  ['Started', '', ({ created_at }) => <When time={created_at} />],
  ['Time', 'figure roomy', timeOf],
  ['Tokens', 'figure roomy', ({ summary }) => tokens(summary.usage)],
  ['Cost', 'figure roomy', ({ summary }) => cost(summary.usage) ?? '–'],
];

export function Runs({ query }: { query: Query }) {
  const { executions } = useServer().hasty;
  const list = useCallback(
    (options: ListOptions, status?: string) =>
      // A run is not paused while one call waits for a decision and another is still running.
      status === 'paused'
        ? executions.list({ ...options, pending: true })
        : executions.list({ ...options, status: status as ExecutionStatus | undefined }),
    [executions],
  );
  return (
    <Listing
      title="Runs"
      section="runs"
      columns={COLUMNS}
      statuses={STATUSES}
      {...{ query, list }}
    />
  );
}

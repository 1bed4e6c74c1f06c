import type { ListOptions, Session } from '@runstream/sdk';
import { useCallback } from 'react';

import { Status, STATUSES } from '../parts/Status.js';
import { useServer } from '../shell/server.js';
import type { Query } from './Filters.js';
import { type Column, Listing, When } from './Listing.js';

function statusOf({ active_run_id, pending }: Session) {
  return active_run_id ? <Status status={pending ? 'paused' : 'running'} /> : 'Idle';
}

const COLUMNS: Column<Session>[] = [
  ['Status', '', statusOf],
  ['Agent', '', ({ agent }) => agent],
  ['Last used', '', ({ updated_at }) => <When time={updated_at} />],
  ['Created', 'roomy', ({ created_at }) => <When time={created_at} />],
];

export function Sessions({ query }: { query: Query }) {
  const { sessions } = useServer().hasty;
  const list = useCallback(
    (options: ListOptions, status?: string) => {
      if (status && status !== 'paused') throw new Error(`No session has the status “${status}”.`);
      return sessions.list({ ...options, pending: status ? true : undefined });
    },
    [sessions],
  );
  const statuses = { paused: STATUSES.paused };
  return (
    <Listing title="Sessions" section="sessions" columns={COLUMNS} {...{ query, statuses, list }} />
  );
}

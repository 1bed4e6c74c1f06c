import type { Session } from '@runstream/sdk';
import { useCallback } from 'react';

import type { Route } from '../shell/route.js';
import { usePolled, useServer } from '../shell/server.js';
import { type Column, Listing, When } from './Listing.js';

const ACTIVE = (
  <span className="status running">
    <span className="dot running" />
    Active
  </span>
);

const COLUMNS: Column<Session>[] = [
  ['Status', '', ({ active_run_id }) => (active_run_id ? ACTIVE : 'Idle')],
  ['Agent', '', ({ agent }) => agent],
  ['Last used', '', ({ updated_at }) => <When time={updated_at} />],
  ['Created', 'roomy', ({ created_at }) => <When time={created_at} />],
];

export function Sessions({ query }: { query: Route['query'] }) {
  const { sessions } = useServer().hasty;
  const { agent, user, cursor } = query;
  const list = usePolled(
    useCallback(
      (signal) => sessions.list({ agent, user, cursor, signal }),
      [sessions, agent, user, cursor],
    ),
  );
  return <Listing title="Sessions" section="sessions" columns={COLUMNS} {...{ query, list }} />;
}

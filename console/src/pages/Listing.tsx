// What the lists of sessions and of runs have in common. Filters and the page are in the address.

import type { ListOptions, Page as Entries } from '@runstream/sdk';
import { type ReactNode, useCallback } from 'react';

import { ago, counted, date } from '../format.js';
import { Empty, Problem } from '../parts/notices.js';
import { Frame } from '../shell/Frame.js';
import { Page } from '../shell/Page.js';
import { href } from '../shell/route.js';
import { usePolled } from '../shell/server.js';
import {
  AgentFilter,
  Choice,
  DayFilter,
  Filters,
  isNarrowed,
  listOptions,
  type Query,
  TextFilter,
  UserFilter,
} from './Filters.js';

export type Column<T> = [heading: string, className: string, cell: (entry: T) => ReactNode];

interface Props<T> {
  title: string;
  section: string;
  query: Query;
  /** The label of each status that it can be narrowed to. */
  statuses: Record<string, string>;
  /** It must be memoised. */
  list: (options: ListOptions, status: string | undefined) => Promise<Entries<T>>;
  columns: Column<T>[];
}

interface Entry {
  id: string;
  title?: string | null;
  user?: string | null;
}

export function Listing<T extends Entry>(props: Props<T>) {
  const { title, section, query, statuses, list } = props;
  const { data, error } = usePolled(
    useCallback(
      async (signal) => list({ ...listOptions(query), signal }, query.status || undefined),
      [list, query],
    ),
  );
  const first = { ...query, cursor: undefined };
  const entries = data?.data;
  const ofUser: Column<T> = [
    'User',
    'user roomy',
    ({ user }) =>
      user && (
        <a className="clipped" href={href([section], { ...first, user })}>
          {user}
        </a>
      ),
  ];
  const columns = entries?.some(({ user }) => user) ? [ofUser, ...props.columns] : props.columns;
  const isFiltered = isNarrowed(query) || query.cursor;
  const words = <TextFilter name="q" label={`Search the ${section}`} hint={`Search ${section}`} />;
  return (
    <Page title={title}>
      <Filters {...{ section, query }} first={words}>
        <Choice name="status" choices={[['', 'Any status'], ...Object.entries(statuses)]} />
        <AgentFilter />
        <UserFilter />
        <DayFilter name="from" label="From" />
        <DayFilter name="to" label="To" />
      </Filters>
      <p className="spoken" role="status">
        {entries && isFiltered && counted(entries.length, 'result')}
      </p>
      <Frame label={`List of ${section}`} isReady={entries !== undefined}>
        <Problem title={`Cannot list the ${section}`} error={error} />
        {entries?.length === 0 && (
          <Empty title={isFiltered ? `No ${section} match` : `No ${section} yet`}>
            {query.q && 'A search finds whole words. '}
            {isFiltered ? <a href={href([section])}>Show all</a> : <a href="#/">Start a chat</a>}
          </Empty>
        )}
        {entries && entries.length > 0 && (
          <table className="listing" aria-label={title}>
            <thead>
              <tr>
                <th className="title">Title</th>
                {columns.map(([heading, className]) => (
                  <th key={heading} className={className}>
                    {heading}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {entries.map((entry) => (
                <tr key={entry.id}>
                  <td className="title">
                    <a className="clipped" href={href([section, entry.id])}>
                      {entry.title ?? 'Untitled'}
                    </a>
                  </td>
                  {columns.map(([heading, className, cell]) => (
                    <td key={heading} className={className}>
                      {cell(entry)}
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
        )}
        <Pages {...{ section, query }} next={data?.next_cursor} />
      </Frame>
    </Page>
  );
}

export function Pages(props: { section: string; query: Query; next: string | null | undefined }) {
  const { section, query, next } = props;
  if (!query.cursor && !next) return null;
  return (
    <nav className="more" aria-label="Pages">
      {query.cursor && (
        <a className="button" href={href([section], { ...query, cursor: undefined })}>
          Newest
        </a>
      )}
      {next && (
        <a className="button" href={href([section], { ...query, cursor: next })}>
          Older
        </a>
      )}
    </nav>
  );
}

export function When({ time }: { time: string }) {
  return (
    <time dateTime={time} title={date(time)}>
      {ago(time)}
    </time>
  );
}

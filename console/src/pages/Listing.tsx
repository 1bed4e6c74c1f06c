// What the lists of sessions and of runs have in common. Filters and the page are in the address.

import type { Page as Entries } from '@runstream/sdk';
import type { ReactNode } from 'react';

import { ago, date } from '../format.js';
import { Empty, Problem } from '../parts/notices.js';
import { Page } from '../shell/Page.js';
import { go, href, type Route } from '../shell/route.js';
import { type Polled, useServer } from '../shell/server.js';

export type Column<T> = [heading: string, className: string, cell: (entry: T) => ReactNode];

interface Props<T> {
  title: string;
  section: string;
  query: Route['query'];
  /** Beside the filter by agent: each one's name in the query, and its values with their labels. */
  filters?: Record<string, Record<string, string>>;
  list: Polled<Entries<T>>;
  columns: Column<T>[];
}

interface Entry {
  id: string;
  title?: string | null;
  user?: string | null;
}

export function Listing<T extends Entry>(props: Props<T>) {
  const { title, section, query, list } = props;
  const { agents } = useServer();
  const names = Object.fromEntries(agents.map(({ name }) => [name, name]));
  const filters = Object.entries({ agent: names, ...props.filters });
  const first = { ...query, cursor: undefined };
  const { data: entries, next_cursor: next } = list.data ?? {};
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
  const isFiltered = Object.values(query).some(Boolean);
  return (
    <Page title={title}>
      <div className="frame">
        <div className="column full">
          <div className="buttons">
            {filters.map(([name, values]) => (
              <select
                key={name}
                aria-label={`Filter by ${name}`}
                value={query[name] ?? ''}
                onChange={(event) => go([section], { ...first, [name]: event.currentTarget.value })}
              >
                <option value="">Any {name}</option>
                {Object.entries(values).map(([value, label]) => (
                  <option key={value} value={value}>
                    {label}
                  </option>
                ))}
              </select>
            ))}
            {query.user && (
              <a className="button" href={href([section], { ...first, user: undefined })}>
                <span className="clipped">Clear the user {query.user}</span>
              </a>
            )}
          </div>
          <Problem title={`Cannot list the ${section}`} error={list.error} />
          {entries?.length === 0 && (
            <Empty title={isFiltered ? `No ${section} match` : `No ${section} yet`}>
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
          <nav className="more" aria-label="Pages">
            {query.cursor && (
              <a className="button" href={href([section], first)}>
                Newest
              </a>
            )}
            {next && (
              <a className="button" href={href([section], { ...query, cursor: next })}>
                Older
              </a>
            )}
          </nav>
        </div>
      </div>
    </Page>
  );
}

export function When({ time }: { time: string }) {
  return (
    <time dateTime={time} title={date(time)}>
      {ago(time)}
    </time>
  );
}

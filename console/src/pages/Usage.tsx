// Charts of the totals that the server keeps. Its days are in UTC.

import type { UsageTotal } from '@runstream/sdk';
import { useCallback, useState } from 'react';

import { Empty, Problem } from '../parts/notices.js';
import { serverNow } from '../shell/clock.js';
import { Frame } from '../shell/Frame.js';
import { Page } from '../shell/Page.js';
import { href } from '../shell/route.js';
import { usePolled, useServer } from '../shell/server.js';
import { Breakdown, type Grouping, GROUPINGS } from '../usage/Breakdown.js';
import { Chart } from '../usage/Chart.js';
import { dayName, MEASURES, RUNS, sum } from '../usage/measures.js';
import { AgentFilter, Choice, Filters, type Query, TextFilter, UserFilter } from './Filters.js';

const DAY_MS = 24 * 60 * 60 * 1000;
const REFRESH_MS = 30_000;
const USUAL_DAYS = 30;
/** As many totals as one page of the API holds. */
const MOST = 200;
const FIRST_ROWS = 15;
const PERIODS = [7, USUAL_DAYS, 90, 180].map((days): [string, string] => [
  days === USUAL_DAYS ? '' : String(days),
  `Last ${days} days`,
]);

/** The dates of the period that ends today. */
function datesOf(period: string | undefined): string[] {
  const length = Number(period || USUAL_DAYS);
  if (!Number.isInteger(length) || length < 1 || length > MOST) {
    throw new Error(`A period has 1 to ${MOST} days, and not “${period}”.`);
  }
  const daysAgo = (days: number) => new Date(serverNow() - days * DAY_MS).toISOString();
  return Array.from({ length }, (_, index) => daysAgo(length - 1 - index).slice(0, 10));
}

export function Usage({ query }: { query: Query }) {
  const { usage } = useServer().hasty;
  const { days: period, user, agent, model } = query;
  const by = Object.hasOwn(GROUPINGS, query.by ?? '') ? (query.by as Grouping) : 'model';
  const sorted =
    MEASURES.find(({ sort }) => sort === query.sort) ?? (by === 'day' ? undefined : RUNS);
  const [limit, setLimit] = useState(FIRST_ROWS);
  const narrowed = useCallback(
    () => ({ user, agent, model, since: `${datesOf(period)[0]}T00:00:00Z` }),
    [user, agent, model, period],
  );
  const loadDays = useCallback(
    async (signal: AbortSignal) => {
      const { data } = await usage.list({ ...narrowed(), by: 'day', limit: MOST, signal });
      return datesOf(period).map((day) => data.find((it) => it.day === day) ?? { ...sum([]), day });
    },
    [usage, narrowed, period],
  );
  const loadRows = useCallback(
    async (signal: AbortSignal) => {
      const { data } = await usage.list({
        ...narrowed(),
        by,
        sort: sorted?.sort,
        limit: MOST,
        signal,
      });
      return { by, sorted, totals: sorted ? data : data.toReversed() };
    },
    [usage, narrowed, by, sorted],
  );
  const { data: days, error } = usePolled(loadDays, REFRESH_MS);
  const rows = usePolled(loadRows, REFRESH_MS);
  // The last table stays until the next has come, so that the page keeps its height and its focus.
  const [table, setTable] = useState(rows.data);
  if (rows.data && rows.data !== table) setTable(rows.data);

  return (
    <Page title="Usage">
      <Filters
        section="usage"
        query={query}
        first={<Choice name="days" label="Period" choices={PERIODS} />}
      >
        <AgentFilter />
        <UserFilter />
        <TextFilter name="model" label="Filter by model" hint="Any model" />
      </Filters>
      <Frame
        label="Charts and totals"
        place={[period, user, agent, model].join()}
        isReady={Boolean(days && table)}
      >
        <Problem title="Cannot read the usage" error={error ?? rows.error} />
        {days && <Charts days={days} query={query} />}
        {days && table && (
          <>
            <nav className="tabs" aria-label="Totals">
              {Object.keys(GROUPINGS).map((name) => (
                <a
                  key={name}
                  href={href(['usage'], { ...query, by: name })}
                  aria-current={name === by ? 'page' : undefined}
                >
                  By {name}
                </a>
              ))}
            </nav>
            {table.totals.length === 0 ? (
              <Empty title="Nothing ran in this period" />
            ) : (
              <Breakdown {...table} query={query} totals={table.totals.slice(0, limit)} />
            )}
            <div className="more">
              {table.totals.length > limit && (
                <button className="button" onClick={() => setLimit(MOST)}>
                  Show more
                </button>
              )}
              {limit === table.totals.length && limit === MOST && (
                <p className="muted">These are the first {MOST}.</p>
              )}
            </div>
          </>
        )}
      </Frame>
    </Page>
  );
}

function Charts({ days, query: { user, agent, model } }: { days: UsageTotal[]; query: Query }) {
  const [pointed, setPointed] = useState<number>();
  const [chosen, setChosen] = useState<number>();
  const day = chosen === undefined ? undefined : days[chosen]?.day;
  const [from, to] = [day ?? days[0]?.day ?? '', day ?? days.at(-1)?.day ?? ''];
  const runs = (status?: string) => href(['runs'], { status, user, agent, from, to, zone: 'utc' });
  return (
    <>
      <p className="period">
        <strong>{day ? dayName(day) : `${dayName(from)} to ${dayName(to)}`}</strong>
        <span className="muted">UTC</span>
        {day && (
          <button className="button quiet" onClick={() => setChosen(undefined)}>
            All days
          </button>
        )}
        {/* A list of runs cannot be narrowed to a model. */}
        {!model && (
          <span className="links">
            <a href={runs()}>List the runs</a>
            <a href={runs('failed')}>List the failures</a>
          </span>
        )}
      </p>
      <div className="charts">
        {MEASURES.map((measure) => (
          <Chart
            key={measure.sort}
            {...{ measure, days }}
            shown={pointed ?? chosen}
            onPoint={setPointed}
            onChoose={setChosen}
          />
        ))}
      </div>
    </>
  );
}

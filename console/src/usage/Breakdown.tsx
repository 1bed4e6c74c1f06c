import type { UsageTotal } from '@runstream/sdk';
import type { CSSProperties } from 'react';

import { Icon } from '../parts/Icon.js';
import { href, type Route } from '../shell/route.js';
import { dayName, figure, type Measure, MEASURES, RUNS } from './measures.js';

export const GROUPINGS = { model: 'Model', user: 'User', agent: 'Agent', day: 'Day' };

export type Grouping = keyof typeof GROUPINGS;

interface Props {
  query: Route['query'];
  by: Grouping;
  /** Without it the latest day is first. */
  sorted: Measure | undefined;
  totals: UsageTotal[];
}

/** The totals as a table. A bar shows the measure that it is sorted by, and a name narrows the page. */
export function Breakdown({ query, by, sorted, totals }: Props) {
  const drawn = sorted ?? RUNS;
  const most = Math.max(...totals.map((total) => drawn.of(total) ?? 0));
  const to = (changes: Route['query']) => href(['usage'], { ...query, ...changes });
  const nameOf = ({ [by]: name }: UsageTotal) => {
    if (by === 'day' || !name) return <span>{by === 'day' ? dayName(name) : `No ${by}`}</span>;
    return (
      <a className="clipped" href={to({ [by]: name })}>
        {name}
      </a>
    );
  };
  return (
    <table className={`breakdown ${drawn.sort}`} aria-label={`Usage by ${by}`}>
      <thead>
        <tr>
          <th>{GROUPINGS[by]}</th>
          {MEASURES.map((measure) => (
            <th
              key={measure.sort}
              className="figure"
              aria-sort={measure === sorted ? 'descending' : undefined}
            >
              <a href={to({ sort: measure.sort })}>
                {measure === sorted && <Icon name="down" />}
                {measure.heading}
              </a>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {totals.map((total) => (
          <tr key={total[by]}>
            <th
              scope="row"
              style={{ '--share': String((drawn.of(total) ?? 0) / (most || 1)) } as CSSProperties}
            >
              {nameOf(total)}
            </th>
            {MEASURES.map((measure) => (
              <td key={measure.sort} className="figure" title={measure.detail(total)}>
                {figure(measure, total)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

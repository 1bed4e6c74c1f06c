// What the page of usage shows of a total, worded once for its charts and its table.

import type { UsageQuery, UsageTotal } from '@runstream/sdk';

import { amount, counted, dollars, duration } from '../format.js';

export interface Measure {
  sort: NonNullable<UsageQuery['sort']>;
  label: string;
  /** A shorter label, for a column. */
  heading: string;
  /** `undefined` where nothing is known, which is not zero. */
  of: (total: UsageTotal) => number | undefined;
  format: (value: number) => string;
  detail: (total: UsageTotal) => string;
}

const percent = new Intl.NumberFormat('en', { style: 'percent', maximumSignificantDigits: 2 });
const tokensOf = (total: UsageTotal) => total.input_tokens + total.output_tokens;

export const RUNS: Measure = {
  sort: 'runs',
  label: 'Runs',
  heading: 'Runs',
  of: ({ runs }) => runs,
  format: amount,
  detail: (total) => (total.runs ? `${amount(tokensOf(total) / total.runs)} tokens a run` : ''),
};

export const MEASURES: Measure[] = [
  RUNS,
  {
    sort: 'failed_runs',
    label: 'Failures',
    heading: 'Failures',
    of: ({ failed_runs }) => failed_runs,
    format: amount,
    // A run can fail with another model, or on another day, than it began with.
    detail: ({ runs, failed_runs: failed }) =>
      runs && failed <= runs ? `${percent.format(failed / runs)} of runs` : '',
  },
  {
    sort: 'first_token_ms',
    label: 'Time to first token',
    heading: 'First token',
    of: ({ first_token_ms }) => first_token_ms ?? undefined,
    format: duration,
    detail: ({ timed_calls }) => (timed_calls ? `average of ${counted(timed_calls, 'call')}` : ''),
  },
  {
    sort: 'tokens',
    label: 'Tokens',
    heading: 'Tokens',
    of: tokensOf,
    format: amount,
    detail: (total) => `${amount(total.input_tokens)} in, ${amount(total.output_tokens)} out`,
  },
  {
    sort: 'cost_usd',
    label: 'Cost',
    heading: 'Cost',
    of: ({ cost_usd, unpriced_tokens }) => (cost_usd || !unpriced_tokens ? cost_usd : undefined),
    format: dollars,
    detail: ({ cost_usd, runs, unpriced_tokens: unpriced }) => {
      if (unpriced) return `${amount(unpriced)} tokens have no price`;
      return runs ? `${dollars(cost_usd / runs)} a run` : '';
    },
  },
];

export function figure(measure: Measure, total: UsageTotal): string {
  const value = measure.of(total);
  return value === undefined ? '–' : measure.format(value);
}

export function sum(totals: UsageTotal[]): UsageTotal {
  const all = (of: (total: UsageTotal) => number) => totals.reduce((n, it) => n + of(it), 0);
  const timed = all((it) => it.timed_calls);
  return {
    ...{ user: null, agent: null, model: null, day: null },
    runs: all((it) => it.runs),
    failed_runs: all((it) => it.failed_runs),
    timed_calls: timed,
    first_token_ms: timed ? all((it) => (it.first_token_ms ?? 0) * it.timed_calls) / timed : null,
    input_tokens: all((it) => it.input_tokens),
    output_tokens: all((it) => it.output_tokens),
    cache_read_tokens: all((it) => it.cache_read_tokens),
    cost_usd: all((it) => it.cost_usd),
    unpriced_tokens: all((it) => it.unpriced_tokens),
  };
}

const calendar = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  timeZone: 'UTC',
});

/** `2026-03-01` as `Mar 1`. */
export function dayName(day: string | null | undefined): string {
  return day ? calendar.format(new Date(day)) : '';
}
